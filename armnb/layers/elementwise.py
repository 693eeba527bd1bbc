"""This module has layers that compute each output element from the matching element of each input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks

ActivationFunction = Literal[
    "Sigmoid", "TanH", "Linear", "ReLu", "BoundedReLu", "SoftReLu", "LeakyReLu",
    "Abs", "Sqrt", "Square", "Elu", "HardSwish", "Gelu", "GeluTanh", "HardSigmoid", "Swish",
]  # fmt: skip
UnaryOperation = Literal[
    "Abs", "Exp", "Sqrt", "Rsqrt", "Neg", "LogicalNot", "Log", "Sin", "Ceil",
    "Round", "Sign", "Reciprocal", "Erf", "Expm1", "Log1p",
    "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh",
]  # fmt: skip
BinaryOperation = Literal[
    "Add", "Div", "Maximum", "Minimum", "Mul", "Sub", "SqDiff", "Power", "FloorDiv", "FloorMod", "TruncMod"
]
LogicalOperation = Literal["LogicalAnd", "LogicalOr"]
ComparisonOperation = Literal["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NotEqual"]

_DEFAULT_A_B = {
    "TanH": (1, 1), "Linear": (1, 0), "BoundedReLu": (6, 0), "LeakyReLu": (0.01, 0), "Elu": (1, 0),
    "HardSigmoid": (1 / 6, 0.5), "Swish": (1, 0),
}  # fmt: skip


@dataclass(frozen=True)
class ElementwiseLayer(Layer):
    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return outputs[0].size


@dataclass(frozen=True)
class Activation(ElementwiseLayer):
    """This layer applies an activation function, with Arm NN's parameters.

    BoundedReLu clamps to [b, a], by default [0, 6]. Linear is a * x + b and TanH is a * tanh(b * x).
    LeakyReLu and Elu scale their negative side by a. Gelu uses erf, and GeluTanh the approximation by tanh.
    HardSigmoid is a * x + b clamped to [0, 1], and Swish is x * sigmoid(a * x).
    """

    function: ActivationFunction
    a: float | None = None
    b: float | None = None

    def __post_init__(self) -> None:
        self._set(function=checks.choice("the activation function", self.function, ActivationFunction))
        a, b = self.coefficients
        if self.function == "BoundedReLu" and a < b:
            raise GraphError(f"BoundedReLu clamps to [b, a], so a={a} is the upper bound and cannot be below b={b}")

    @property
    def variant(self) -> str:
        return self.function

    @property
    def coefficients(self) -> tuple[float, float]:
        """Return `a` and `b`, with the function's defaults filled in."""
        a, b = _DEFAULT_A_B.get(self.function, (0, 0))
        return checks.number("a", a if self.a is None else self.a), checks.number("b", b if self.b is None else self.b)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """Return the lowest and highest output if the function only clamps its input, and otherwise None."""
        if self.function == "BoundedReLu":
            return self.coefficients[::-1]
        return (0.0, math.inf) if self.function == "ReLu" else None

    def infer(self, x: TensorInfo) -> TensorInfo:
        if self.bounds:
            checks.require_number(x)
            return x
        checks.require_real(x)
        return TensorInfo(x.shape, x.dtype)


@dataclass(frozen=True)
class ElementwiseUnary(ElementwiseLayer):
    """This layer applies a function to each element. Abs, Neg and Sign also take plain integers; LogicalNot takes bool.

    Round takes a value that is halfway between two integers to the even integer.
    """

    operation: UnaryOperation

    def __post_init__(self) -> None:
        self._set(operation=checks.choice("the unary operation", self.operation, UnaryOperation))

    @property
    def variant(self) -> str:
        return self.operation

    def infer(self, x: TensorInfo) -> TensorInfo:
        if self.operation in ("Abs", "Neg", "Sign"):
            checks.require_number(x)
        elif self.operation != "LogicalNot":
            checks.require_real(x)
        else:
            checks.require_bool(x)
        return TensorInfo(x.shape, x.dtype)


@dataclass(frozen=True)
class Floor(ElementwiseLayer):
    """This layer rounds each element down."""

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_real(x)
        return TensorInfo(x.shape, x.dtype)


@dataclass(frozen=True)
class ElementwiseBinary(ElementwiseLayer):
    """This layer does arithmetic on two tensors that broadcast as in numpy.

    For integers, Div truncates, and dividing by zero is an error.

    FloorMod gives the remainder with the divisor's sign, like Python's %. TruncMod gives the remainder with the
    dividend's sign, like C's %.
    """

    operation: BinaryOperation

    def __post_init__(self) -> None:
        self._set(operation=checks.choice("the binary operation", self.operation, BinaryOperation))

    @property
    def variant(self) -> str:
        return self.operation

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        checks.require_alike(a, b)
        checks.require_number(a)
        return TensorInfo(shapes.broadcast(a.shape, b.shape), a.dtype)


@dataclass(frozen=True)
class Comparison(ElementwiseLayer):
    """This layer compares two tensors that broadcast. Quantized operands are compared by their real values."""

    operation: ComparisonOperation

    def __post_init__(self) -> None:
        self._set(operation=checks.choice("the comparison", self.operation, ComparisonOperation))

    @property
    def variant(self) -> str:
        return self.operation

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        checks.require_alike(a, b)
        return TensorInfo(shapes.broadcast(a.shape, b.shape), np.dtype(bool))


@dataclass(frozen=True)
class Prelu(ElementwiseLayer):
    """This layer gives x where it is positive, and alpha * x elsewhere. The operands broadcast."""

    def infer(self, x: TensorInfo, alpha: TensorInfo) -> TensorInfo:
        checks.require_alike(x, alpha)
        checks.require_real(x)
        return TensorInfo(shapes.broadcast(x.shape, alpha.shape), x.dtype)


@dataclass(frozen=True)
class LogicalBinary(ElementwiseLayer):
    """This layer computes the logical And or Or of two bool tensors that broadcast."""

    operation: LogicalOperation

    def __post_init__(self) -> None:
        self._set(operation=checks.choice("the logical operation", self.operation, LogicalOperation))

    @property
    def variant(self) -> str:
        return self.operation

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        checks.require_bool(a)
        checks.require_bool(b)
        return TensorInfo(shapes.broadcast(a.shape, b.shape), a.dtype)


@dataclass(frozen=True)
class Select(ElementwiseLayer):
    """This layer gives `a` where the condition is true and `b` elsewhere, as `numpy.where`."""

    def infer(self, condition: TensorInfo, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        checks.require_bool(condition)
        checks.require_alike(a, b)
        return a.reshaped(shapes.broadcast(condition.shape, shapes.broadcast(a.shape, b.shape)))
