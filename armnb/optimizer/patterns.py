"""This module finds a formula among the layers, looking back from the layer that gives its result.

A pattern has one of four forms. A name matches any tensor, but the same tensor wherever the name appears. A number
matches a constant with that single value. A tuple has a kind of layer, followed by the patterns of its operands. A list
has alternative patterns.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from armnb.graph import Layer, Node, Tensor, dtypes
from armnb.layers import Activation
from armnb.optimizer.editor import Editor

Pattern = Any
TOLERANCE = 2e-5
"""The relative error that a matched constant may have. Exporters write constants such as √2 with as few as five digits.
"""


@dataclass(frozen=True)
class Match:
    tensors: dict[str, Tensor]
    nodes: dict[Node, None]
    """The layers that matched. Each comes after the layers whose outputs it reads."""


def find(graph: Editor, pattern: Pattern, node: Node) -> Iterator[Match]:
    """Yield each match of the pattern that ends at `node` and can be replaced by one layer.

    The result must be a float tensor with as many axes as the pattern's "x", and no layer outside the match may read a
    tensor inside it.
    """
    for match in _matches(graph, pattern, node.output, Match({}, {})) if dtypes.is_float(node.output.dtype) else ():
        reads = [tensor for member in match.nodes for tensor in member.inputs]
        inner = [member.output for member in match.nodes if member is not node]
        is_closed = all(graph.reads(tensor) == reads.count(tensor) for tensor in inner)
        if is_closed and match.tensors["x"].rank == node.output.rank and set(inner).isdisjoint(match.tensors.values()):
            yield match


def scalar(tensor: Tensor) -> float | None:
    return float(tensor.value.item()) if tensor.value is not None and tensor.size == 1 else None


def _matches(graph: Editor, pattern: Pattern, tensor: Tensor, match: Match) -> Iterator[Match]:
    if isinstance(pattern, tuple):
        node = graph.producer(tensor)
        if _is_kind(node.layer, pattern[0]) and len(node.inputs) == len(pattern) - 1:
            for operands in [node.inputs, node.inputs[::-1]] if pattern[0] in ("Add", "Mul") else [node.inputs]:
                for inner in _all_match(graph, pattern[1:], operands, match):
                    yield Match(inner.tensors, inner.nodes | {node: None})
    elif isinstance(pattern, list):
        for alternative in pattern:
            yield from _matches(graph, alternative, tensor, match)
    elif isinstance(pattern, str):
        if match.tensors.get(pattern, tensor) is tensor:
            yield Match(match.tensors | {pattern: tensor}, match.nodes)
    elif (value := scalar(tensor)) is not None and math.isclose(value, pattern, rel_tol=TOLERANCE):
        yield match


def _all_match(graph: Editor, patterns: Sequence[Pattern], tensors: Sequence[Tensor], match: Match) -> Iterator[Match]:
    if not patterns:
        yield match
        return
    for first in _matches(graph, patterns[0], tensors[0], match):
        yield from _all_match(graph, patterns[1:], tensors[1:], first)


def _is_kind(layer: Layer, kind: str | Activation) -> bool:
    if isinstance(kind, str):
        return (layer.variant or layer.type) == kind and layer.is_built_in
    if type(layer) is not Activation or layer.function != kind.function:
        return False
    return all(
        math.isclose(a, b, rel_tol=TOLERANCE) for a, b in zip(layer.coefficients, kind.coefficients, strict=True)
    )
