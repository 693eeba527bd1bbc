"""What keeps CpuAcc fast on awkward models, as far as that can be seen without a clock."""

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.backends.native.cpu import cache_of_one_core


def single(layer, x, *constants, **options):
    net = armnb.Network()
    net.output(net.add(layer, net.input("x", x.shape), *map(net.constant, constants)))
    return armnb.compile(net, **options)(x)


@pytest.mark.parametrize("threads", [1, 2])
def test_products_take_subnormals_as_zero_and_leave_other_arithmetic_exact(threads):
    x, tiny = np.full((512, 256), 1e30, "f"), np.full((256, 256), 1e-40, "f")
    assert not single(layers.FullyConnected(), x, tiny, threads=threads).any()
    products = single(layers.ElementwiseBinary("Mul"), x, tiny[0], threads=threads)
    np.testing.assert_allclose(products, 1e-10, 1e-4)
    np.testing.assert_allclose(x * tiny[0], 1e-10, 1e-4)


@pytest.mark.parametrize(("name", "formula"), [("Sin", np.sin), ("Cos", np.cos), ("Atan", np.arctan)])
def test_angles_are_accurate_near_zeros_and_far_out(name, formula, isa):
    x = np.float32([*np.arange(-5000, 5000) * np.pi / 2, *np.geomspace(1e-20, 1e20, 2000), *np.linspace(-9, 9, 2000)])
    np.testing.assert_allclose(single(layers.ElementwiseUnary(name), x), formula(x.astype(float)), 1e-6)


@pytest.mark.parametrize(("rows", "skip", "workloads"), [(128, (), 1), (128, "fuse_elementwise", 3), (2, (), 3)])
def test_a_chain_on_a_large_tensor_is_one_workload(rows, skip, workloads):
    net = armnb.Network()
    x = net.input("x", (rows, 256))
    y = net.add(layers.ElementwiseUnary("Exp"), net.add(layers.ElementwiseUnary("Neg"), x, name="neg"), name="exp")
    net.output(net.add(layers.ElementwiseBinary("Sub"), x, y, name="sub"))
    model, values = armnb.compile(net, skip=skip), np.linspace(-2, 2, rows * 256, dtype="f").reshape(rows, 256)
    np.testing.assert_allclose(model(values), values - np.exp(-values), atol=1e-5)
    assert len(model.workloads) == workloads
    assert "+".join(model.workloads.workload) == "neg+exp+sub"


def test_a_free_batch_of_integers_is_right_for_one_row_and_for_many():
    net, weights = armnb.Network(), np.arange(70 * 9).reshape(9, 70) % 5 - 2
    x = net.input("x", ("batch", 9), "int8", (1, 0))
    net.output(
        net.add(
            layers.FullyConnected(), x, net.constant(weights, dtype="int8", quantization=(1, 0)), quantization=(1, 0)
        )
    )
    model = armnb.compile(net, "CpuAcc")
    for batch in 1, 7, 1, 2:
        rows = np.int8(np.arange(batch * 9).reshape(batch, 9) % 7 - 3)
        np.testing.assert_array_equal(model(rows), rows @ weights)


@pytest.mark.parametrize(
    ("sharers", "siblings", "kilobytes"), [("0f", "01", 128), ("00000001,00000001", "00000001,00000001", 512)]
)
def test_a_shared_cache_is_divided_among_cores_but_not_among_their_threads(
    tmp_path, monkeypatch, sharers, siblings, kilobytes
):
    monkeypatch.setattr("armnb.backends.native.cpu.allowed_cores", lambda: {0})
    monkeypatch.setattr("armnb.backends.native.cpu._is_macos", lambda: False)
    files = {"size": "512K", "type": "Unified", "level": "2", "shared_cpu_map": sharers}
    files = {f"cache/index2/{name}": text for name, text in files.items()} | {"topology/thread_siblings": siblings}
    for name, text in files.items():
        (path := tmp_path / "sys/devices/system/cpu/cpu0" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert cache_of_one_core("L2", tmp_path) == kilobytes * 1024


@pytest.mark.parametrize(
    ("side", "options", "workloads"),
    [
        (128, {}, ["expand+filter+project"]),
        (128, {"skip": "fuse_convolutions"}, ["expand", "filter", "project"]),
        (128, {"kernels": {"expand": "gemm"}}, ["expand", "filter+project"]),
        (128, {"kernels": {"filter": "depthwise"}}, ["expand", "filter", "project"]),
        (8, {}, ["expand", "filter", "project"]),
    ],
)
def test_a_large_inverted_residual_is_one_workload_whose_inner_tensors_take_no_memory(side, options, workloads):
    rng, net = np.random.default_rng(0), armnb.Network()
    y = net.input("x", (1, side, side, 8))
    for name, layer, shape in [
        ("expand", layers.Convolution2d(), (40, 1, 1, 8)),
        ("filter", layers.DepthwiseConvolution2d(padding="same"), (1, 3, 3, 40)),
        ("project", layers.Convolution2d(), (8, 1, 1, 40)),
    ]:
        y = net.add(layer, y, net.constant(rng.normal(size=shape) / 3), name=name)
    net.output(y)
    model, x = armnb.compile(net, threads=2, **options), rng.normal(size=(1, side, side, 8)).astype(np.float32)
    assert model.profile(x, runs=1).workloads.workload.tolist() == workloads
    assert (model.arena_bytes < 4 * side * side * 40) == (len(workloads) == 1)
    np.testing.assert_allclose(model(x), armnb.compile(net, "CpuRef")(x), atol=1e-4)


def test_attention_keeps_the_many_tiny_weights_beside_a_large_one(isa):
    """One key has the weight 1, and each of the others a weight that would vanish if it were added to 1."""
    keys = np.full((1, 1, 4000, 1), np.log(2.0**-25), np.float32)
    keys[0, 0, 0] = 0
    values, tiny_share = np.float32(keys < 0) + 1, 3999 * 2.0**-25 / (1 + 3999 * 2.0**-25)
    net = armnb.Network()
    queries = net.input("queries", (1, 1, 32, 1))
    net.output(net.add(layers.Attention(scale=1), queries, net.constant(keys), net.constant(values)))
    np.testing.assert_allclose(armnb.compile(net)(np.ones(queries.shape, np.float32)), 1 + tiny_share, atol=1e-5)
