"""One Program serves all sizes; a Plan adds those of a call."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.layers import Deferred, ElementwiseBinary
from armnb.optimizer import pipeline
from armnb.runtime.samples import sample_inputs
from support.decoder import WIDTH, decoder, decoder_inputs, expected_outputs


def test_a_decoder_is_right_at_every_length_with_one_program(strict_execution, monkeypatch):
    model = armnb.compile(decoder(), threads=2)
    program, packed = model.program, model.program.weights
    monkeypatch.setattr(pipeline, "optimize", None)  # so that any further pass would fail
    for batch, past, new in (1, 0, 5), (1, 5, 1), (1, 6, 1), (3, 2, 17), (2, 0, 1), (1, 130, 7):
        inputs = decoder_inputs(batch, past, new)
        for name, expected in expected_outputs(inputs).items():
            np.testing.assert_allclose(model.run(inputs)[name], expected, rtol=1e-4, atol=1e-5)
        assert model.program is program
    assert model.program.weights.equals(packed)
    assert set(model.workloads.backend) == {"CpuAcc"}


def test_a_new_size_costs_the_same_python_however_deep_the_model():
    def python_calls(blocks):
        model, calls = armnb.compile(decoder(blocks), threads=1), []
        model.run(decoder_inputs(1, 3, 1))
        inputs = decoder_inputs(1, 4, 1)
        sys.setprofile(lambda *event: calls.append(event))
        model.run(inputs)
        sys.setprofile(None)
        return len(calls)

    assert python_calls(20) <= python_calls(2) + 5


def test_thousands_of_shapes_do_not_grow_memory():
    model = armnb.compile(decoder(), threads=1)
    model.run(decoder_inputs(1, 60, 40))

    def memory_after(lengths):
        for past in lengths:
            for new in range(1, 41):
                model.run(decoder_inputs(1, past, new))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first, later = memory_after(range(5)), memory_after(range(5, 60))
    finally:
        tracemalloc.stop()
    assert later - first < 2200 * 28  # less than one int for each shape; numpy keeps a few small blocks


def test_sizes_have_names_and_some_follow_from_others():
    net = decoder()
    assert net.sizes == ["batch", "sequence", "past", "total"]
    model = armnb.compile(net)
    assert model.plan(sizes={"past": 100, "seq": 1}).sizes == {"batch": 1, "sequence": 1, "past": 100, "total": 101}
    assert model.plan(sizes={"total": 30, "past": 10}).sizes["sequence"] == 20
    assert [x.shape for x in sample_inputs(net, {"sequence": 2, "past": 0})] == [(1, 2, WIDTH), (1, 0, WIDTH), (1, 2)]
    with pytest.raises(armnb.InputError, match=r"'length' names no size; the free dimensions are \['batch'"):
        model.profile(sizes={"length": 3})
    with pytest.raises(armnb.InputError, match="whole numbers"):
        model.profile(sizes={"past": -1})
    with pytest.raises(armnb.InputError, match="either inputs or sizes"):
        model.profile(decoder_inputs(1, 1, 1), sizes={"past": 1})
    with pytest.raises(armnb.InputError, match=r"cannot take the input shapes.*do not broadcast"):
        model.profile(sizes={"past": 3, "sequence": 3, "total": 5})


def test_both_stages_show_themselves():
    model = armnb.compile(decoder(), threads=1)
    plan = model.plan(decoder_inputs(2, 3, 4))
    assert plan.program is model.program
    assert model.program.regions.sizes.tolist() == [("batch", "sequence", "past")]
    assert model.program.weights.bytes.sum() >= 4 * WIDTH * WIDTH
    assert model.program.steps.set_index("workload")["shape"]["<scores>"] == "[batch, sequence, past + sequence]"
    assert plan.steps.set_index("workload")["shape"]["<scores>"] == (2, 4, 7)
    assert (plan.offsets.offset + plan.offsets.bytes).max() == plan.arena_bytes
    for html in model.program._repr_html_(), plan._repr_html_():
        assert "&lt;scores&gt;" in html
        assert "<scores>" not in html


def sum_of_two():
    net = armnb.Network()
    net.output(net.add(ElementwiseBinary("Add"), net.input("a", (None, 3)), net.input("b", (None, 3))), "y")
    return net


def test_a_call_that_breaks_a_guard_gets_a_program_of_its_own():
    model, rng = armnb.compile(sum_of_two()), np.random.default_rng(0)
    general, others = model.program, set()
    assert sum_of_two().sizes == ["a[0]", "b[0]"]
    for rows in (4, 4), (5, 1), (9, 1), (1, 6), (0, 1), (0, 0), (7, 7):
        a, b = (rng.normal(size=(count, 3)).astype(np.float32) for count in rows)
        np.testing.assert_array_equal(model(a, b), a + b)
        assert (model.program is general) == (rows[0] == rows[1])
        others.add(model.program)
    assert len(others) == 4  # (5, 1) and (9, 1) share one
    with pytest.raises(armnb.InputError, match="2 meets 3"):
        model(np.ones((2, 3), np.float32), np.ones((3, 3), np.float32))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_shapes_can_be_data(dtype, optimize, strict_execution):
    net = armnb.Network()
    shape = net.add(layers.Shape(dtype), net.input("x", ("rows", 3, "columns")))
    count = net.add(layers.Reduce("Prod"), shape)
    counting = Deferred(layers.Range(0, 0, -2, dtype), ("start",), (armnb.TensorInfo((None,), np.dtype(dtype)),))
    net.output(shape, "shape")
    net.output(net.add(layers.Comparison("Greater"), shape, net.constant(2, dtype=dtype)), "large")
    net.output(net.add(counting, count), "down")
    model = armnb.compile(net, optimize=optimize)
    for rows, columns in (1, 5), (4, 2), (0, 3):
        results = model.run(np.zeros((rows, 3, columns), np.float32))
        assert results["shape"].tolist() == [rows, 3, columns]
        assert results["large"].tolist() == [rows > 2, True, columns > 2]
        assert results["down"].tolist() == list(range(rows * 3 * columns, 0, -2))
    assert len(model.program.regions) == 1


def head_then_mean():
    """The first `count` rows of x, and their means."""
    net = armnb.Network()
    x, count = net.input("x", ("rows", 4)), net.input("count", (1,), "int64")
    head = net.add(Deferred(layers.StridedSlice((0,), (0,)), ("end",), (x.reshaped((None, 4)),)), x, count, name="head")
    net.output(net.add(layers.ElementwiseUnary("Neg"), head), "negated")
    net.output(net.add(layers.Reduce("Sum", 0), head), "sum")
    return net


@pytest.mark.parametrize("backends", [["CpuAcc", "CpuRef"], ["CpuRef"]])
@pytest.mark.parametrize("optimize", [True, False])
def test_sizes_can_depend_on_values(backends, optimize, strict_execution):
    model = armnb.compile(head_then_mean(), backends, optimize=optimize)
    assert model.program.regions.after.tolist()[1:] == ["head"]
    for rows, count in (6, 2), (6, 5), (9000, 8000), (6, 0), (6, -1), (3, 9):  # no rows at all break a guard halfway
        x = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4) % 7
        results = model.run({"x": x, "count": np.array([count])})
        np.testing.assert_array_equal(results["negated"], -x[:count])
        np.testing.assert_array_equal(results["sum"], x[:count].sum(axis=0))
        np.testing.assert_array_equal(model.inspect({"x": x, "count": np.array([count])})["head"], x[:count])


def test_a_value_that_a_layer_cannot_take_names_the_layer():
    net = armnb.Network()
    x, shape = net.input("x", (6,)), net.input("shape", (2,), "int64")
    net.output(net.add(Deferred(layers.Reshape(()), ("shape",), (x.reshaped((None, None)),)), x, shape, name="fold"))
    model, data = armnb.compile(net), np.arange(6, dtype=np.float32)
    with pytest.raises(armnb.InputError, match=r"'fold'.*do not fill the shape \[4, 2\]"):
        model(data, np.array([4, 2]))
    assert model(data, np.array([-1, 2])).tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_users_backend_sees_only_numbers():
    class Adding(armnb.Backend):
        def declines(self, node):
            assert all(type(dim) is int for tensor in node.inputs for dim in tensor.shape)
            return None if node.layer.variant == "Add" else "it only adds"

        def compute(self, node, a, b):
            return a + b

    model = armnb.compile(sum_of_two(), [Adding(), "CpuAcc"])
    for rows in 2, 5:
        assert (model(np.ones((rows, 3)), np.ones((rows, 3))) == 2).all()
    assert model.workloads.backend.tolist() == ["Adding"]
