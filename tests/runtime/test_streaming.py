"""A tiny model that is called again and again takes a quicker path, on which nothing else may change."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnb
from armnb import layers

TABLE = np.arange(10, 16, dtype=np.float32)
CALLS = 6  # enough to reach the quicker path


def lookup(rows=2, with_state=False):
    """Gives table[index] + x, and adds that to its total if it has state."""
    net = armnb.Network()
    index, x = net.input("index", (rows,), "int32"), net.input("x", (rows,))
    y = net.add(layers.ElementwiseBinary("Add"), net.add(layers.Gather(), net.constant(TABLE), index), x)
    if with_state:
        total = net.variable(np.zeros(rows, np.float32), "total")
        net.assign(total, y := net.add(layers.ElementwiseBinary("Add"), total, y))
    net.output(y, "y")
    return armnb.compile(net, threads=1)


def inputs(number, rows=2):
    return {"index": np.full(rows, number % len(TABLE), np.int32), "x": np.full(rows, number, np.float32)}


def warmed_up(model, inputs_of_call=inputs):
    for number in range(CALLS):
        model.run(inputs_of_call(number))
    model.reset()
    assert model._stream
    return model


def running_total():
    """Has one input and one output, which is the case with the quickest path of all."""
    net = armnb.Network()
    total = net.variable(np.zeros(2, np.float32), "total")
    y = net.add(layers.Gather(), net.constant(TABLE), net.input("index", (2,), "int32"))
    net.assign(total, y := net.add(layers.ElementwiseBinary("Add"), total, y))
    net.output(y, "y")
    return armnb.compile(net, threads=1)


def test_one_input_may_come_in_every_form_and_a_wrong_one_leaves_the_state():
    model = warmed_up(running_total(), lambda _: np.int32([0, 0]))
    index = np.int32([1, 0, 2, 0])[::2]
    results = [model.run(given) for given in (index, {"index": index}, [index], {"index": [1, 2]})]
    for wrong in {"other": index}, {"index": index, "other": index}, index[:1], np.int32([1, 99]):
        with pytest.raises(armnb.InputError):
            model.run(wrong)
    with model.record() as recording:
        results.append(model.run(index))
    assert [result["y"].tolist() for result in results] == [[11 * calls, 12 * calls] for calls in range(1, 6)]
    assert len(recording.profile.inferences) == 1


def test_later_calls_do_not_change_earlier_results():
    model = warmed_up(lookup())
    results = [model.run(inputs(number))["y"] for number in range(CALLS)]
    np.testing.assert_array_equal(results, np.tile(TABLE + np.arange(CALLS), (2, 1)).T)


def test_inputs_may_come_in_every_form():
    model, index, x = warmed_up(lookup()), np.int32([1, 2]), np.float32([5, 0, 7, 0])[::2]
    for given in {"x": x, "index": index}, [index, x], (index, x), [[1, 2], [5.0, 7.0]], [index, np.float64(x)]:
        assert model.run(given)["y"].tolist() == [16, 19]
    for wrong in {"x": x, "other": index}, [index], [index, x[:1]], [x, index]:
        with pytest.raises(armnb.InputError):
            model.run(wrong)


def test_a_call_that_fails_says_why_and_leaves_the_state():
    model = warmed_up(lookup(with_state=True))
    assert model.run(inputs(1))["y"].tolist() == [12, 12]
    with pytest.raises(armnb.InputError, match="index 9"):
        model.run(inputs(1) | {"index": np.int32([0, 9])})
    assert model.run(inputs(2))["y"].tolist() == [26, 26]


def test_sizes_may_change_between_runs_of_calls():
    model = lookup(rows=None)
    for rows in 2, 3, 2, 3:
        for number in range(CALLS):
            assert model.run(inputs(number, rows))["y"].tolist() == [TABLE[number] + number] * rows
            assert model.plan().input_shapes == ((rows,), (rows,))


@pytest.mark.parametrize("with_state", [False, True])
def test_threads_share_the_model(with_state):
    model = warmed_up(lookup(with_state=with_state))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda number: model.run(inputs(number))["y"][0], range(2000)))
    alone = [TABLE[number % len(TABLE)] + number for number in range(2000)]
    assert max(results) == sum(alone) if with_state else results == alone


def test_a_recording_has_every_call_once():
    model = warmed_up(lookup(with_state=True))
    with model.record() as recording:
        last = [model.run(inputs(0))["y"][0] for _ in range(CALLS)][-1]
    assert (last, len(recording.profile.inferences)) == (CALLS * TABLE[0], CALLS)
