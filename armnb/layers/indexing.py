"""Layers that pick elements by position."""

from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks


@dataclass(frozen=True)
class StridedSlice(Layer):
    """x[begin:end:stride] on each leading axis, by Python's rules; None leaves a bound open."""

    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    stride: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        begin, end = (
            tuple(None if bound is None else checks.integer("a bound", bound) for bound in checks.items(bounds))
            for bounds in (self.begin, self.end)
        )
        stride = (1,) * len(begin) if self.stride is None else checks.integers("a stride", self.stride)
        if not len(begin) == len(end) == len(stride) or 0 in stride:
            raise GraphError("StridedSlice needs a begin, an end and a stride other than 0 for each axis it cuts")
        self._set(begin=begin, end=end, stride=stride)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.begin, self.end, self.stride or ()))

    def infer(self, x: TensorInfo) -> TensorInfo:
        if len(self.slices) > x.rank:
            raise GraphError(f"{x} has fewer than {len(self.slices)} axes to cut")
        shape = list(x.shape)
        for axis, cut in enumerate(self.slices):
            if isinstance(dim := shape[axis], int):
                shape[axis] = len(range(dim)[cut])
            elif cut.start or cut.stop is not None or cut.step != 1:
                shape[axis] = None
        return x.reshaped(tuple(shape))


def _require_indices(indices: TensorInfo) -> None:
    if indices.dtype.name not in ("int32", "int64") or indices.quantization:
        raise GraphError(f"indices must be plain int32 or int64, not {indices}")


@dataclass(frozen=True)
class Gather(Layer):
    """Picks along `axis`, as `numpy.take`. A negative index counts from the end; one out of range is an error."""

    axis: int = 0

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        _require_indices(indices)
        return x.reshaped(shapes.with_dim(x.shape, shapes.resolve_axis(self.axis, x.rank), *indices.shape))


@dataclass(frozen=True)
class GatherNd(Layer):
    """Picks by coordinates, which the last axis of `indices` holds. Each follows Gather's rule on its own axis."""

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        _require_indices(indices)
        depth = indices.shape[-1] if indices.rank else None
        if not isinstance(depth, int) or not 1 <= depth <= x.rank:
            raise GraphError(f"the last axis of the indices {indices} must hold from 1 to {x.rank} coordinates")
        return x.reshaped((*indices.shape[:-1], *x.shape[depth:]))
