"""Layers that rearrange elements and compute nothing."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, dtypes, shapes
from armnb.layers import checks
from armnb.layers.window import Pair

PaddingMode = Literal["Constant", "Reflect", "Symmetric"]


@dataclass(frozen=True)
class ShapeChange(Layer):
    """A layer that gives the same elements, in the same order, another shape."""


@dataclass(frozen=True)
class Reshape(ShapeChange):
    """The same elements in `shape`, of which one size may be -1: whatever fits."""

    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(shape=checks.integers("a size", [-1 if n is None else n for n in checks.items(self.shape)], -1))
        if self.shape.count(-1) > 1:
            raise GraphError(f"Reshape can work out one size, but {list(self.shape)} leaves several open")

    def infer(self, x: TensorInfo) -> TensorInfo:
        have, want = math.prod(shapes.fixed_sizes(x.shape)), math.prod(n for n in self.shape if n != -1)
        free = [dim for dim in x.shape if not isinstance(dim, int)]
        rest: shapes.Dim
        if -1 not in self.shape:
            fits, rest = have == want or bool(free and have and want % have == 0), None
        elif free:
            fits, rest = want > 0, free[0] if len(free) == 1 and have == want else None
        else:
            fits, rest = want > 0 and have % want == 0, have // max(want, 1)
        if not fits:
            raise GraphError(f"the elements of {x} do not fill the shape {list(self.shape)}")
        return x.reshaped(tuple(rest if n == -1 else n for n in self.shape))


@dataclass(frozen=True)
class Squeeze(ShapeChange):
    """Drops `axes`, which have size 1; by default, every axis of size 1."""

    axes: int | tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self._set(axes=checks.integers("an axis", self.axes))

    def infer(self, x: TensorInfo) -> TensorInfo:
        axes = {shapes.resolve_axis(axis, x.rank) for axis in checks.items(self.axes)}
        if not axes:
            axes = {axis for axis, size in enumerate(x.sizes) if size == 1}
        if any(shapes.conflict(x.shape[axis], 1) for axis in axes):
            raise GraphError(f"axes {sorted(axes)} of {x} do not all have size 1")
        return x.reshaped(tuple(dim for axis, dim in enumerate(x.shape) if axis not in axes))


@dataclass(frozen=True)
class ExpandDims(ShapeChange):
    """Inserts an axis of size 1, which is `axis` of the result."""

    axis: int

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo) -> TensorInfo:
        axis = shapes.resolve_axis(self.axis, x.rank + 1)
        return x.reshaped((*x.shape[:axis], 1, *x.shape[axis:]))


@dataclass(frozen=True)
class Transpose(Layer):
    """Axis i of the output is axis `permutation[i]` of the input."""

    permutation: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(permutation=checks.integers("an axis", self.permutation))

    def infer(self, x: TensorInfo) -> TensorInfo:
        if sorted(shapes.resolve_axis(axis, x.rank) for axis in self.permutation) != list(range(x.rank)):
            raise GraphError(f"{list(self.permutation)} does not name each axis of {x} once")
        return x.reshaped(tuple(x.shape[axis] for axis in self.permutation))


@dataclass(frozen=True)
class Concat(Layer):
    """Joins tensors along `axis`. A quantized output has the first operand's scale unless told otherwise."""

    axis: int = -1

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        checks.require_alike(first, *others)
        axis = shapes.resolve_axis(self.axis, first.rank)
        shape = shapes.with_dim(first.shape, axis, None)
        for other in others:
            if other.rank != first.rank or any(map(shapes.conflict, shape, other.shape)):
                raise GraphError(f"{first} and {other} may differ only on axis {self.axis}")
            shape = shapes.with_dim(tuple(map(shapes.common, shape, other.shape)), axis, None)
        parts = tuple(tensor.shape[axis] for tensor in (first, *others))
        total = sum(shapes.fixed_sizes(parts)) if shapes.is_fixed(parts) else None
        return first.reshaped(shapes.with_dim(shape, axis, total))


@dataclass(frozen=True)
class Splitter(Layer):
    """Cuts `axis` into `parts`: a number of equal ones, or their sizes, of which one may be -1."""

    parts: int | tuple[int, ...]
    axis: int = -1

    def __post_init__(self) -> None:
        several = checks.items(self.parts) != (self.parts,)
        parts = checks.integers("a size", self.parts, -1) if several else checks.integer("parts", self.parts, 1)
        self._set(parts=parts, axis=checks.integer("axis", self.axis))
        if isinstance(parts, tuple) and (not parts or parts.count(-1) > 1):
            raise GraphError(f"Splitter needs one size or more, of which at most one is -1, not {list(parts)}")

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        axis = shapes.resolve_axis(self.axis, x.rank)
        sizes = [-1] * self.parts if isinstance(self.parts, int) else list(self.parts)
        total, rest = x.shape[axis], None
        if isinstance(total, int):
            left = total - sum(size for size in sizes if size != -1)
            rest = left // max(1, sizes.count(-1))
            if left < 0 or rest * sizes.count(-1) != left:
                raise GraphError(f"axis {self.axis} of {x} does not split into {self.parts}")
        return tuple(x.reshaped(shapes.with_dim(x.shape, axis, rest if size == -1 else size)) for size in sizes)


@dataclass(frozen=True)
class Pad(Layer):
    """Adds (before, after) elements on each axis: `value`, or a mirror image.

    `value` is a real value, also for a quantized tensor. "Symmetric" repeats the edge and "Reflect" does not.
    """

    widths: tuple[Pair, ...]
    value: float = 0
    mode: PaddingMode = "Constant"

    def __post_init__(self) -> None:
        checks.number("value", self.value)
        self._set(widths=self.pairs, mode=checks.choice("mode", self.mode, PaddingMode))

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        return tuple(checks.pair("a padding width", pair, 0) for pair in checks.items(self.widths))

    def infer(self, x: TensorInfo) -> TensorInfo:
        if len(self.pairs) != x.rank:
            raise GraphError(f"{x} needs {x.rank} (before, after) pairs, not {len(self.pairs)}")
        if not x.quantization and not dtypes.is_float(x.dtype):
            low, high = (0, 1) if x.dtype.kind == "b" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
            if not low <= self.value <= high or self.value % 1:
                raise GraphError(f"{x.dtype} cannot hold the padding value {self.value}")
        shape: list[shapes.Dim] = []
        for dim, pair in zip(x.shape, self.pairs, strict=True):
            if not isinstance(dim, int):
                shape.append(None if any(pair) else dim)
            elif self.mode != "Constant" and any(pair) and max(pair) > dim - (self.mode == "Reflect"):
                raise GraphError(f"an axis of size {dim} is too short to mirror {max(pair)} elements")
            else:
                shape.append(dim + sum(pair))
        return x.reshaped(tuple(shape))
