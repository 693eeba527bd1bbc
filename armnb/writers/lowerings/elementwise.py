"""This module lowers elementwise functions to the functions that both formats have."""

import math
from collections.abc import Callable

import numpy as np

from armnb import layers
from armnb.graph import Tensor, dtypes
from armnb.writers.base import Writer
from armnb.writers.rules import Results, Step, lowers

NEAR_ZERO = 0.03
"""Below this magnitude, three terms of a series are more exact in float32 than subtracting nearly equal numbers."""

ERF_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
ERF_SLOPE = 0.3275911  # with the terms, formula 7.1.26 of Abramowitz and Stegun, which is off by at most 1.5e-7


@lowers(layers.Activation)
def activation(out: Writer, step: Step) -> Results:
    x, (a, b) = step.x, step.layer.coefficients
    if step.layer.bounds:
        return _clamped(out, x, *step.layer.bounds)
    match step.layer.function:
        case "TanH":
            return out.scaled(out.activation("TanH", out.scaled(x, b)), a)
        case "Linear":
            return out.scaled(x, a, b)
        case "SoftReLu":
            rest = out.unary("Log1p", out.unary("Exp", out.unary("Neg", out.unary("Abs", x))))
            return out.binary("Add", out.activation("ReLu", x), rest)
        case "Abs" | "Sqrt":
            return out.unary(step.layer.function, x)
        case "Square":
            return out.binary("Mul", x, x)
        case "Elu":
            return out.select(out.compare("Less", x, 0), out.scaled(out.activation("Elu", x), a), x)
        case "HardSigmoid":
            return out.clipped(out.scaled(x, a, b), 0, 1)
        case "Swish":
            return out.binary("Mul", x, out.activation("Sigmoid", out.scaled(x, a)))
    return None


def _clamped(out: Writer, x: Tensor, low: float, high: float) -> Tensor:
    is_float = dtypes.is_float(x.dtype)
    lowest, highest = (-math.inf, math.inf) if is_float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    x = out.binary("Maximum", x, min(low, highest)) if low > lowest else x
    return out.binary("Minimum", x, max(high, lowest)) if high < highest else x


def _by_series_near_zero(out: Writer, x: Tensor, second: float, third: float, elsewhere: Tensor) -> Tensor:
    """Return x + second * x² + third * x³ near 0, and `elsewhere` for any other x."""
    series = out.binary("Mul", x, out.scaled(out.binary("Mul", x, out.scaled(x, third, second)), 1, 1))
    return out.select(out.compare("Less", out.unary("Abs", x), NEAR_ZERO), series, elsewhere)


def _erf(out: Writer, x: Tensor) -> Tensor:
    t = out.unary("Reciprocal", out.scaled(out.unary("Abs", x), ERF_SLOPE, 1))
    total = out.scaled(t, ERF_TERMS[0])
    for term in ERF_TERMS[1:]:
        total = out.binary("Mul", out.binary("Add", total, term), t)
    tail = out.binary("Mul", total, out.unary("Exp", out.unary("Neg", out.binary("Mul", x, x))))
    far = out.binary("Mul", out.unary("Sign", x), out.binary("Sub", 1, tail))
    factor = 2 / math.sqrt(math.pi)
    return out.scaled(_by_series_near_zero(out, x, 0, -1 / 3, out.scaled(far, 1 / factor)), factor)


def _hyperbolic(out: Writer, x: Tensor, operation: str, function: str) -> Tensor:
    return out.scaled(out.binary(operation, out.unary(function, x), out.unary(function, out.unary("Neg", x))), 0.5)


def _root_of_square_plus(out: Writer, x: Tensor, sign: float, term: float) -> Tensor:
    return out.unary("Sqrt", out.scaled(out.binary("Mul", x, x), sign, term))


def _asinh(out: Writer, x: Tensor) -> Tensor:
    size = out.unary("Log", out.binary("Add", out.unary("Abs", x), _root_of_square_plus(out, x, 1, 1)))
    return _by_series_near_zero(out, x, 0, -1 / 6, out.binary("Mul", out.unary("Sign", x), size))


