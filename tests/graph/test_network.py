import numpy as np
import pytest

import armnb
from armnb.layers import Activation, Cast, Constant, Convolution2d, ElementwiseBinary, Quantize, Reshape, Splitter


@pytest.fixture
def net():
    return armnb.Network()


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "bfloat16", "int32", "int64", "bool", "uint8", "int8", "int16"]
)
@pytest.mark.parametrize("optimize", [True, False])
def test_every_type_goes_through_a_network(net, dtype, backend, optimize):
    x = net.input("x", (2, 2), dtype)
    net.output(net.add(Reshape(-1), x), "y")
    values = np.array([[0, 1], [1, 1]]).astype(x.dtype)
    assert x.dtype.name == dtype
    np.testing.assert_array_equal(armnb.compile(net, backend, optimize=optimize)(values), values.ravel(), strict=True)


def test_quantize_rounds_to_even_and_saturates(net):
    x = net.input("x", (None,), "int8", (0.5, 3))
    assert x.quantize([0.25, 0.75, -0.25, -0.75, 1e9, -np.inf, np.nan]).tolist() == [3, 5, 3, 1, 127, -128, 3]
    assert x.dequantize(np.array([-128, 3, 127], np.int8)).tolist() == [-65.5, 0, 62]
    with pytest.raises(armnb.InputError, match="stored integers"):
        x.dequantize([0.5])


def test_quantization_per_channel(net):
    w = net.constant([[1.0, 2.0], [1.0, 2.0]], quantization=armnb.Quantization([0.5, 0.25], [0, 1], axis=0))
    assert (w.dtype, w.value.tolist()) == (np.int8, [[2, 4], [5, 9]])
    assert w.dequantize(w.value).tolist() == [[1, 2], [1, 2]]


def test_a_constant_is_a_float32_copy(net):
    values = np.ones((2, 3)).T
    constant = net.constant(values)
    values[:] = 7
    np.testing.assert_array_equal(constant.value, np.ones((3, 2), np.float32), strict=True)
    assert not np.shares_memory(net.constant(same := np.ones(3, np.float32)).value, same)
    assert same.flags.writeable


def test_names(net):
    x = net.input("abs_1", (4,))
    first, second = net.add(Splitter(2), net.add(Activation("abs"), x), name="halves")
    assert [node.name for node in net.nodes] == ["abs_1", "abs_2", "halves"]
    assert [net.output(second).name, net.output(first, "halves").name] == ["halves:1", "halves"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net, x: net.input("x", (1,)), "already a layer of that name"),
        (lambda net, x: net.input("y", 5), "input 'y': a shape is a sequence"),
        (lambda net, x: net.input("y", (2.5,)), "a dimension must be a size"),
        (lambda net, x: net.input("y", (1,), "complex128"), "cannot be complex128"),
        (lambda net, x: net.constant([1j], dtype="float32"), "cannot hold complex"),
        (lambda net, x: net.input("y", (1,), "int8", (0.0, 0)), "positive and finite"),
        (lambda net, x: net.input("y", (1,), "uint8", (1.0, -1)), r"lies in \[0, 255\]"),
        (lambda net, x: net.input("y", (1,), "float32", (1.0, 0)), "cannot be quantized"),
        (lambda net, x: net.input("y", (3,), "int8", ([1, 2], 0, 0)), "2 scales on axis 0 do not fit"),
        (lambda net, x: net.constant([300], dtype="int8"), "cannot hold"),
        (lambda net, x: net.constant(["a"]), "must hold numbers"),
        (lambda net, x: net.add(Constant(x, np.ones(2, np.float32))), r"not float32 \[3\]"),
        (lambda net, x: net.add(Activation, x), "expected a layer such as"),
        (lambda net, x: net.add(Convolution2d(), x), r"takes the operands \(x, weights, optionally bias\)"),
        (lambda net, x: net.add(ElementwiseBinary("Add"), x, np.ones(3)), r"wrap data in net.constant\(\)"),
        (lambda net, x: net.add(Cast("int32"), armnb.Network().input("x", (3,))), "did not come from this network"),
        (lambda net, x: net.add(Quantize("int8"), x), r"say how: net.add\(..., quantization="),
        (lambda net, x: net.add(Activation("ReLu"), x, quantization=(1.0, 0)), "Add a Quantize or Cast layer"),
    ],
)
def test_a_mistake_is_reported_at_once_and_changes_nothing(net, mistake, message):
    x = net.input("x", (3,))
    with pytest.raises(armnb.GraphError, match=message):
        mistake(net, x)
    assert [node.name for node in net.nodes] == ["x"]


def test_an_output_cannot_change_the_quantization():
    net = armnb.Network()
    with pytest.raises(armnb.GraphError, match="Add a Quantize or Cast layer"):
        net.add(armnb.layers.Output(), net.input("x", (2,), "int8", (0.5, 0)), quantization=(0.25, 0))
