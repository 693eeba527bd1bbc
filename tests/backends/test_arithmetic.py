"""What layers compute, from formulas, where no TFLite operator pins it down."""

import math

import numpy as np
import pytest

import armnb
from armnb import layers
from support import compute, conv_abs


@pytest.fixture
def backends(backend):
    return [backend, "CpuRef"]


def floats(*values):
    return np.array(values, np.float32)


def test_convolution_by_its_definition(backend):
    net, weights, bias = conv_abs()
    x = np.random.default_rng(1).normal(size=(1, 5, 5, 2))
    padded = np.pad(x[0], [(1, 1), (1, 1), (0, 0)])
    expected = [abs((padded[y : y + 3, z : z + 3] * weights[c]).sum() + bias[c]) for y, z, c in np.ndindex(5, 5, 3)]
    np.testing.assert_allclose(armnb.compile(net, backend)(x).ravel(), expected, atol=1e-5)


def test_explicit_padding_is_top_bottom_left_right(backends):
    layer = layers.Convolution2d(padding=((1, 0), (0, 2)))
    result = compute(layer, floats([[[3]]]), floats([[[2]]]), backends=backends)
    assert result[0, :, :, 0].tolist() == [[0, 0, 0], [6, 0, 0]]


@pytest.mark.parametrize("layer", [layers.Convolution2d(), layers.DepthwiseConvolution2d()])
def test_quantized_sums_round_once_and_to_even(layer, backend):
    net = armnb.Network()
    x, weights = net.input("x", (1, 1, 8, 1), "int8", (1.0, 0)), np.ones((1, 1, 1, 1), np.int8)
    net.output(net.add(layer, x, net.constant(weights, quantization=(0.25, 0)), quantization=(1.0, 1)))
    quarters = np.array([-10, -6, -2, 1, 2, 5, 6, 10], np.int8).reshape(x.shape)
    assert (armnb.compile(net, backend)(quarters).ravel() - 1).tolist() == [-2, -2, 0, 0, 0, 1, 2, 2]


@pytest.mark.parametrize("layer", [layers.Convolution2d(), layers.DepthwiseConvolution2d()])
def test_a_bias_beyond_float32_is_added_exactly(layer, backend):
    net, one = armnb.Network(), np.ones((1, 1, 1, 1), np.int8)
    operands = net.input("x", one.shape, "int8", (1.0, 0)), net.constant(one, quantization=(1.0, 0))
    net.output(net.add(layer, *operands, net.constant(np.int32([2**24 + 1])), quantization=(2.0**25, 0)))
    assert armnb.compile(net, backend)(one).item() == 1  # just above one half; a rounded bias gives the tie, and 0


@pytest.mark.parametrize("rows", [1, 7])
def test_extreme_products_are_summed_exactly(rows, isa):
    net, depth = armnb.Network(), 4001
    x = net.input("x", (rows, depth), "int8", (1.0, 127))
    weights = net.constant(np.full((depth, 1), -128, np.int8), quantization=(1.0, 127))
    bias = net.constant(np.array([5 - 255 * 255 * depth], np.int32))
    net.output(net.add(layers.FullyConnected(), x, weights, bias, quantization=(1.0, 0)))
    for backend in ("CpuAcc", "CpuRef"):
        assert armnb.compile(net, backend)(np.full(x.shape, -128, np.int8)).tolist() == [[5]] * rows


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"algorithm": "Average"}, [-1.5, -3, -4]),
        ({"algorithm": "Average", "padding_method": "IgnoreValue"}, [-1, -3, -2]),
        ({"algorithm": "Max"}, [-1, -2, -4]),
        ({"algorithm": "L2"}, [math.sqrt(5 / 2), math.sqrt(29 / 3), 4]),
    ],
)
def test_pooling_with_padding_and_overhang(options, expected, backends):
    layer = layers.Pooling2d(size=(1, 3), stride=2, padding=(0, 1), rounding="Ceiling", **options)
    result = compute(layer, floats(-1, -2, -3, -4).reshape(1, 1, 4, 1), backends=backends)
    np.testing.assert_allclose(result.ravel(), expected, rtol=1e-6)


