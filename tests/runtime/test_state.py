"""Models that keep values between runs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnb
from armnb import layers


def counter():
    """Adds table[index] to its total."""
    net = armnb.Network()
    total, index = net.variable([10.0], "total"), net.input("index", (1,), "int32")
    new = net.add(layers.ElementwiseBinary("Add"), total, net.add(layers.Gather(), net.constant([0.0, 1.0]), index))
    net.assign(total, new)
    net.output(new, "new")
    net.output(total, "old")
    return net


ONE = np.ones(1, np.int32)


@pytest.mark.parametrize("optimize", [True, False])
def test_state_carries_over_until_reset(backend, optimize):
    net = counter()
    assert [[t.name for t in side] for side in (net.inputs, net.outputs)] == [["index"], ["new", "old"]]
    model, other = (armnb.compile(net, backend, optimize=optimize) for _ in range(2))
    for _ in range(2):
        for step in range(3):
            new, old = model(ONE)
            assert (new.item(), old.item()) == (11 + step, 10 + step)
            new[...] = old[...] = -1  # results are the caller's
        model.reset()
    assert other.run(ONE)["old"].item() == 10


def test_looking_and_failing_leave_the_state_as_it_was():
    model = armnb.compile(counter())
    model(ONE)
    model.profile(ONE)
    assert model.inspect(ONE)["new"].item() == 12
    with pytest.raises(armnb.InputError, match="out of range"):
        model(5 * ONE)
    assert model(ONE)[1].item() == 11


def test_threads_take_turns():
    model = armnb.compile(counter())
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: model(ONE)[1].item(), range(2000))) == list(range(10, 2010))


def test_assign_checks_its_operands():
    net = counter()
    spare = net.variable([0.0, 0.0])
    for variable, value, message in [
        (net.inputs[0], spare, "from this network's variable"),
        (net.variables[0], net.variables[0], "already assigned"),
        (spare, net.variables[0], "does not have the shape"),
    ]:
        with pytest.raises(armnb.GraphError, match=message):
            net.assign(variable, value)
