"""This module restates a layer for operands whose axes are in another order."""

import operator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from armnb import layers
from armnb.graph import Layer, Node
from armnb.graph.sizes import LARGEST, Size
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.reduction import SoftmaxLayer
from armnb.layers.shuffling import inverse
from armnb.layers.slicing import SlicingLayer

Permutation = tuple[int, ...]

ALONG_ONE_AXIS = (
    layers.Concat | layers.Splitter | layers.BatchNormalization | layers.L2Normalization | layers.ChannelShuffle
    | layers.CumSum | SoftmaxLayer
)  # fmt: skip


def image_operands(node: Node) -> int:
    """Return how many of the layer's operands, from the first, share its output's layout."""
    return len(node.inputs) if isinstance(node.layer, ElementwiseLayer | layers.Concat) else 1


def restated(node: Node, order: Permutation) -> Layer | None:
    """Return a layer that does the same work when each axis i has become axis `order[i]`, or None if there is no such
    layer.
    """
    layer: Any = node.layer
    rank, place = len(order), inverse(order)
    per_channel = any(t.quantization and t.quantization.axis is not None for t in (*node.inputs, *node.outputs))
    if not layer.is_built_in or not node.inputs or node.output.rank != rank or per_channel:
        return None
    if isinstance(layer, ElementwiseLayer):
        return layer
    if node.inputs[0].rank != rank:
        return None
    match layer:
        case _ if isinstance(layer, ALONG_ONE_AXIS):
            return replace(layer, axis=order[layer.axis])
        case layers.Reduce():
            return replace(layer, axes=tuple(order[axis] for axis in layer.resolve_axes(rank)))
        case layers.Interpolate():
            return replace(layer, axes=tuple(order[axis] for axis in layer.axes))
        case layers.Pad():
            return replace(layer, widths=tuple(layer.pairs[axis] for axis in place))
        case layers.Tile():
            return layers.Tile(tuple(layer.multiples[axis] for axis in place))
        case SlicingLayer():
            cuts = [layer.slices(rank)[axis] for axis in place]
            return layers.StridedSlice(*(tuple(getattr(cut, end) for cut in cuts) for end in ("start", "stop", "step")))
    return None


def then(first: Permutation, second: Permutation) -> Permutation:
    """Return the one permutation that does the work of two in a row."""
    return tuple(first[axis] for axis in second)


def common_factors(
    old: tuple[int, ...], new: tuple[int, ...]
) -> tuple[list[int], list[list[int]], list[list[int]]] | None:
    """Split two shapes into one list of factors, so that each axis is a product of consecutive factors.

    Return the factors and, for each shape, the positions of the factors that make up each axis. For (6, 4) and (2, 12),
    the factors are [2, 3, 4]. Return None if there is no such list.
    """

    def cuts(shape: tuple[int, ...]) -> list[int]:
        return list(accumulate(shape, operator.mul, initial=1))

    def magnitude(mark: Any) -> int:
        return mark.at(dict.fromkeys(mark.symbols(), LARGEST)) if isinstance(mark, Size) else mark

    marks = sorted({*cuts(old), *cuts(new)}, key=magnitude)
    if marks[0] == 0 or any(after % before != 0 for before, after in pairwise(marks)):
        return None
    old_runs, new_runs = (
        [list(range(marks.index(start), marks.index(end))) for start, end in pairwise(cuts(shape))]
        for shape in (old, new)
    )
    return [after // before for before, after in pairwise(marks)], old_runs, new_runs
