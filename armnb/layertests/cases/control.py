"""This module has the layer tests of If, Loop and Assert. The child networks have one or two layers."""

from typing import Any

from armnb.graph import Network
from armnb.layers import Assert, Comparison, ElementwiseBinary, ElementwiseUnary, If, Loop
from armnb.layertests.cases.define import FLOATS, INTEGERS, each, moves, plain, quarters

X = quarters(2, 3)
TYPES = (*FLOATS, *INTEGERS)


def _branches(dtype: str) -> If:
    def branch(operation: Any) -> Network:
        net = Network(operation)
        net.output(net.add(ElementwiseUnary(operation), net.input("x", X.shape, dtype)), "y")
        return net

    return If(branch("Neg"), branch("Abs"))


moves("IfTrue", _branches, [plain(True, "bool"), X], lambda condition, x: each(lambda value: -value)(x), TYPES)
moves("IfFalse", _branches, [plain(False, "bool"), X], lambda condition, x: each(abs)(x), TYPES)


def _adding(dtype: str) -> Loop:
    """Return a Loop that adds a step to a total, collects each new total, and stops after iteration 2."""
    body = Network("body")
    iteration, _ = body.input("iteration", (), "int64"), body.input("condition", (), "bool")
    total = body.add(ElementwiseBinary("Add"), body.input("total", X.shape, dtype), body.input("step", (3,), dtype))
    body.output(body.add(Comparison("Less"), iteration, body.constant(2, dtype="int64")), "goes_on")
    body.output(total, "next_total")
    body.output(total, "each_total")
    return Loop(body, carried=1)


def _totals(count: int) -> Any:
    return lambda limit, condition, x, step: (x + count * step, [x + (1 + i) * step for i in range(count)])


for name, limit, count in ("LoopToItsTripCount", 2, 2), ("LoopToItsCondition", 9, 3):
    moves(name, _adding, [plain(limit, "int64"), plain(True, "bool"), X, quarters(3, seed=1)], _totals(count), TYPES)

moves("Assert", Assert(), [X], lambda x: x)
