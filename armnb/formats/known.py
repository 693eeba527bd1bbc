"""What an importer knows of the values that follow from constants and shapes.

Exporters compute the shape of a Reshape from the shapes of other tensors. Where dimensions are free, that gives a
vector that is known only in part, such as ("batch", None, 12, 32): enough to infer ranks and channels.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from armnb import layers
from armnb.backends import reference
from armnb.graph import Array, Input, Node, Tensor, shapes
from armnb.graph.limits import require_count
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import MeasuringLayer

LARGEST_FOLLOWED = 64
MOVING = ShapeChange | ShuffleLayer | SlicingLayer | layers.Concat | layers.Stack | layers.Splitter | layers.Gather


class Known:
    def __init__(self) -> None:
        self._static: set[Tensor] = set()
        self._entries: dict[Tensor, Array] = {}

    def is_static(self, tensor: Tensor) -> bool:
        """Whether its values are settled once the input shapes are."""
        return tensor.value is not None or tensor in self._static

    def entries(self, tensor: Tensor) -> Array:
        """Its elements as Python objects: numbers, the names of free dimensions, and None."""
        require_count(tensor.size, "values in one parameter")
        if tensor.value is not None:
            return tensor.value.astype(object)
        return self._entries[tensor] if tensor in self._entries else np.full(tensor.sizes, None)

    def value(self, tensor: Tensor) -> Array | None:
        if tensor.value is not None or tensor not in self._entries:
            return tensor.value
        return self._entries[tensor].astype(tensor.dtype) if _is_number(self._entries[tensor]).all() else None

    def note(self, node: Node) -> None:
        """Follow the values through a layer that was just added."""
        layer = node.layer
        if isinstance(layer, MeasuringLayer):
            (x,) = node.inputs
            self._static.add(node.output)
            self._entries[node.output] = np.array(x.shape if isinstance(layer, layers.Shape) else x.rank, object)
        elif not isinstance(layer, Input | layers.StandIn) and all(map(self.is_static, node.inputs)):
            self._static.update(node.outputs)
            if all(map(_is_small, (*node.inputs, *node.outputs))) and not isinstance(
                layer, layers.Constant | layers.Deferred
            ):
                self._entries.update(zip(node.outputs, self._follow(node), strict=False))

    def _follow(self, node: Node) -> list[Array]:
        values = [self.value(tensor) for tensor in node.inputs]
        if all(value is not None for value in values):
            return [result.astype(object) for result in reference.evaluate(node, values)]  # type: ignore[arg-type]
        operands = [self.entries(tensor) for tensor in node.inputs]
        if (
            isinstance(node.layer, layers.Cast)
            and node.output.dtype in ("int32", "int64")
            and node.inputs[0].dtype.kind == "i"
        ):
            return operands
        if isinstance(node.layer, layers.Gather):
            return [] if values[1] is None else _moved(node, operands[:1], values[1])
        if isinstance(node.layer, MOVING):
            return _moved(node, operands)
        if isinstance(node.layer, ElementwiseLayer):
            numbers = [_is_number(entries) for entries in operands]
            filled = [
                np.where(is_number, e, 1).astype(t.dtype)
                for is_number, e, t in zip(numbers, operands, node.inputs, strict=True)
            ]
            (result,) = reference.evaluate(node, filled)
            unknown: Any = None
            return [np.where(np.all(np.broadcast_arrays(*numbers), axis=0), result.astype(object), unknown)]
        return []


def _is_small(tensor: Tensor) -> bool:
    return shapes.is_fixed(tensor.shape) and tensor.size <= LARGEST_FOLLOWED and not tensor.quantization


def _is_number(entries: Array) -> Array:
    return np.array([entry is not None and not isinstance(entry, str) for entry in entries.flat], bool).reshape(
        entries.shape
    )


def _moved(node: Node, operands: list[Array], *others: Array) -> list[Array]:
    """Run the layer on the entries' positions, and look those up."""
    pool = np.concatenate([entries.ravel() for entries in operands])
    ends = np.cumsum([entries.size for entries in operands])
    positions = [np.arange(end - e.size, end).reshape(e.shape) for e, end in zip(operands, ends, strict=True)]
    inputs, outputs = (tuple(replace(t, dtype=np.dtype("int64")) for t in side) for side in (node.inputs, node.outputs))
    results = reference.evaluate(replace(node, inputs=inputs, outputs=outputs), [*positions, *others])
    return [pool[result.ravel()].reshape(result.shape) for result in results]
