"""This module has layers that work along whole axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, Quantization, TensorInfo, shapes
from armnb.layers import checks

ReduceOperation = Literal["Sum", "Max", "Mean", "Min", "Prod"]
ArgMinMaxFunction = Literal["Min", "Max"]


@dataclass(frozen=True)
class AxisLayer(Layer):
    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return inputs[0].size


@dataclass(frozen=True)
class Reduce(AxisLayer):
    """This layer computes a sum, product, mean, minimum or maximum over `axes`, or over all axes if `axes` is None.

    Over an empty axis, Max gives the type's lowest value, Min gives its highest, and Mean gives NaN (0 for integers).
    If `of_nothing` is set, it replaces those results.
    """

    operation: ReduceOperation
    axes: int | tuple[int, ...] | None = None
    keep_dims: bool = False
    of_nothing: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._set(
            operation=checks.choice("the reduction", self.operation, ReduceOperation),
            axes=None if self.axes is None else checks.integers("an axis", self.axes),
        )

    @property
    def variant(self) -> str:
        return self.operation

    def resolve_axes(self, rank: int) -> tuple[int, ...]:
        """Return the axes that the layer reduces in a tensor of this rank, counted from 0."""
        axes = range(rank) if self.axes is None else checks.items(self.axes)
        return tuple(sorted({shapes.resolve_axis(axis, rank) for axis in axes}))

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_number(x)
        axes = self.resolve_axes(x.rank)
        shape = tuple(1 if i in axes else dim for i, dim in enumerate(x.shape) if self.keep_dims or i not in axes)
        return TensorInfo(shape, x.dtype) if self.operation in ("Sum", "Prod") else x.reshaped(shape)


@dataclass(frozen=True)
class Mean(Reduce):
    """This layer gives the mean over `axes`, or over all of them if that is None.

    A mean of plain integers truncates.
    """

    operation: ReduceOperation = field(default="Mean", init=False, repr=False)

    @property
    def variant(self) -> str:
        return ""


@dataclass(frozen=True)
class ArgMinMax(AxisLayer):
    """This layer gives the index of the first smallest or largest value along `axis`, as int32 or int64."""

    function: ArgMinMaxFunction = "Max"
    axis: int = -1
    dtype: str = "int64"

    def __post_init__(self) -> None:
        self._set(
            function=checks.choice("the function", self.function, ArgMinMaxFunction),
            axis=checks.integer("axis", self.axis),
            dtype=checks.index_type(self.dtype),
        )

    @property
    def variant(self) -> str:
        return self.function

    def infer(self, x: TensorInfo) -> TensorInfo:
        axis = shapes.resolve_axis(self.axis, x.rank)
        if x.shape[axis] == 0:
            raise GraphError(f"axis {self.axis} of {x} is empty")
        return TensorInfo(shapes.with_dim(x.shape, axis), np.dtype(self.dtype))


@dataclass(frozen=True)
class TopK(AxisLayer):
    """This layer gives the `k` largest or smallest values along `axis`, best first, and their indices.

    Equal values keep their order.
    """

    k: int
    axis: int = -1
    largest: bool = True
    dtype: str = "int64"

    def __post_init__(self) -> None:
        k, axis = checks.integer("k", self.k, 0), checks.integer("axis", self.axis)
        self._set(k=k, axis=axis, dtype=checks.index_type(self.dtype))

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, TensorInfo]:
        checks.require_number(x)
        axis = shapes.resolve_axis(self.axis, x.rank)
        if shapes.is_known(size := x.shape[axis]) and size < self.k:
            raise GraphError(f"axis {self.axis} of {x} has fewer than {self.k} values")
        shape = shapes.with_dim(x.shape, axis, self.k)
        return x.reshaped(shape), TensorInfo(shape, np.dtype(self.dtype))


@dataclass(frozen=True)
class CumulativeLayer(AxisLayer):
    axis: int = -1
    exclusive: bool = False
    reverse: bool = False

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_number(x)
        shapes.resolve_axis(self.axis, x.rank)
        return TensorInfo(x.shape, x.dtype)


@dataclass(frozen=True)
class CumSum(CumulativeLayer):
    """This layer computes running sums along `axis`.

    With `reverse`, the sums start from the end. With `exclusive`, each sum leaves out the element at its own position.
    """


@dataclass(frozen=True)
class CumProd(CumulativeLayer):
    """This layer computes running products along `axis`, with the parameters of CumSum."""


@dataclass(frozen=True)
class SoftmaxLayer(Layer):
    beta: float = 1.0
    axis: int = -1

    def __post_init__(self) -> None:
        self._set(beta=checks.number("beta", self.beta), axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_real(x)
        shapes.resolve_axis(self.axis, x.rank)
        return TensorInfo(x.shape, x.dtype, self._usual_quantization(np.iinfo(x.dtype)) if x.quantization else None)

    def _usual_quantization(self, limits: Any) -> Quantization:
        raise NotImplementedError

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 5 * outputs[0].size  # compare, subtract, exponentiate, sum, divide


@dataclass(frozen=True)
class Softmax(SoftmaxLayer):
    """This layer computes exp(beta * x), scaled to sum to 1 along `axis`.

    By default, a quantized output covers the range [0, 1).
    """

    def _usual_quantization(self, limits: Any) -> Quantization:
        return Quantization(2.0**-limits.bits, limits.min)


@dataclass(frozen=True)
class LogSoftmax(SoftmaxLayer):
    """This layer gives the logarithm of Softmax. By default, a quantized output covers the range (-16, 0]."""

    def _usual_quantization(self, limits: Any) -> Quantization:
        return Quantization(16 * 2.0**-limits.bits, limits.max)
