"""This pass recognizes activation functions that exporters spell out in several layers."""

import math

from armnb.layers import Activation, ElementwiseBinary
from armnb.optimizer.editor import Editor
from armnb.optimizer.patterns import Pattern, find


def _over(x: Pattern, divisor: float) -> Pattern:
    return [("Div", x, divisor), ("Mul", x, 1 / divisor)]


def _gated(gate: Pattern, divisor: float) -> Pattern:
    """Return the patterns of x * gate / divisor, in any order."""
    return [_over(("Mul", "x", gate), divisor), ("Mul", _over("x", divisor), gate), ("Mul", "x", _over(gate, divisor))]


CUBE = [("Power", "x", 3), ("Mul", "x", [("Mul", "x", "x"), ("Square", "x")])]
TANH = (Activation("TanH"), ("Mul", ("Add", "x", ("Mul", CUBE, 0.044715)), math.sqrt(2 / math.pi)))
GELUS = {
    Activation("Gelu"): _gated(("Add", ("Erf", _over("x", math.sqrt(2))), 1), 2),
    Activation("GeluTanh"): _gated(("Add", TANH, 1), 2),
}
SWISHES = {
    Activation("Swish"): ("Mul", "x", ("Sigmoid", "x")),
    Activation("HardSwish"): [
        ("Mul", "x", (Activation("HardSigmoid"), "x")),
        _gated((Activation("BoundedReLu"), ("Add", "x", 3)), 6),
    ],
}


def recognize_gelu(graph: Editor) -> None:
    """Make one Activation of the layers that compute a GELU, by erf or by tanh."""
    _recognize(graph, GELUS)


def recognize_swish(graph: Editor) -> None:
    """Make one Activation of the layers that compute a Swish or a HardSwish."""
    _recognize(graph, SWISHES)


def _recognize(graph: Editor, functions: dict[Activation, Pattern]) -> None:
    for node in graph.walk(ElementwiseBinary):
        for layer, pattern in functions.items():
            if match := next(find(graph, pattern, node), None):
                nodes = list(match.nodes)
                graph.record(nodes, f"recognised as {layer.function}")
                graph.merge(nodes, nodes[0], layer, [match.tensors["x"]])
                break
