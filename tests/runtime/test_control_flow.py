"""If and Loop in the runtime and in the reference."""

import pickle
import threading

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.backends.reference.control import interpret
from support.control import branch, collatz, repeated_product, twice_or_tail

ENDLESS = np.array(2**63 - 1), np.array(0)  # 0 is halved for ever


@pytest.fixture(params=["optimized", "plain", "CpuRef", "interpreted"])
def runner(request):
    def make(net):
        if request.param == "interpreted":
            return lambda *arrays: interpret(net, arrays)
        backends = ["CpuRef"] if request.param == "CpuRef" else ["CpuAcc", "CpuRef"]
        model = armnb.compile(net, backends, optimize=request.param != "plain")
        return lambda *arrays: list(model.run(arrays).values())

    return make


def test_branches_may_give_different_shapes(runner):
    run = runner(twice_or_tail())
    for length in 3, 1, 0, 6:
        x = np.arange(length, dtype=np.float32)
        assert run(np.array(True), x)[0].tolist() == [*-x, *-x]
        assert run(np.array(False), x)[0].tolist() == [*-x[1:]]


def test_a_loop_ends_by_its_condition_or_its_count(runner):
    run, from_six = runner(collatz()), [3, 10, 5, 16, 8, 4, 2, 1]
    for most in 100, 3, 0, -1:
        seen, total = run(np.array(most), np.array(6))
        assert (seen.tolist(), total) == (from_six[: max(most, 0)], sum(from_six[: max(most, 0)]))


def test_a_carried_value_may_grow(runner):
    weights, x = np.roll(np.eye(4, dtype=np.float32), 1, axis=1) * 2, np.array([[1, 2, 3, 4]], np.float32)
    (history,) = runner(repeated_product(weights))(np.array(12), x)
    np.testing.assert_array_equal(history, [np.roll(x[0], n) * 2**n for n in range(1, 13)])


def test_weights_that_a_loop_captures_are_packed_once():
    model = armnb.compile(repeated_product(np.eye(16, dtype=np.float32)))
    model(np.array(20), np.ones((1, 16)))
    assert model.program.weights.layer.tolist() == ["loop/body/product"]


def test_an_if_whose_condition_is_known_becomes_its_branch():
    net = armnb.Network()
    x = net.input("x", (None,))
    has_one_axis = net.add(layers.Comparison("Equal"), net.add(layers.Rank(), x), net.constant(1, dtype="int32"))
    choice = layers.If(branch(layers.ElementwiseUnary("Neg")), branch(layers.ElementwiseUnary("Abs")))
    net.output(net.add(choice, has_one_axis, x, name="if"))
    model = armnb.compile(net)
    assert model.workloads.workload.tolist() == ["if/then_branch/step"]
    assert model(np.ones(2)).tolist() == [-1, -1]


def test_an_endless_loop_can_be_cancelled_and_the_model_still_works():
    model = armnb.compile(collatz())
    done = threading.Event()

    def cancel_until_done():
        while not done.wait(0.05):
            model.cancel()

    threading.Thread(target=cancel_until_done).start()
    try:
        with pytest.raises(armnb.Cancelled, match="'loop'"):
            model(*ENDLESS)
    finally:
        done.set()
    assert pickle.loads(pickle.dumps(model))(np.array(9), np.array(4))[0].tolist() == [2, 1]


def test_what_an_endless_loop_collects_is_held_to_the_limits(monkeypatch):
    monkeypatch.setattr(armnb.limits, "tensor_bytes", 4000)
    with pytest.raises(armnb.LimitError, match=r"'loop'.*tensor_bytes"):
        armnb.compile(collatz())(*ENDLESS)


def test_children_that_do_not_fit_are_refused():
    net = armnb.Network()
    flag, x, neg = net.input("flag", (), "bool"), net.input("x", (3,)), branch(layers.ElementwiseUnary("Neg"))
    for layer, operands, message in (
        (layers.If(neg, branch(layers.ExpandDims(0))), (flag, x), "same types and ranks"),
        (layers.If(neg, branch(layers.Floor(), (4,))), (flag, x), "inputs of else_branch are"),
        (layers.If(neg, neg), (x, x), "must be a bool"),
        (layers.Loop(neg, 1), (x, flag), "the body must take the iteration"),
    ):
        with pytest.raises(armnb.GraphError, match=message):
            net.add(layer, *operands)
