"""Computes, once, the layers whose operands are all constant."""

from collections.abc import Callable, Sequence

from armnb.graph import Array, Constant, Layer, Network, Node, Output, Tensor

Evaluate = Callable[[Node, Sequence[Array]], Sequence[Array] | None]


def fold_constants(net: Network, evaluate: Evaluate) -> Network:
    """`evaluate` gives a layer's outputs, or None if it cannot."""
    values: dict[Tensor, Array] = {}
    folded: dict[Node, Layer] = {}
    for node in net.nodes:
        if isinstance(node.layer, Constant):
            values[node.output] = node.layer.value
        elif _can_fold(node, values) and (results := evaluate(node, [values[tensor] for tensor in node.inputs])):
            values[node.output] = results[0]
            folded[node] = Constant(node.output.reshaped(node.output.shape), results[0])
    return net.rebuilt(lambda node: folded.get(node, node.layer)) if folded else net


def _can_fold(node: Node, values: dict[Tensor, Array]) -> bool:
    has_one_result = len(node.outputs) == 1 and not isinstance(node.layer, Output)
    return has_one_result and bool(node.inputs) and all(tensor in values for tensor in node.inputs)
