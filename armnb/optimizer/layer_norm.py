"""This pass recognizes layer normalization, which older exporters spell out in up to eleven layers."""

from typing import Any

import numpy as np

from armnb.graph import Node, Tensor, shapes
from armnb.layers import ElementwiseBinary, LayerNormalization, Reduce
from armnb.optimizer.editor import Editor
from armnb.optimizer.patterns import Match, Pattern, find, scalar


def _squared(x: Pattern) -> Pattern:
    return [("Power", x, 2), ("Mul", x, x), ("Square", x)]


def _inverse_deviation(squares: Pattern) -> Pattern:
    variance = ("Add", ("Mean", squares), "epsilon")
    return [("Rsqrt", variance), ("Reciprocal", ("Sqrt", variance)), ("Div", 1, ("Sqrt", variance))]


def _normalized(x: Pattern, squares: Pattern) -> Pattern:
    return [("Div", x, ("Sqrt", ("Add", ("Mean", squares), "epsilon"))), ("Mul", x, _inverse_deviation(squares))]


MEAN = ("Mean", "x")
CENTRED = ("Sub", "x", MEAN)
DEVIATIONS = [_squared(CENTRED), ("SqDiff", "x", MEAN)]
FACTOR = ("Mul", _inverse_deviation(DEVIATIONS), "gamma")
FORMS = [  # each form is a pattern, and whether the pattern subtracts the mean
    (_normalized(CENTRED, DEVIATIONS), True),  # PyTorch
    (("Add", ("Mul", "x", FACTOR), ("Sub", "beta", ("Mul", MEAN, FACTOR))), True),  # Keras
    (_normalized("x", _squared("x")), False),
]


def recognize_layer_norm(graph: Editor) -> None:
    """Make one LayerNormalization of the layers that compute a layer or RMS normalization."""
    for node in graph.walk(ElementwiseBinary):
        candidates = ((match, center) for pattern, center in FORMS for match in find(graph, pattern, node))
        if not any(_replace(graph, match, center) for match, center in candidates):
            _absorb_parameter(graph, node)


def _replace(graph: Editor, match: Match, center: bool) -> bool:
    x, epsilon, nodes = match.tensors["x"], scalar(match.tensors["epsilon"]), list(match.nodes)
    means = [node.layer for node in nodes if isinstance(node.layer, Reduce)]
    first = min(means[0].resolve_axes(x.rank), default=x.rank)
    is_trailing = all(mean.keep_dims and mean.resolve_axes(x.rank) == tuple(range(first, x.rank)) for mean in means)
    parameters = [match.tensors[name] for name in ("gamma", "beta") if name in match.tensors]
    if epsilon is None or first == x.rank or not is_trailing or not all(_fits(p, x, first) for p in parameters):
        return False
    graph.record(nodes, "recognised as LayerNormalization")
    operands = [x, *(_spread(graph, tensor, x, first) for tensor in parameters)]
    graph.merge(nodes, nodes[0], LayerNormalization(first - x.rank, epsilon, center), operands)
    return True


def _absorb_parameter(graph: Editor, node: Node) -> None:
    """Make a Mul the gamma of a normalization that has none, and an Add its beta."""
    for y, other in node.inputs, node.inputs[::-1]:
        layer, norm = graph.layer_of(y, LayerNormalization), graph.producer(y)
        if not layer or y.quantization or not graph.is_private(y):
            continue
        first = layer.axis % y.rank
        if node.layer.variant == {1: "Mul", 2: "Add"}.get(len(norm.inputs)) and _fits(other, y, first):
            graph.record([norm, node], f"the {node.layer.variant} went into the LayerNormalization")
            graph.merge([norm, node], norm, layer, [*norm.inputs, _spread(graph, other, y, first)])
            return


def _fits(parameter: Tensor, x: Tensor, first: int) -> bool:
    """Return whether `parameter` is a constant that varies only along the normalized axes."""
    shape = x.shape[first:]
    if parameter.value is None or parameter.rank > x.rank or not shapes.is_fixed(shape):
        return False
    return shapes.broadcast(parameter.shape, (1,) * first + shape) == (1,) * first + shape


def _spread(graph: Editor, parameter: Tensor, x: Tensor, first: int) -> Tensor:
    shape: Any = x.shape[first:]
    if parameter.shape == shape:
        return parameter
    assert parameter.value is not None
    return graph.constant(np.broadcast_to(parameter.value, (1,) * first + shape).reshape(shape), parameter.name)
