"""This module has the evaluator, which works out what is known of a network's values before it runs.

Importers, sizing and the passes all use it.

Exporters compute the shape of a Reshape from the shapes of other tensors. The evaluator follows such small tensors
entry by entry. An entry is a number, a symbolic size, the name of a free dimension, or None if it is unknown.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from armnb import layers
from armnb.backends import CpuRef, reference
from armnb.graph import Array, Constant, Input, Node, Output, Tensor, shapes
from armnb.graph.limits import require_count
from armnb.graph.sizes import Size, at_least, choose, maximum, minimum
from armnb.graph.substitution import sizes_in
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import MeasuringLayer, Sizes

LARGEST_FOLLOWED = 64
MOVING = (
    ShapeChange | ShuffleLayer | SlicingLayer | layers.Concat | layers.Stack | layers.Splitter | layers.BroadcastTo
    | layers.Tile
)  # fmt: skip


def _equal(a: Any, b: Any) -> Any:
    return at_least(a, b) * at_least(b, a)


def _of_naturals(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Wrap a division or a remainder, so that it gives None if an operand is negative or the divisor is 0.

    These layers round towards zero and Python rounds down. The two agree if neither operand is negative.
    """
    return lambda a, b: function(a, b) if a >= 0 and b >= 1 else None


ON_SIZES: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _of_naturals(operator.floordiv),
    "TruncMod": _of_naturals(operator.mod),
    "FloorDiv": lambda a, b: a // b if b else None,
    "FloorMod": lambda a, b: a % b if b else None,
    "Maximum": maximum,
    "Minimum": minimum,
    "Neg": operator.neg,
    "Abs": lambda a: maximum(a, -a),
    "Equal": _equal,
    "NotEqual": lambda a, b: 1 - _equal(a, b),
    "GreaterOrEqual": at_least,
    "LessOrEqual": lambda a, b: at_least(b, a),
    "Greater": lambda a, b: 1 - at_least(b, a),
    "Less": lambda a, b: 1 - at_least(a, b),
    "LogicalNot": lambda a: 1 - a,
    "LogicalAnd": operator.mul,
    "LogicalOr": maximum,
    "Select": choose,
}
"""The function that each elementwise layer computes on symbolic sizes. A bool is 1 or 0."""
REDUCING_SIZES = {"Sum": operator.add, "Prod": operator.mul, "Max": maximum, "Min": minimum}


def can_compute(node: Node) -> bool:
    """Return whether CpuRef can compute the layer in advance, given its operands' values."""
    layer = node.layer
    if isinstance(layer, Input | Constant | Output | layers.Deferred) or layer.runs_every_time:
        return False
    is_sized = all(shapes.is_fixed(tensor.shape) for tensor in node.outputs) and next(sizes_in(layer), None) is None
    return is_sized and CpuRef().declines(node) is None


class Values:
    """This class holds the entries of the small tensors that follow from constants and shapes."""

    def __init__(self) -> None:
        self._static: set[Tensor] = set()
        self._entries: dict[Tensor, Array] = {}

    def is_static(self, tensor: Tensor) -> bool:
        """Return whether the tensor can be computed from constants and shapes alone, without any input's values."""
        return tensor.value is not None or tensor in self._static

    def entries(self, tensor: Tensor) -> Array:
        """Return the entries of a tensor whose shape is fixed, as an array of Python objects."""
        require_count(tensor.size, "values in one parameter")
        if tensor.value is not None:
            return tensor.value.astype(object)
        return self._entries[tensor] if tensor in self._entries else np.full(tensor.sizes, None)

    def value(self, tensor: Tensor) -> Array | None:
        """Return the tensor's values if all are plain numbers, and else None."""
        if tensor.value is not None or tensor not in self._entries:
            return tensor.value
        return self._entries[tensor].astype(tensor.dtype) if _is_number(self._entries[tensor]).all() else None

    def symbolic_value(self, tensor: Tensor) -> Array | None:
        """Return the tensor's values if each is a number or a symbolic size, and else None."""
        if (value := self.value(tensor)) is not None or tensor not in self._entries:
            return value
        entries = self._entries[tensor]
        return entries if all(map(shapes.is_known, entries.flat)) else None

    def note(self, node: Node) -> None:
        """Follow the values through a layer. Call this for each layer in running order."""
        layer = node.layer
        if isinstance(layer, MeasuringLayer):
            (x,) = node.inputs
            self._static.add(node.output)
            self._entries[node.output] = np.array(x.shape if isinstance(layer, layers.Shape) else x.rank, object)
        elif isinstance(layer, Input | Constant | Output | layers.StandIn) or layer.runs_every_time:
            return
        elif all(map(self.is_static, node.inputs)):
            self._static.update(node.outputs)
            if all(map(_is_small, (*node.inputs, *node.outputs))) and not isinstance(layer, layers.Deferred):
                self._entries.update(zip(node.outputs, self._follow(node), strict=False))

    def _follow(self, node: Node) -> list[Array]:
        layer, values = node.layer, [self.value(tensor) for tensor in node.inputs]
        if isinstance(layer, Sizes):
            return [np.array(layer.values, object).reshape(layer.shape)]
        if isinstance(layer, layers.Range) and layer.is_symbolic:
            return [np.array([layer.start + i * layer.step for i in range(node.output.size)], object)]
        if not can_compute(node):
            return []
        if len(numbers := [value for value in values if value is not None]) == len(values):
            return [result.astype(object) for result in reference.evaluate(node, numbers)]
        operands = [self.entries(tensor) for tensor in node.inputs]
        if not layer.is_built_in:
            return []
        if isinstance(layer, layers.Gather):
            return [] if values[1] is None else _moved(node, operands[:1], values[1])
        if isinstance(layer, MOVING):
            return _moved(node, operands)
        if isinstance(layer, ElementwiseLayer):
            return [_elementwise(node, operands)]
        if isinstance(layer, layers.Reduce) and layer.operation in REDUCING_SIZES and node.output.size == 1:
            entries = list(operands[0].flat)
            if all(map(shapes.is_known, entries)):
                total = reduce(REDUCING_SIZES[layer.operation], entries)
                return [np.full(node.output.sizes, _if_it_fits(total, node.output), object)]
        return []


