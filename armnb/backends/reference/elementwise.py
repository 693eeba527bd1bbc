"""This module has CpuRef's functions for elementwise layers and conversions."""

import math
from collections.abc import Callable

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.errors import InputError
from armnb.graph import Array, Layer
from armnb.layers import (
    Activation,
    Cast,
    Comparison,
    Dequantize,
    ElementwiseBinary,
    ElementwiseUnary,
    Floor,
    LogicalBinary,
    Prelu,
    Quantize,
    Select,
)

erf = np.vectorize(math.erf, otypes=[np.float64])

ACTIVATIONS: dict[str, Callable[[Array, float, float], Array]] = {
    "Sigmoid": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "TanH": lambda x, a, b: a * np.tanh(b * x),
    "Linear": lambda x, a, b: a * x + b,
    "ReLu": lambda x, a, b: np.maximum(x, 0),
    "BoundedReLu": lambda x, a, b: np.clip(x, b, a),
    "SoftReLu": lambda x, a, b: np.logaddexp(x, 0),
    "LeakyReLu": lambda x, a, b: np.where(x < 0, a * x, x),
    "Abs": lambda x, a, b: np.abs(x),
    "Sqrt": lambda x, a, b: np.sqrt(x),
    "Square": lambda x, a, b: x * x,
    "Elu": lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
    "HardSwish": lambda x, a, b: x * (np.clip(x + 3, 0, 6) / 6),
    "Gelu": lambda x, a, b: x / 2 * (1 + erf(x / math.sqrt(2))),
    "GeluTanh": lambda x, a, b: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "HardSigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "Swish": lambda x, a, b: x / (1 + np.exp(-a * x)),
}

UNARY: dict[str, Callable[[Array], Array]] = {
    "Abs": np.abs,
    "Exp": np.exp,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Neg": np.negative,
    "LogicalNot": np.logical_not,
    "Log": np.log,
    "Sin": np.sin,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sign": np.sign,
    "Reciprocal": np.reciprocal,
    "Erf": erf,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}

BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "SqDiff": lambda a, b: (a - b) * (a - b),
    "Power": np.power,
    "FloorDiv": lambda a, b: np.floor(a.astype(np.float64) / b),
    "FloorMod": np.mod,
    "TruncMod": np.fmod,
}

COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


def truncating_divide(a: Array, b: Array) -> Array:
    quotient, remainder = np.divmod(a, b)
    return quotient + ((remainder != 0) & (quotient < 0))


@on_real_values(Activation)
def activation(layer: Activation, x: Array) -> Array:
    if layer.bounds and x.dtype.kind != "f":  # float bounds would round large integers
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in layer.bounds)
        return np.clip(x, low, high)
    return ACTIVATIONS[layer.function](x, *layer.coefficients)


@on_real_values(ElementwiseUnary)
def unary(layer: ElementwiseUnary, x: Array) -> Array:
    return UNARY[layer.operation](x)


@on_real_values(ElementwiseBinary)
def binary(layer: ElementwiseBinary, a: Array, b: Array) -> Array:
    if a.dtype.kind != "f" and layer.operation in ("Div", "FloorDiv", "FloorMod", "TruncMod"):
        if not b.all():
            raise InputError("an integer divisor is zero")
        if layer.operation.endswith("Div"):
            return truncating_divide(a, b) if layer.operation == "Div" else a // b
    if a.dtype.kind != "f" and layer.operation == "Power" and (b < 0).any():
        raise InputError("an integer exponent is negative; Cast the operands to float32")
    return BINARY[layer.operation](a, b)


@on_real_values(Comparison)
def comparison(layer: Comparison, a: Array, b: Array) -> Array:
    return COMPARISONS[layer.operation](a, b)


@on_real_values(Prelu)
def prelu(layer: Prelu, x: Array, alpha: Array) -> Array:
    return np.where(x < 0, x * alpha, x)


@on_real_values(Floor)
def floor(layer: Floor, x: Array) -> Array:
    return np.floor(x)


@on_real_values(LogicalBinary)
def logical(layer: LogicalBinary, a: Array, b: Array) -> Array:
    return a & b if layer.operation == "LogicalAnd" else a | b


@on_real_values(Select)
def select(layer: Select, condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)


@on_real_values(Quantize, Dequantize)
def convert(layer: Layer, x: Array) -> Array:
    return x


@on_real_values(Cast)
def cast(layer: Cast, x: Array) -> Array:
    if x.dtype.kind != "f" or "int" not in layer.dtype:
        return x
    # Clamp first, because `astype` converts an out-of-range float differently on different CPUs.
    limits = np.iinfo(layer.dtype if np.dtype(layer.dtype).itemsize > 2 else "int32")
    x = np.nan_to_num(x.astype(np.float64))
    return np.where(x >= limits.max, limits.max, np.maximum(x, limits.min).astype(limits.dtype))
