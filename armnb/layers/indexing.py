"""This module has layers that read or write elements at positions given as data.

A negative index counts from the end of its axis, and one out of range is an error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks

ScatterFunction = Literal["Update", "Add", "Sub", "Max", "Min", "Mul", "Mean"]


def _require_batch(x: TensorInfo, indices: TensorInfo, count: int) -> None:
    checks.require_indices(indices)
    if count > min(x.rank - 1, indices.rank) > -1 or any(map(shapes.conflict, x.shape[:count], indices.shape)):
        raise GraphError(f"{x} and the indices {indices} do not share {count} batch axes")


@dataclass(frozen=True)
class Gather(Layer):
    """This layer picks slices along `axis` by their indices, like `numpy.take`.

    A negative index counts from the end; one out of range is an error.

    Along the first `batch_dims` axes, each slice has indices of its own.
    """

    takes_complex = True

    axis: int = 0
    batch_dims: int = 0

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis), batch_dims=checks.integer("batch_dims", self.batch_dims, 0))

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        _require_batch(x, indices, self.batch_dims)
        if (axis := shapes.resolve_axis(self.axis, x.rank)) < self.batch_dims:
            raise GraphError(f"axis {self.axis} is one of the {self.batch_dims} batch axes")
        return x.reshaped(shapes.with_dim(x.shape, axis, *indices.shape[self.batch_dims :]))


@dataclass(frozen=True)
class GatherNd(Layer):
    """This layer picks elements or slices by their coordinates, which are in the last axis of `indices`.

    A negative coordinate counts from the end of its axis, and a coordinate out of range is an error.

    The coordinates start after the first `batch_dims` axes, along which each slice has indices of its own.
    """

    batch_dims: int = 0

    def __post_init__(self) -> None:
        self._set(batch_dims=checks.integer("batch_dims", self.batch_dims, 0))

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        _require_batch(x, indices, self.batch_dims)
        depth, most = indices.shape[-1] if indices.rank > self.batch_dims else None, x.rank - self.batch_dims
        if not isinstance(depth, int) or not 1 <= depth <= most:
            raise GraphError(f"the last axis of the indices {indices} must hold from 1 to {most} coordinates")
        return x.reshaped((*indices.shape[:-1], *x.shape[self.batch_dims + depth :]))


@dataclass(frozen=True)
class GatherElements(Layer):
    """This layer picks an element for each index.

    Each element is read at the same position as its index, except on `axis`, where the index's value gives the
    position. This is like `numpy.take_along_axis`.
    """

    axis: int = 0

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        checks.require_indices(indices)
        axis = shapes.resolve_axis(self.axis, x.rank)
        others = zip(shapes.with_dim(x.shape, axis), shapes.with_dim(indices.shape, axis), strict=False)
        if indices.rank != x.rank or any(shapes.is_known(a) and shapes.is_known(b) and b > a for a, b in others):
            raise GraphError(f"the indices {indices} must have the rank of {x}, and be larger only on axis {axis}")
        return x.reshaped(indices.shape)


@dataclass(frozen=True)
class ScatterLayer(Layer):
    """This is the base class for a layer that applies updates to a copy of its operand.

    With the function "Mean", the operand's original value is averaged together with the updates.
    """

    function: ScatterFunction = "Update"

    def __post_init__(self) -> None:
        self._set(function=checks.choice("the function", self.function, ScatterFunction))

    @property
    def variant(self) -> str:
        return self.function

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 0 if self.function == "Update" else inputs[2].size

    def _gather(self) -> GatherNd | GatherElements:
        """Return the gather layer that reads the same positions that this layer writes."""
        raise NotImplementedError

    def infer(self, x: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> TensorInfo:
        checks.require_alike(x, updates)
        if self.function in ("Sub", "Mean"):
            checks.require_number(x)
        checks.require_shape("the updates", updates, self._gather().infer(x, indices).shape)
        return x


@dataclass(frozen=True)
class ScatterNd(ScatterLayer):
    """This layer gives a copy of x with `updates` applied, in order, at the places that GatherNd would read."""

    def _gather(self) -> GatherNd:
        return GatherNd()


@dataclass(frozen=True)
class ScatterElements(ScatterLayer):
    """This layer gives a copy of x with `updates` applied, in order, at the places that GatherElements would read."""

    axis: int = 0

    def _gather(self) -> GatherElements:
        return GatherElements(self.axis)
