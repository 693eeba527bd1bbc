"""This module defines tensors, which are the values that layers read and write."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armnb.errors import InputError
from armnb.graph import shapes
from armnb.graph.dtypes import DType
from armnb.graph.quantization import Quantization

Array = NDArray[Any]


def frozen(array: Array) -> Array:
    """Return the array as contiguous, aligned and read-only.

    Kernels can read such an array in place. It is read-only because plans rely on its values.
    """
    if not (type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned):
        array = np.require(array, requirements=["C", "A"])
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class TensorInfo:
    """A TensorInfo holds a tensor's shape, element type and quantization."""

    shape: shapes.Shape
    dtype: DType
    quantization: Quantization | None = None

    def __str__(self) -> str:
        return f"{self.dtype} {shapes.show(self.shape)}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled tensor with numpy's own dtype object.

        Unpickling makes a new dtype object, and a run compares dtypes by identity.
        """
        self.__dict__.update(state, dtype=np.dtype(state["dtype"].type))

    @property
    def rank(self) -> int:
        """Return the number of axes."""
        return len(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Return the shape, which must have no free dimension."""
        return shapes.sizes(self.shape)

    @property
    def size(self) -> int:
        """Return the number of elements."""
        return math.prod(shapes.sizes(self.shape))

    @property
    def nbytes(self) -> int:
        """Return the number of bytes that the elements take."""
        return self.size * self.dtype.itemsize

    def reshaped(self, shape: shapes.Shape) -> "TensorInfo":
        """Return a TensorInfo with this element type and quantization, and another shape."""
        return TensorInfo(shape, self.dtype, self.quantization)

    def same_encoding(self, other: "TensorInfo") -> bool:
        """Return whether both tensors have the same element type and quantization."""
        return self.dtype == other.dtype and self.quantization == other.quantization

    def quantize(self, values: ArrayLike) -> Array:
        """Convert real values to this tensor's stored form.

        For a quantized tensor, halves round to even, values out of range saturate, and NaN is stored as a real 0.
        """
        if self.quantization is None:
            return np.asarray(values).astype(self.dtype)
        with np.errstate(over="ignore"):
            return self.round_steps(np.asarray(values, np.float32) / self.quantization.scales(self.rank))

    def round_steps(self, steps: Array) -> Array:
        """Return the stored form of real values that are already divided by the scale."""
        limits = np.iinfo(self.dtype)
        stored = np.rint(np.where(np.isnan(steps), 0, steps)) + self._zero_points()
        return np.asarray(np.clip(stored, limits.min, limits.max).astype(self.dtype))

    def steps(self, stored: ArrayLike) -> Array:
        """Return the stored integers minus the zero point, so that 0 stands for the real value 0."""
        integers = np.asarray(stored)
        if integers.dtype.kind not in "iu":
            raise InputError(f"expected the stored integers of a quantized {self}, not {integers.dtype} values")
        return np.asarray(integers.astype(np.int64) - self._zero_points())

    def dequantize(self, stored: ArrayLike) -> Array:
        """Return the float32 values that stored elements stand for."""
        if self.quantization is None:
            return np.asarray(stored).astype(np.float32)
        return np.asarray(self.steps(stored).astype(np.float32) * self.quantization.scales(self.rank))

    def _zero_points(self) -> Array:
        return self.quantization.zero_points(self.rank) if self.quantization else np.zeros((), np.int64)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tensor(TensorInfo):
    """A Tensor is one output of one layer in a Network. `value` is set if that layer is a constant."""

    name: str
    value: Array | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state if state["value"] is None else state | {"value": frozen(state["value"])})

    @property
    def size_names(self) -> tuple[str | None, ...]:
        """Return, for each axis, the name by which `sizes=` sets its size, or None if it is not free."""
        unnamed = (f"{self.name}[{axis}]" if dim is None else dim for axis, dim in enumerate(self.shape))
        return tuple(name if isinstance(name, str) else None for name in unnamed)

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r}: {self}{f', {self.quantization}' if self.quantization else ''}>"
