"""This module defines Quantization, which maps stored integers to the real values that they stand for."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armnb.errors import GraphError
from armnb.graph import dtypes, shapes


@dataclass(frozen=True, init=False)
class Quantization:
    """A Quantization says what stored integers mean: real = scale * (stored - zero_point).

    With an `axis`, there is a scale and a zero point for each index along it ("per channel").
    """

    scale: float | tuple[float, ...]
    zero_point: int | tuple[int, ...]
    axis: int | None

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None) -> None:
        scales, zero_points = np.asarray(scale).ravel(), np.asarray(zero_point).ravel()
        if scales.dtype.kind not in "fiu" or zero_points.dtype.kind not in "iu":
            raise GraphError(f"a scale must be a number and a zero point an integer, not {scale!r} and {zero_point!r}")
        scales = scales.copy() if scales.dtype == np.float32 else _narrowed(scales)
        least, most = _extremes(scales) if scales.size else (0, 0)
        if not 0 < least <= most < math.inf:
            raise GraphError(f"a quantization scale must be positive and finite, not {scales}")
        if zero_points.size not in (1, scales.size):
            raise GraphError(f"{scales.size} scales cannot have {zero_points.size} zero points")
        if scales.size == 1:
            self.__dict__.update(scale=float(scales[0]), zero_point=int(zero_points[0]), axis=None)
        elif isinstance(axis, int | np.integer) and axis >= 0:
            zero_points = zero_points.repeat(scales.size // zero_points.size)
            points = tuple(zero_points.tolist()) if np.count_nonzero(zero_points) else (0,) * scales.size
            self.__dict__.update(scale=tuple(scales.tolist()), zero_point=points, axis=int(axis))
            if np.can_cast(zero_points.dtype, np.int64):
                self.__dict__.update(_arrays=(scales, zero_points.astype(np.int64, copy=False)))
        else:
            raise GraphError(f"{scales.size} scales need axis=, the dimension (from 0) that they run along")

    def __str__(self) -> str:
        if self.axis is None:
            return f"scale {self.scale:.6g}, zero point {self.zero_point}"
        return f"{np.size(self.scale)} scales on axis {self.axis}"

    def scales(self, rank: int = 0) -> NDArray[np.float32]:
        """Return the scales, flat or shaped to broadcast against a tensor of this rank."""
        if self.axis is None:
            return np.array(self.scale, np.float32)
        return self._arrays[0].reshape(-1, *[1] * (rank - 1 - self.axis)).copy()

    def zero_points(self, rank: int = 0) -> NDArray[np.int64]:
        """Return the zero points, shaped like `scales`."""
        if self.axis is None:
            return np.array(self.zero_point, np.int64)
        return self._arrays[1].reshape(-1, *[1] * (rank - 1 - self.axis)).copy()

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return the scales and zero points as arrays. They are cached because converting long tuples is slow."""
        return np.array(self.scale, np.float32), np.array(self.zero_point, np.int64)

    def _zero_point_range(self) -> tuple[int, int]:
        if isinstance(self.zero_point, int):
            return self.zero_point, self.zero_point
        return _extremes(self._arrays[1]) if np.count_nonzero(self._arrays[1]) else (0, 0)

    def check(self, shape: shapes.Shape, dtype: dtypes.DType) -> None:
        """Raise a GraphError unless a tensor of this shape and type can have this quantization."""
        if dtype.kind not in "iu":
            raise GraphError(f"a {dtype} tensor cannot be quantized; use one of {', '.join(dtypes.QUANTIZABLE)}")
        (low, high), (least, most) = dtypes.integer_range(dtype), self._zero_point_range()
        if least < low or most > high:
            raise GraphError(f"a zero point of {dtype} lies in [{low}, {high}], not at {self.zero_points()}")
        if self.axis is not None and shape[self.axis : self.axis + 1] != self._arrays[0].shape:
            raise GraphError(f"{self} do not fit shape {shapes.show(shape)}")


def _narrowed(scales: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return scales.astype(np.float32)


def _extremes(values: NDArray[Any]) -> tuple[Any, Any]:
    """Return the smallest and the largest value. Most tensors have a single scale, for which numpy's way is slow."""
    return (values.item(), values.item()) if values.size == 1 else (values.min(), values.max())


QuantizationLike = Quantization | tuple[Any, ...] | None


def as_quantization(spec: QuantizationLike) -> Quantization | None:
    if spec is None or isinstance(spec, Quantization):
        return spec
    if isinstance(spec, tuple | list) and 1 <= len(spec) <= 3:
        return Quantization(*spec)
    raise GraphError(f"quantization must be a Quantization or a (scale, zero_point) pair, not {spec!r}")
