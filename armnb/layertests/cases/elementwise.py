"""This module has the layer tests of activations and elementwise arithmetic."""

import math
from typing import Any

import numpy as np

from armnb.layers import Activation, ElementwiseBinary, ElementwiseUnary, Floor, Prelu
from armnb.layertests.cases.define import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    QUANTIZED,
    REAL,
    Data,
    define,
    each,
    plain,
    quarters,
)

SHAPE = (1, 3, 5, 5)  # not a multiple of any vector length, so that a kernel's tail is tested too
ANY_VALUE, POSITIVE, SMALL = quarters(*SHAPE), quarters(*SHAPE, low=0.25), quarters(*SHAPE, low=-0.75, high=0.75)

ACTIVATIONS: dict[Activation, Any] = {
    Activation("Sigmoid"): lambda x: 1 / (1 + math.exp(-x)),
    Activation("TanH", 2, 0.5): lambda x: 2 * math.tanh(x / 2),
    Activation("Linear", 3, -1): lambda x: 3 * x - 1,
    Activation("SoftReLu"): lambda x: math.log(1 + math.exp(x)),
    Activation("LeakyReLu", 0.125): lambda x: max(x, x / 8),
    Activation("Abs"): abs,
    Activation("Square"): lambda x: x * x,
    Activation("Elu", 1.5): lambda x: x if x > 0 else 1.5 * (math.exp(x) - 1),
    Activation("HardSwish"): lambda x: 0 if x < -3 else x if x > 3 else x * (x + 3) / 6,
    Activation("HardSigmoid", 0.25, 0.5): lambda x: 0 if x < -2 else 1 if x > 2 else x / 4 + 0.5,
    Activation("Swish", 1.5): lambda x: x / (1 + math.exp(-1.5 * x)),
    Activation("Gelu"): lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    Activation("GeluTanh"): lambda x: x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}
for activation, function in ACTIVATIONS.items():
    define(f"{activation.function}Activation", activation, [ANY_VALUE], each(function))
define("SqrtActivation", Activation("Sqrt"), [POSITIVE], each(math.sqrt))
define("ReLuActivation", Activation("ReLu"), [ANY_VALUE], each(lambda x: max(x, 0)), NUMBERS)
define(
    "BoundedReLuActivation",
    Activation("BoundedReLu", 2, -1),
    [ANY_VALUE],
    each(lambda x: sorted([-1, x, 2])[1]),
    NUMBERS,
)

UNARY: dict[Any, tuple[Any, Any]] = {
    "Exp": (math.exp, ANY_VALUE),
    "Sqrt": (math.sqrt, POSITIVE),
    "Rsqrt": (lambda x: x**-0.5, POSITIVE),
    "Reciprocal": (lambda x: 1 / x, POSITIVE),
    "Log": (math.log, POSITIVE),
    "Log1p": (math.log1p, SMALL),
    "Round": (round, ANY_VALUE),
    "Acosh": (math.acosh, POSITIVE + 0.75),
    **{name: (getattr(math, name.lower()), SMALL) for name in ("Tan", "Asin", "Acos", "Atanh")},
    **{
        name: (getattr(math, name.lower()), ANY_VALUE)
        for name in ["Ceil", "Sin", "Cos", "Atan", "Sinh", "Cosh", "Asinh", "Erf", "Expm1"]
    },
}
for name, (function, values) in UNARY.items():
    define(name, ElementwiseUnary(name), [values], each(function))
define("Abs", ElementwiseUnary("Abs"), [ANY_VALUE], each(abs), NUMBERS)
define("AbsSpecialValues", ElementwiseUnary("Abs"), [[math.nan, -math.inf, math.inf, -0.0, -1.0]], each(abs), FLOATS)
define("Neg", ElementwiseUnary("Neg"), [ANY_VALUE], each(lambda x: -x), NUMBERS)
define("Sign", ElementwiseUnary("Sign"), [ANY_VALUE], each(lambda x: (x > 0) - (x < 0)), NUMBERS)
define("Floor", Floor(), [ANY_VALUE], each(math.floor))


def _divide(a: Any, b: Any) -> Any:
    return math.trunc(a / b) if isinstance(a, int) else a / b


BINARY: dict[Any, Any] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _divide,
    "Maximum": max,
    "Minimum": min,
    "SqDiff": lambda a, b: (a - b) ** 2,
    "FloorDiv": lambda a, b: a // b,
    "FloorMod": lambda a, b: a % b,
    "TruncMod": math.fmod,
}


def _nonzero(*shape: int) -> Any:
    values = quarters(*shape, low=-3, high=3, seed=2)
    return np.where(values == 0, 1.5, values)


for name, function in BINARY.items():
    layer, formula = ElementwiseBinary(name), each(function)
    define(f"{name}Simple", layer, [ANY_VALUE, _nonzero(*SHAPE)], formula, NUMBERS)
    define(f"{name}Broadcast1Element", layer, [ANY_VALUE, _nonzero(1, 1, 1, 1)], formula, NUMBERS)
    define(f"{name}BroadcastBoth", layer, [quarters(2, 1, 5), _nonzero(3, 1, 4, 1)], formula, NUMBERS)
    define(f"{name}DifferentScales", layer, [Data(ANY_VALUE, 1 / 16), Data(_nonzero(5), 1 / 4, 20)], formula, QUANTIZED)
define("PowerSimple", ElementwiseBinary("Power"), [POSITIVE, quarters(5, low=-1, high=2)], each(pow), REAL)
define("PowerSimple", ElementwiseBinary("Power"), [SMALL, quarters(5, low=0, high=1.5)], each(pow), INTEGERS)
for name, exponent in ("Square", 2), ("Cube", 3):
    define(f"Power{name}", ElementwiseBinary("Power"), [ANY_VALUE, Data(exponent, is_constant=True)], each(pow))
define(
    "DivByZero",
    ElementwiseBinary("Div"),
    [[1.0, -1.0, 1.0, -1.0, 0.0], [0.0, 0.0, -0.0, -0.0, 0.0]],
    lambda a, b: [math.inf, -math.inf, -math.inf, math.inf, math.nan],
    FLOATS,
)
for dtype in INTEGERS:  # the only quotient that overflows, and it wraps around
    lowest = np.iinfo(dtype).min
    define("DivLowest", ElementwiseBinary("Div"), [plain(lowest, dtype), plain(-1, dtype)], lambda a, b: a, [dtype])
define(
    "Prelu", Prelu(), [ANY_VALUE, Data(quarters(5, low=-1, high=1), 1 / 32)], each(lambda x, a: x if x > 0 else a * x)
)
