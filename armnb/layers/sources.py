"""This module has layers whose values follow from their parameters, or from their operand's shape alone."""

import math
from dataclasses import dataclass

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, dtypes
from armnb.graph.sizes import Size, divide_up, maximum
from armnb.layers import checks


@dataclass(frozen=True)
class Fill(Layer):
    """This layer gives a tensor of `shape` in which every element is `value`. It has no operands."""

    shape: tuple[int, ...]
    value: float = 0
    dtype: str = "float32"

    def __post_init__(self) -> None:
        self._set(shape=checks.integers("a size", self.shape, 0), dtype=dtypes.as_dtype(self.dtype).name)
        checks.require_holds(dtypes.as_dtype(self.dtype), self.value)

    def infer(self) -> TensorInfo:
        return TensorInfo(self.shape, dtypes.as_dtype(self.dtype))


@dataclass(frozen=True)
class Range(Layer):
    """This layer gives start, start + step, and so on, up to but not including `limit`. It has no operands."""

    start: float
    limit: float
    step: float = 1
    dtype: str = "int64"

    def __post_init__(self) -> None:
        self._set(dtype=dtypes.as_dtype(self.dtype).name)
        if self.is_symbolic:
            checks.integers("a bound", (self.start, self.limit))
            if type(self.step) is not int or not self.step or self.dtype not in ("int32", "int64"):
                raise GraphError("a Range with symbolic bounds must be int32 or int64, and have a nonzero integer step")
            return
        for name in "start", "limit", "step":
            if not math.isfinite(checks.number(name, getattr(self, name))) or self.step == 0:
                raise GraphError("Range needs finite bounds, and a step other than 0")
        checks.require_holds(dtypes.as_dtype(self.dtype), self.start)
        if not abs((self.limit - self.start) / self.step) < 2**63:
            raise GraphError(
                f"a Range from {self.start} to {self.limit} in steps of {self.step} is too long for a tensor"
            )

    @property
    def is_symbolic(self) -> bool:
        """Return whether the start or the limit depends on the input shapes."""
        return isinstance(self.start, Size) or isinstance(self.limit, Size)

    def infer(self) -> TensorInfo:
        if self.is_symbolic:
            span = self.limit - self.start if self.step > 0 else self.start - self.limit
            return TensorInfo((maximum(divide_up(span, abs(self.step)), 0),), np.dtype(self.dtype))
        return TensorInfo((max(0, math.ceil((self.limit - self.start) / self.step)),), dtypes.as_dtype(self.dtype))


@dataclass(frozen=True)
class Sizes(Layer):
    """This layer gives a small tensor of symbolic sizes.

    The optimizer uses it to replace layers that only do arithmetic on shapes.
    """

    values: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: str

    def infer(self) -> TensorInfo:
        return TensorInfo(self.shape, np.dtype(self.dtype))


@dataclass(frozen=True)
class MeasuringLayer(Layer):
    takes_complex = True
    per_channel_operands = (0,)

    dtype: str = "int32"

    def __post_init__(self) -> None:
        self._set(dtype=checks.index_type(self.dtype))


@dataclass(frozen=True)
class Shape(MeasuringLayer):
    """This layer gives its operand's shape, as a vector of int32 or int64."""

    def infer(self, x: TensorInfo) -> TensorInfo:
        return TensorInfo((x.rank,), np.dtype(self.dtype))


@dataclass(frozen=True)
class Rank(MeasuringLayer):
    """This layer gives the number of its operand's axes, as a scalar."""

    def infer(self, x: TensorInfo) -> TensorInfo:
        return TensorInfo((), np.dtype(self.dtype))
