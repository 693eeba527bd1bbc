"""This module has layers that change a tensor's shape, and keep its elements in the same order."""

import math
from collections import Counter
from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks


@dataclass(frozen=True)
class ShapeChange(Layer):
    """This is the base of the layers that change only the shape, so that their output can share their
    input's memory.
    """

    takes_complex = True


@dataclass(frozen=True)
class Reshape(ShapeChange):
    """This layer gives the same elements in a new `shape`. One size may be -1, and is then worked out from the rest.

    With `copy_zeros`, a 0 stands for the input's size on that axis.
    """

    shape: tuple[int, ...]
    copy_zeros: bool = False

    def __post_init__(self) -> None:
        self._set(shape=checks.integers("a size", [-1 if n is None else n for n in checks.items(self.shape)], -1))
        if self.shape.count(-1) > 1:
            raise GraphError(f"Reshape can work out only one size, but {list(self.shape)} has several -1s")

    def infer(self, x: TensorInfo) -> TensorInfo:
        copied = [axis for axis, size in enumerate(x.shape[: len(self.shape)]) if self._copies(axis, size)]
        old = tuple(dim for axis, dim in enumerate(x.shape) if axis not in copied)
        others = tuple(size for axis, size in enumerate(self.shape) if axis not in copied and size != -1)
        have, want = math.prod(shapes.known_sizes(old)), math.prod(others)
        if -1 in self.shape:
            fits = bool(want) and not (shapes.all_known(old) and shapes.conflict(have % want, 0))
        elif shapes.all_known(old):
            fits = not shapes.conflict(have, want)
        else:
            fits = have == want or bool(have and want % have == 0)
        if not fits and not (any(x.shape[axis] == 0 for axis in copied) and -1 not in self.shape):
            raise GraphError(f"the elements of {x} do not fill the shape {list(self.shape)}")
        rest = remaining_size(old, others)
        return x.reshaped(
            tuple(x.shape[i] if i in copied else rest if n == -1 else n for i, n in enumerate(self.shape))
        )

    def _copies(self, axis: int, size: shapes.Dim) -> bool:
        """Return whether the output copies the input's `size` on this axis, because `shape` has a 0 there."""
        wanted = self.shape[axis]
        # If the two sizes are equal, copying makes no difference, so no guard is needed.
        return self.copy_zeros and (wanted == 0 or (wanted != size and not wanted))


@dataclass(frozen=True)
class Squeeze(ShapeChange):
    """This layer removes `axes`, which must have size 1.

    By default it removes every axis of size 1, including a free dimension whose size turns out to be 1.
    """

    axes: int | tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self._set(axes=checks.integers("an axis", self.axes))

    def infer(self, x: TensorInfo) -> TensorInfo:
        axes = {shapes.resolve_axis(axis, x.rank) for axis in checks.items(self.axes)}
        if not axes:
            axes = {axis for axis, size in enumerate(x.shape) if shapes.is_known(size) and not size - 1}
        if any(shapes.conflict(x.shape[axis], 1) for axis in axes):
            raise GraphError(f"axes {sorted(axes)} of {x} do not all have size 1")
        return x.reshaped(tuple(dim for axis, dim in enumerate(x.shape) if axis not in axes))


@dataclass(frozen=True)
class ExpandDims(ShapeChange):
    """This layer inserts an axis of size 1, at position `axis` of the result."""

    axis: int

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo) -> TensorInfo:
        axis = shapes.resolve_axis(self.axis, x.rank + 1)
        return x.reshaped((*x.shape[:axis], 1, *x.shape[axis:]))


@dataclass(frozen=True)
class Flatten(ShapeChange):
    """This layer reshapes to a matrix. The axes before `axis` become its rows, and the other axes its columns."""

    axis: int = 1

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo) -> TensorInfo:
        axis = x.rank if self.axis == x.rank else shapes.resolve_axis(self.axis, x.rank)
        parts = x.shape[:axis], x.shape[axis:]
        return x.reshaped(tuple(part[0] if len(part) == 1 else shapes.element_count(part) for part in parts))


def remaining_size(old: shapes.Shape, others: shapes.Shape) -> shapes.Dim:
    """Return the missing size in a reshape from `old` to a shape whose other sizes are `others`.

    The result is None if free dimensions make the size unknown.
    """
    have, want = math.prod(shapes.known_sizes(old)), math.prod(shapes.known_sizes(others))
    free, taken = (Counter(dim for dim in shape if not shapes.is_known(dim)) for shape in (old, others))
    if None in taken or taken - free or not want:
        return None
    left = list((free - taken).elements())
    return have // want if not left else left[0] if len(left) == 1 and have == want else None
