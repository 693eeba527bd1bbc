"""A large result's memory is used again only when nothing refers to it."""

import numpy as np

import armnb
from armnb import layers


def negation():
    net = armnb.Network()
    net.output(net.add(layers.ElementwiseUnary("Neg"), net.input("x", ("n", 1024))))
    return armnb.compile(net)


def test_results_and_their_views_keep_their_values():
    model, kept = negation(), []
    views = [lambda y: y, lambda y: y[3:].T, lambda y: memoryview(y), lambda y: y.view(np.uint8).view(y.dtype)[0]]
    for number in range(24):
        x = np.full((16 + number % 3, 1024), number, "f")
        model(x)
        kept.append(views[number % 4](model(x)))
    assert [set(np.ravel(view)) for view in kept] == [{-number} for number in range(24)]


def test_a_result_that_is_fed_back_takes_few_blocks():
    model, y, addresses = negation(), np.ones((100, 1024), "f"), set()
    for _ in range(10):
        y = model(y)
        addresses.add(y.ctypes.data)
    assert (y == 1).all()
    assert len(addresses) == 2