def test_a_window_wholly_in_the_padding_gives_zero(backends):
    layer = layers.Pooling2d("Max", 1, padding=(0, (1, 0)))
    assert compute(layer, floats([[[-5]]]), backends=backends).ravel().tolist() == [0, -5]


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (layers.Activation("Linear", 2, 3), lambda x: 2 * x + 3),
        (layers.Activation("TanH", 2, 3), lambda x: 2 * math.tanh(3 * x)),
        (layers.Activation("BoundedReLu", 1, -0.5), lambda x: min(1, max(-0.5, x))),
        (layers.Activation("SoftReLu"), lambda x: math.log1p(math.exp(x))),
        (layers.Activation("Elu", 2), lambda x: x if x > 0 else 2 * math.expm1(x)),
        (layers.Activation("Gelu"), lambda x: x * math.erfc(-x / math.sqrt(2)) / 2),
        (layers.Activation("Sigmoid"), lambda x: 1 / (1 + math.exp(-x))),
        (layers.ElementwiseUnary("Exp"), math.exp),
    ],
)
def test_function(layer, formula, backends):
    x = floats(-80, -3, -0.4, -1e-6, 0, 1e-4, 0.7, 5, 80)
    np.testing.assert_allclose(compute(layer, x, backends=backends), list(map(formula, x.tolist())), 2e-6, 1e-38)


def test_float_division_is_ieee(backends):
    result = compute(layers.ElementwiseBinary("Div"), floats(1, 1, -1, 0), floats(0, -0.0, 0, 0), backends=backends)
    np.testing.assert_array_equal(result, [np.inf, -np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("operation", ["Maximum", "Minimum"])
def test_nan_spreads(operation, backends):
    result = compute(layers.ElementwiseBinary(operation), floats(np.nan, 1), floats(1, np.nan), backends=backends)
    assert np.isnan(result).all()


def test_integer_division_truncates_and_refuses_zero(backends):
    divide, a = layers.ElementwiseBinary("Div"), np.array([-7, 7, -7, 2**62 + 1])
    assert compute(divide, a, np.array([2, -2, -2, 1]), backends=backends).tolist() == [-3, -3, 3, 2**62 + 1]
    with pytest.raises(armnb.InputError, match=r"layer 'layer' .*divisor is zero"):
        compute(divide, a, np.array([0]), backends=backends)


def test_integers_compare_and_clamp_exactly(backends):
    a, b = np.array([16777217], np.int32), np.array([16777216], np.int32)
    assert compute(layers.Comparison("Greater"), a, b, backends=backends).tolist() == [True]
    large = np.array([2**62 + 1, -3])
    assert compute(layers.Activation("BoundedReLu", np.inf, 0), large, backends=backends).tolist() == [2**62 + 1, 0]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_floats_compute_in_float32_and_round_once(dtype):
    dtype = armnb.Network().input("x", (), dtype).dtype
    total = compute(layers.Reduce("Sum"), np.ones(4096).astype(dtype))
    assert (total.dtype, float(total)) == (dtype, 4096)


def test_a_negative_index_counts_from_the_end_on_each_axis(backend):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert compute(layers.GatherNd(), x, np.array([[1, -1], [-2, 1]]), backends=backend).tolist() == [5, 1]
    assert compute(layers.Gather(1), x, np.array(-3), backends=backend).tolist() == [0, 3]


@pytest.mark.parametrize("index", [(0, 4), (2, 0), (0, -4), (0, 2**62)])
def test_an_index_out_of_range_is_an_error(index, backend):
    with pytest.raises(armnb.InputError, match=r"layer 'layer' \(GatherNd\): index -?\d+ is out of range"):
        compute(layers.GatherNd(), np.zeros((2, 3), np.float32), np.array([index]), backends=backend)


@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (layers.Softmax(), (0, 3), np.zeros((0, 3))),
        (layers.Activation("ReLu"), (2, 0), np.zeros((2, 0))),
        (layers.Pad([(1, 1)], 7), (0,), [7, 7]),
        (layers.Reduce("Sum", 1), (2, 0), [0, 0]),
        (layers.Pooling2d("Max", 2), (0, 4, 4, 3), np.zeros((0, 2, 2, 3))),
    ],
)
def test_empty_tensors(layer, shape, expected, backends):
    result = compute(layer, np.zeros(shape, np.float32), backends=backends)
    np.testing.assert_array_equal(result, np.float32(expected), strict=True)
