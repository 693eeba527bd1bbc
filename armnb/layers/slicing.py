"""This module has layers that cut or reverse axes."""

from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks

WHOLE = slice(None, None, 1)


@dataclass(frozen=True)
class SlicingLayer(Layer):
    takes_complex = True

    def slices(self, rank: int) -> tuple[slice, ...]:
        """Return the numpy index that does the layer's work: a slice for each axis."""
        raise NotImplementedError

    def infer(self, x: TensorInfo) -> TensorInfo:
        def length(dim: shapes.Dim, cut: slice) -> shapes.Dim:
            if shapes.is_known(dim):
                return shapes.slice_range(dim, cut)[1]
            return dim if cut in (WHOLE, slice(0, None, 1), slice(None, None, -1)) else None

        return x.reshaped(tuple(map(length, x.shape, self.slices(x.rank))))


@dataclass(frozen=True)
class StridedSlice(SlicingLayer):
    """This layer gives x[begin:end:stride] on each of `axes`, by Python's slicing rules.

    By default, `axes` are the leading axes. A bound of None is open.
    """

    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    stride: tuple[int, ...] | None = None
    axes: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        begin, end = (
            tuple(None if bound is None else checks.integer("a bound", bound) for bound in checks.items(bounds))
            for bounds in (self.begin, self.end)
        )
        stride = (1,) * len(begin) if self.stride is None else checks.integers("a stride", self.stride)
        axes = None if self.axes is None else checks.integers("an axis", self.axes)
        if not len(begin) == len(end) == len(stride) == len(begin if axes is None else axes) or 0 in stride:
            raise GraphError("StridedSlice needs a begin, an end and a stride other than 0 for each axis it cuts")
        self._set(begin=begin, end=end, stride=stride, axes=axes)

    def slices(self, rank: int) -> tuple[slice, ...]:
        if len(self.begin) > rank:
            raise GraphError(f"its operand has fewer than {len(self.begin)} axes to cut")
        axes = range(len(self.begin)) if self.axes is None else checks.distinct_axes(self.axes, rank)
        cuts = dict(zip(axes, map(slice, self.begin, self.end, self.stride or ()), strict=True))
        return tuple(cuts.get(axis, WHOLE) for axis in range(rank))


@dataclass(frozen=True)
class Slice(SlicingLayer):
    """This layer takes `size[i]` elements from `begin[i]` on each axis i; a size of -1 takes the rest.

    The block must lie inside the tensor.
    """

    begin: tuple[int, ...]
    size: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(begin=checks.integers("a begin", self.begin, 0), size=checks.integers("a size", self.size, -1))

    def slices(self, rank: int) -> tuple[slice, ...]:
        if not len(self.begin) == len(self.size) == rank:
            raise GraphError(f"Slice needs a begin and a size for each of its operand's {rank} axes")
        blocks = zip(self.begin, self.size, strict=True)
        return tuple(slice(first, None if size == -1 else first + size, 1) for first, size in blocks)

    def infer(self, x: TensorInfo) -> TensorInfo:
        rests = super().infer(x).shape
        for dim, first, size in zip(x.shape, self.begin, self.size, strict=True):
            if shapes.is_known(dim) and first + (0 if size == -1 else size) > dim:
                raise GraphError(f"the block of {list(self.size)} from {list(self.begin)} does not lie inside {x}")
        return x.reshaped(tuple(rest if size == -1 else size for rest, size in zip(rests, self.size, strict=True)))


@dataclass(frozen=True)
class ReverseV2(SlicingLayer):
    """This layer reverses the order of the elements along `axes`."""

    axes: int | tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(axes=checks.integers("an axis", self.axes))

    def slices(self, rank: int) -> tuple[slice, ...]:
        axes = checks.distinct_axes(self.axes, rank)
        return tuple(slice(None, None, -1) if axis in axes else WHOLE for axis in range(rank))
