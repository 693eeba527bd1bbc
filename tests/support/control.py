"""Small networks with an If or a Loop."""

import numpy as np

import armnb
from armnb import layers
from armnb.layers import ElementwiseBinary

ADD, MUL = ElementwiseBinary("Add"), ElementwiseBinary("Mul")


def branch(layer, shape=(None,)):
    net = armnb.Network()
    net.output(net.add(layer, net.input("value", shape), name="step"), "result")
    return net


def twice_or_tail():
    """x repeated twice if `flag`, and else x without its first element; then all of that negated."""
    net = armnb.Network("branching")
    choice = layers.If(branch(layers.Tile((2,))), branch(layers.StridedSlice((1,), (None,))))
    chosen = net.add(choice, net.input("flag", (), "bool"), net.input("x", ("n",)), name="if")
    net.output(net.add(layers.ElementwiseUnary("Neg"), chosen, name="negate"), "y")
    return net


def collatz():
    """The numbers that follow `start` in Collatz's sequence until 1, at most `most` of them, and their total."""
    halve, grow = armnb.Network(), armnb.Network()
    halve.output(halve.add(ElementwiseBinary("Div"), halve.input("n", (), "int64"), halve.constant(2), name="half"))
    tripled = grow.add(MUL, grow.input("n", (), "int64"), grow.constant(3), name="triple")
    grow.output(grow.add(ADD, tripled, grow.constant(1), name="next"))

    body = armnb.Network()
    body.input("iteration", (), "int64")
    body.input("condition", (), "bool")
    number, total = body.input("number", (), "int64"), body.input("total", (), "int64")
    rest = body.add(ElementwiseBinary("FloorMod"), number, body.constant(2))
    is_even = body.add(layers.Comparison("Equal"), rest, body.constant(0))
    following = body.add(layers.If(halve, grow), is_even, number, name="if")
    body.output(body.add(layers.Comparison("NotEqual"), following, body.constant(1)), "go_on")
    body.output(following, "next_number")
    body.output(body.add(ADD, total, following), "next_total")
    body.output(following, "seen")

    net = armnb.Network("collatz")
    operands = net.input("most", (), "int64"), net.constant(True), net.input("start", (), "int64"), net.constant(0)
    _, total, seen = net.add(layers.Loop(body, carried=2), *operands, name="loop")
    net.output(seen, "seen")
    net.output(total, "total")
    return net


def repeated_product(weights):
    """x @ weights, `count` times over, with each result appended to the rows of `history`."""
    width = len(weights)
    body = armnb.Network()
    body.input("iteration", (), "int64")
    condition, x = body.input("condition", (), "bool"), body.input("x", (1, width))
    history = body.input("history", (None, width))
    y = body.add(layers.FullyConnected(), x, body.input("weights", weights.shape), name="product")
    body.output(condition, "go_on")
    body.output(y, "next_x")
    body.output(body.add(layers.Concat(0), history, y, name="append"), "next_history")

    net = armnb.Network("repeating")
    count, x = net.input("count", (), "int64"), net.input("x", (1, width))
    start = net.constant(np.zeros((0, width), np.float32))
    _, history = net.add(layers.Loop(body, 2), count, net.constant(True), x, start, net.constant(weights), name="loop")
    net.output(history, "history")
    return net