UNARY: dict[str, Callable[[Writer, Tensor], Tensor]] = {
    "Abs": lambda out, x: out.binary("Maximum", x, out.unary("Neg", x)),
    "Sign": lambda out, x: out.clipped(x, -1, 1),  # only integers reach this rule
    "Rsqrt": lambda out, x: out.unary("Reciprocal", out.unary("Sqrt", x)),
    "Reciprocal": lambda out, x: out.binary("Div", 1, x),
    "Erf": _erf,
    "Expm1": lambda out, x: _by_series_near_zero(out, x, 1 / 2, 1 / 6, out.binary("Sub", out.unary("Exp", x), 1)),
    "Log1p": lambda out, x: _by_series_near_zero(out, x, -1 / 2, 1 / 3, out.unary("Log", out.binary("Add", x, 1))),
    "Tan": lambda out, x: out.binary("Div", out.unary("Sin", x), out.unary("Cos", x)),
    "Asin": lambda out, x: out.unary("Atan", out.binary("Div", x, _root_of_square_plus(out, x, -1, 1))),
    "Acos": lambda out, x: out.binary("Sub", math.pi / 2, out.unary("Asin", x)),
    "Sinh": lambda out, x: _hyperbolic(out, x, "Sub", "Expm1"),
    "Cosh": lambda out, x: _hyperbolic(out, x, "Add", "Exp"),
    "Asinh": _asinh,
    "Acosh": lambda out, x: out.unary("Log", out.binary("Add", x, _root_of_square_plus(out, x, 1, -1))),
    "Atanh": lambda out, x: _hyperbolic(out, x, "Sub", "Log1p"),
}


@lowers(layers.ElementwiseUnary)
def unary(out: Writer, step: Step) -> Results:
    function = UNARY.get(step.layer.operation)
    return function(out, step.x) if function else None


@lowers(layers.ElementwiseBinary)
def binary(out: Writer, step: Step) -> Results:
    (a, b), is_float = step.inputs, dtypes.is_float(step.y.dtype)
    match step.layer.operation:
        case "SqDiff":
            difference = out.binary("Sub", a, b)
            return out.binary("Mul", difference, difference)
        case "FloorDiv" if is_float:
            return out.add(layers.Floor(), out.binary("Div", a, b))
        case "FloorDiv":
            return out.binary("Div", out.binary("Sub", a, out.binary("FloorMod", a, b)), b)
        case "FloorMod":
            rest = out.binary("TruncMod", a, b)
            has_other_sign = out.compare("Less", out.binary("Mul", out.unary("Sign", rest), b), 0)
            return out.select(has_other_sign, out.binary("Add", rest, b), rest)
        case "TruncMod":
            size = out.binary("FloorMod", out.unary("Abs", a), out.unary("Abs", b))
            return out.binary("Mul", size, out.unary("Sign", a))
    return None


@lowers(layers.Comparison)
def comparison(out: Writer, step: Step) -> Results:
    if step.layer.operation != "NotEqual":
        return None
    return out.unary("LogicalNot", out.compare("Equal", *step.inputs))


@lowers(layers.Prelu)
def prelu(out: Writer, step: Step) -> Results:
    x, alpha = step.inputs
    return out.select(out.compare("Less", x, 0), out.binary("Mul", x, alpha), x)


@lowers(layers.Bitwise)
def shift(out: Writer, step: Step) -> Results:
    """Lower a bit shift to a multiplication or a division by a power of two."""
    a, count = step.inputs
    if not step.layer.operation.startswith("Shift") or a.dtype.kind == "u":
        return None
    is_left = step.layer.operation == "ShiftLeft"
    last = 8 * a.dtype.itemsize - (1 if is_left else 2)
    held = out.clipped(count, 0, last)
    powers = out.add(layers.Gather(), out.constant(a.dtype.type(1) << np.arange(last + 1, dtype=a.dtype)), held)
    is_inside = out.compare("Equal", held, count)
    if is_left:
        return out.select(is_inside, out.binary("Mul", a, powers), 0)
    return out.select(is_inside, out.binary("FloorDiv", a, powers), out.clipped(a, -1, 0))
