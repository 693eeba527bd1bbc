"""Calling a Model: inputs, results, free dimensions and `inspect`."""

import pickle

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb._native import lib
from armnb.runtime import execution
from support import conv_abs, single

A, B = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((2, 3), np.float32)


@pytest.fixture
def subtract(backend):
    return armnb.compile(single(layers.ElementwiseBinary("Sub"), A, B)[0], backend)


def test_ways_to_pass_inputs(subtract):
    results = [subtract.run({"x1": B, "x0": A})["y"], subtract.run([A, B])["y"], subtract(A, B), subtract([A, B])]
    np.testing.assert_array_equal([*results, subtract({"x0": A, "x1": B})], [A - 1] * 5)


def test_results_are_a_dict_that_later_runs_leave_alone(subtract):
    first = subtract.run([A, B])
    subtract.run([B, A])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(first))["y"], A - 1)
    assert isinstance(first, dict)


@pytest.mark.parametrize(
    "array",
    [
        A.astype(np.float64),
        A.astype(">f4"),
        np.asfortranarray(A),
        A[::-1, ::-1].copy()[::-1, ::-1],
        np.frombuffer(b"\0" + A.tobytes(), np.float32, offset=1).reshape(2, 3),
        np.frombuffer(A.tobytes(), np.float32).reshape(2, 3),
        [[0, 1, 2], [3, 4, 5]],
    ],
    ids=["float64", "byte-swapped", "Fortran", "reversed", "unaligned", "read-only", "list"],
)
def test_any_layout_of_an_input(subtract, array):
    np.testing.assert_array_equal(subtract(array, B), A - 1, strict=True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"input": np.zeros((1, 5, 5, 2))}, r"takes 'Input' \(float32 \[1, 5, 5, 2\]\), but was given \['input'\]"),
        ([], "was given 0 values"),
        (np.zeros((5, 5, 2)), r"add a batch dimension"),
        (np.zeros((1, 2, 5, 5)), r"channels last \(NHWC\), so pass x.transpose\(0, 2, 3, 1\)"),
        (np.zeros((1, 5, 5, 2), np.uint8), "given uint8; scale the values"),
        ("photo.jpg", "numpy array of numbers"),
        ([[[1], [1, 2]]], "not an array"),
    ],
)
def test_a_wrong_input_says_what_was_expected(inputs, message):
    with pytest.raises(armnb.InputError, match=message):
        armnb.compile(conv_abs()[0]).run(inputs)


def test_a_quantized_input_takes_only_its_integers():
    net, _ = single(layers.Dequantize(), (np.zeros(2, np.int8), (0.5, 0)))
    model = armnb.compile(net)
    assert model(net.inputs[0].quantize([1.5, -2])).tolist() == model(np.array([3, -4])).tolist() == [1.5, -2]
    for wrong, message in [
        (np.ones(2), r"\.quantize\("),
        (np.ones(2, np.uint8), "quantize"),
        ([1, 200], "cannot hold"),
    ]:
        with pytest.raises(armnb.InputError, match=message):
            model(wrong)


def test_a_model_ignores_later_changes_to_its_network():
    net = armnb.Network()
    y = net.add(layers.ElementwiseUnary("Neg"), net.input("x", (None,)))
    net.output(y, "first")
    model = armnb.compile(net)
    net.output(y, "second")
    assert list(model.run(np.ones(3))) == ["first"]


def test_shapes_that_the_network_cannot_take():
    net = armnb.Network()
    a, b = net.input("a", ("n", None)), net.input("b", ("n", 3))
    net.output(net.add(layers.ElementwiseBinary("Add"), a, b, name="add"))
    model = armnb.compile(net)
    with pytest.raises(armnb.InputError, match="dimension 'n' is 1 in input 'b', but 2 before"):
        model(A, B[:1])
    with pytest.raises(armnb.InputError, match=r"layer 'add'.*2 meets 3"):
        model(A[:, :2], B)
    np.testing.assert_array_equal(model(A, B), A + 1)


def test_inspect_gives_every_tensor(backend):
    net, weights, _ = conv_abs()
    x = np.random.default_rng(0).normal(size=(1, 5, 5, 2)).astype(np.float32)
    tensors = armnb.compile(net, backend, optimize=False).inspect(x)
    assert list(tensors) == ["Input", "Weights", "Bias", "Conv2d", "Abs", "Output"]
    np.testing.assert_array_equal(tensors["Weights"], weights.astype(np.float32))
    np.testing.assert_array_equal(tensors["Output"], np.abs(tensors["Conv2d"]))
    assert tensors["Conv2d"].min() < 0


def test_a_run_of_native_workloads_is_one_call_into_c(monkeypatch):
    calls = []

    class Counting:
        def __getattr__(self, name):
            calls.append(name)
            return getattr(lib, name)

    model = armnb.compile(armnb.examples.digits("int8"))
    monkeypatch.setattr(execution, "lib", Counting())
    model(np.zeros((1, 8, 8, 1)))
    assert (len(model.workloads), calls.count("armnb_execute")) == (7, 1)
