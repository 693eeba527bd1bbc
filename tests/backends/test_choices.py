"""Which kernel CpuAcc takes for a layer, and what it fuses."""

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.backends import CpuAcc

RNG = np.random.default_rng(0)


def convolution(weights, side=24, **options):
    net = armnb.Network()
    x = net.input("x", (1, side, side, weights.shape[3]))
    net.output(net.add(layers.Convolution2d(padding="same", **options), x, net.constant(weights)))
    return net


@pytest.mark.parametrize(
    ("shape", "options", "winograd", "kernel"),
    [
        ((64, 3, 3, 64), {}, True, "winograd_4x4"),
        ((256, 3, 3, 256), {"side": 2}, True, "gemm"),
        ((128, 3, 3, 64), {}, False, "gemm"),
        ((128, 3, 3, 64), {"stride": 2}, True, "gemm"),
        ((32, 3, 3, 3), {}, True, "direct"),
    ],
)
def test_the_method_suits_the_layer(isa, shape, options, winograd, kernel):
    model = armnb.compile(convolution(RNG.normal(size=shape), **options), CpuAcc(winograd=winograd))
    assert model.workloads.kernel.str.contains(kernel).item()


def test_winograds_error_stays_small_over_many_channels(isa):
    net, image = convolution(RNG.normal(size=(64, 3, 3, 512))), RNG.uniform(0, 1, (1, 24, 24, 512))
    ours, expected = (armnb.compile(net, backend)(image) for backend in ("CpuAcc", "CpuRef"))
    assert np.abs(ours - expected).max() < 1e-5 * np.abs(expected).max()


def test_whole_numbers_convolve_exactly(isa):
    net, image = convolution(RNG.integers(-127, 128, (64, 3, 3, 32)) * 1.0), RNG.integers(0, 256, (1, 24, 24, 32)) * 1.0
    np.testing.assert_array_equal(*(armnb.compile(net, backend)(image) for backend in ("CpuAcc", "CpuRef")))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_product_summed_in_slices_is_exact_on_whole_numbers(isa, threads):
    """Its depth needs slices with any size of cache, and its columns are more than one pass over the slices takes."""
    shapes = (101, 4300), (601, 4300), (601,), (101, 601)
    x, weights, bias, residual = (RNG.integers(-9, 10, shape).astype(np.float32) for shape in shapes)
    net = armnb.Network()
    y = net.add(layers.FullyConnected(), net.input("x", x.shape), net.constant(weights.T), net.constant(bias))
    y = net.add(layers.ElementwiseBinary("Add"), y, net.input("residual", residual.shape))
    net.output(net.add(layers.Activation("ReLu"), y))
    model = armnb.compile(net, "CpuAcc", threads)
    (workload,) = model.program.schedule.workloads
    assert 0 < workload.steps[0].params.data.block_depth < 4300 / 2
    np.testing.assert_array_equal(model(x, residual), np.maximum(x @ weights.T + bias + residual, 0))


@pytest.mark.parametrize("length", [7, 8, 16, 31, 32, 33, 100, 1001])
@pytest.mark.parametrize(("function", "expected"), [("Max", np.argmax), ("Min", np.argmin)])
def test_the_first_of_equal_extremes_is_found_in_a_row_of_any_length(isa, length, function, expected):
    x = RNG.integers(-length // 3, length // 3, (200, length)).astype(np.float32)
    x[0], x[1], x[2] = np.inf, -np.inf, RNG.choice([0.0, -0.0], length)
    x[3, -1] = x[4, 0] = x[5, 3::2] = np.nan
    net = armnb.Network()
    net.output(net.add(layers.ArgMinMax(function, -1), net.input("x", x.shape)))
    np.testing.assert_array_equal(armnb.compile(net, "CpuAcc")(x), expected(x, axis=-1))


def test_attention_needs_no_transpose_of_its_own():
    net = armnb.Network()
    q, k, v = (net.input(name, (2, 5, 3, 8)) for name in "qkv")
    heads = layers.Transpose((0, 2, 1, 3))
    scores = net.add(layers.BatchMatMul(), net.add(heads, q), net.add(layers.Transpose((0, 2, 3, 1)), k), name="scores")
    net.output(net.add(heads, net.add(layers.BatchMatMul(), scores, net.add(heads, v), name="mix")))
    model, arrays = armnb.compile(net), list(RNG.normal(size=(3, 2, 5, 3, 8)))
    assert model.workloads.layer.tolist() == ["scores", "mix"]
    np.testing.assert_allclose(model(*arrays), np.einsum("bqhd,bkhd,bkhe->bqhe", *arrays), 1e-4, 1e-4)
    assert len(armnb.compile(net, skip="fuse_transposes").workloads) == 6
