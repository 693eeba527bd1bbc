"""Order, assignment, fallback and fusion, as `model.workloads` shows them."""

import numpy as np
import pytest

import armnb
from armnb import layers
from support import conv_abs, single

ADD, RELU = layers.ElementwiseBinary("Add"), layers.Activation("ReLu")
X = np.array([[1, -2], [-3, 4]], np.float32)


def double(net, x, name):
    return net.add(layers.FullyConnected(), x, net.constant(2 * np.eye(2)), name=name)


@pytest.fixture
def start():
    net = armnb.Network()
    return net, net.input("x", (2, 2))


def test_unoptimized_every_layer_executes_in_order(backend):
    model = armnb.compile(conv_abs()[0], [backend], optimize=False)
    order = ["Input", "Weights", "Bias", "Conv2d", "Abs", "Output"]
    executions = model.profile(runs=2).executions
    assert list(model.workloads.layer) == list(model.workloads.workload) == order
    assert list(executions.layer) == order * 2
    assert list(executions.type[:6]) == ["Input", "Constant", "Constant", "Convolution2d", "ElementwiseUnary", "Output"]
    assert set(executions.backend) == {backend}
    assert executions.start_us.is_monotonic_increasing


def test_a_constant_made_early_runs_just_before_its_reader():
    net = armnb.Network()
    late = net.constant(X, "late")
    net.output(net.add(ADD, net.add(RELU, net.input("x", (2, 2)), name="relu"), late, name="add"), "y")
    assert list(armnb.compile(net, optimize=False).workloads.layer) == ["x", "relu", "late", "add", "y"]


def test_fallback_is_per_layer_and_gives_its_reason(start):
    net, x = start
    net.output(net.add(RELU, net.add(layers.CumProd(), double(net, x, "dense"), name="sums"), name="relu"))
    model = armnb.compile(net)
    assert list(model.workloads.backend) == ["CpuAcc", "CpuRef", "CpuAcc"]
    assert list(model.workloads.reason) == ["", "CpuAcc: it has no kernel for CumProd", ""]
    np.testing.assert_allclose(model(X), np.maximum((2 * X).cumprod(1), 0), rtol=1e-6)
    assert set(armnb.compile(net, ["CpuRef", "CpuAcc"]).workloads.backend) == {"CpuRef"}
    with pytest.raises(armnb.UnsupportedError, match=r"add 'CpuRef'.*\n.*'sums'.*no kernel"):
        armnb.compile(net, ["CpuAcc"])


@pytest.mark.parametrize(
    ("layer", "operands", "reason"),
    [
        (RELU, [X.astype(np.float64)], "does not compute this in float64"),
        (RELU, [X.astype(np.int8)], "only if that is quantized"),
        (layers.Convolution1d(), [X[None], X[None]], "computed at run time"),
        (type("MySoftmax", (layers.Softmax,), {})(), [X], "no kernel for MySoftmax"),
    ],
)
def test_reasons(layer, operands, reason):
    assert reason in armnb.compile(single(layer, *operands)[0]).workloads.reason[0]


def test_sums_that_could_overflow_fall_back():
    net = armnb.Network()
    x, weights = net.input("x", (1, 1), "int8", (1.0, 0)), net.constant([[100.0]], quantization=(1.0, 0))
    bias = net.constant(np.array([2**31 - 1], np.int32))
    net.output(net.add(layers.FullyConnected(), x, weights, bias, quantization=(2.0**25, 0)))
    model = armnb.compile(net)
    assert "overflow" in model.workloads.reason[0]
    assert model(np.array([[100]], np.int8)).item() == 64


def test_residual_and_activation_fuse(start):
    net, x = start
    net.output(net.add(RELU, net.add(ADD, double(net, x, "a"), double(net, x, "b"), name="add"), name="relu"))
    model = armnb.compile(net, skip="merge_duplicates")
    assert list(model.workloads.workload) == ["b", "a+add+relu"]
    assert (model.workloads.layer[1], model.workloads.fused[1]) == ("a", ("add", "relu"))
    np.testing.assert_array_equal(model(X), np.maximum(4 * X, 0))


@pytest.mark.parametrize("other_reader", ["output", "layer", "same layer"])
def test_a_tensor_that_something_else_reads_is_not_fused_away(start, other_reader):
    net, x = start
    y = double(net, x, "dense")
    net.output(net.add(ADD, y, y) if other_reader == "same layer" else net.add(RELU, y))
    if other_reader != "same layer":
        net.output(y if other_reader == "output" else net.add(layers.ElementwiseUnary("Neg"), y))
    expected = {"output": [2 * X.clip(0), 2 * X], "layer": [2 * X.clip(0), -2 * X], "same layer": [4 * X]}
    np.testing.assert_array_equal(list(armnb.compile(net).run(X).values()), expected[other_reader])


def test_constants_fold_and_dead_layers_go(start):
    net, x = start
    double(net, x, "unused")
    weights = net.add(layers.Dequantize(), net.constant(np.eye(2, dtype=np.float16)))
    net.output(net.add(layers.FullyConnected(), x, weights, name="dense"))
    model = armnb.compile(net, "CpuAcc")
    assert list(model.workloads.layer) == ["dense"]
    np.testing.assert_array_equal(model(X), X)


@pytest.mark.parametrize("optimize", [True, False])
def test_every_output_is_an_array_of_its_own(start, backend, optimize):
    net, x = start
    y = double(net, x, "dense")
    tensors = [x, net.add(layers.Reshape(-1), x), net.constant(X), y, y, net.add(layers.Reshape(-1), y)]
    for number, tensor in enumerate(tensors):
        net.output(tensor, f"out{number}")
    model, given = armnb.compile(net, backend, optimize=optimize), X.copy()
    for _ in range(2):
        for result, factor in zip(model(given), [1, 1, 1, 2, 2, 2], strict=True):
            np.testing.assert_array_equal(result.reshape(2, 2), factor * X)
            result[...] = 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backends": ["GpuAcc"]}, "choose from CpuAcc, CpuRef"),
        ({"backends": []}, "empty"),
        ({"threads": 0}, "from 1 to"),
        ({"threads": 1.5}, "whole number"),
        ({"net": "model.tflite"}, "armnb.load"),
        ({"net": armnb.Network()}, "no output"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(armnb.Error, match=message):
        armnb.compile(**{"net": conv_abs()[0]} | arguments)