def _is_small(tensor: Tensor) -> bool:
    return shapes.is_fixed(tensor.shape) and tensor.size <= LARGEST_FOLLOWED and not tensor.quantization


def _is_number(entries: Array) -> Array:
    answers = [entry is not None and not isinstance(entry, str | Size) for entry in entries.flat]
    return np.array(answers, bool).reshape(entries.shape)


def _moved(node: Node, operands: list[Array], *others: Array) -> list[Array]:
    """Evaluate a layer that only moves elements: run it on the entries' positions, and look up the entries there."""
    pool = np.concatenate([entries.ravel() for entries in operands])
    ends = np.cumsum([entries.size for entries in operands])
    positions = [np.arange(end - e.size, end).reshape(e.shape) for e, end in zip(operands, ends, strict=True)]
    inputs, outputs = (tuple(replace(t, dtype=np.dtype("int64")) for t in side) for side in (node.inputs, node.outputs))
    results = reference.evaluate(replace(node, inputs=inputs, outputs=outputs), [*positions, *others])
    return [pool[result.ravel()].reshape(result.shape) for result in results]


def _elementwise(node: Node, operands: list[Array]) -> Array:
    """Evaluate an elementwise layer.

    CpuRef computes the entries whose operands are all numbers, with a 1 in the place of the others.
    """
    is_number = [_is_number(entries) for entries in operands]
    filled = [np.where(n, e, 1).astype(t.dtype) for n, e, t in zip(is_number, operands, node.inputs, strict=True)]
    results = reference.evaluate(node, filled)[0].astype(object)
    is_done, spread = np.all(np.broadcast_arrays(*is_number), axis=0), np.broadcast_arrays(*operands)
    for index in np.ndindex(results.shape):
        if not is_done[index]:
            results[index] = _symbolic_entry(node, [entries[index] for entries in spread])
    return results


def _symbolic_entry(node: Node, entries: list[Any]) -> Any:
    layer = node.layer
    if any(tensor.dtype not in ("int32", "int64", "bool") for tensor in (*node.inputs, node.output)):
        return None
    if isinstance(layer, layers.Cast) and node.output.dtype != bool:
        return _if_it_fits(entries[0], node.output)
    if isinstance(layer, layers.Select) and isinstance(entries[0], int):
        return entries[1] if entries[0] else entries[2]
    function = ON_SIZES.get(layer.variant or layer.type)
    if function is None or not all(map(shapes.is_known, entries)):
        return None
    return _if_it_fits(function(*entries), node.output)


def _if_it_fits(entry: Any, tensor: Tensor) -> Any:
    """Return the entry if it fits the tensor's integer type, and else None.

    A symbolic size does not wrap around as the tensor's integers would, so a guard keeps it in their range.
    """
    if not shapes.is_known(entry) or tensor.dtype == bool:
        return entry
    limits = np.iinfo(tensor.dtype)
    return entry if limits.min <= entry <= limits.max else None
