"""Elementwise operators and casts."""

import math
from functools import reduce
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.schema import as_dtype
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Layer, Tensor, dtypes
from armnb.layers import Activation, Comparison, ElementwiseBinary, ElementwiseUnary

UNARY: Any = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Expm1", "Log",
    "Log1p", "Neg", "Reciprocal", "Round", "Sign", "Sin", "Sinh", "Sqrt", "Tan",
)  # fmt: skip
BINARY: Any = ("Add", "Div", "Mul", "Sub")
COMPARISONS: Any = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
WITHOUT_ATTRIBUTES: dict[str, Layer] = {
    **{code: ElementwiseUnary(code) for code in UNARY},
    **{code: ElementwiseBinary(code) for code in BINARY},
    **{code: Comparison(code) for code in COMPARISONS},
    "And": layers.LogicalBinary("LogicalAnd"),
    "Or": layers.LogicalBinary("LogicalOr"),
    "Xor": Comparison("NotEqual"),
    "Not": ElementwiseUnary("LogicalNot"),
    "Where": layers.Select(),
    "Floor": layers.Floor(),
    "PRelu": layers.Prelu(),
    "Relu": Activation("ReLu"),
    "Sigmoid": Activation("Sigmoid"),
    "Tanh": Activation("TanH"),
    "Softplus": Activation("SoftReLu"),
    "HardSwish": Activation("HardSwish"),
    "com.microsoft.Gelu": Activation("Gelu"),
}
WITH_ALPHA: dict[str, tuple[Any, float]] = {
    "LeakyRelu": ("LeakyReLu", 0.01),
    "Elu": ("Elu", 1.0),
    "Swish": ("Swish", 1.0),
    "com.microsoft.QuickGelu": ("Swish", 1.702),
}
OF_SEVERAL = {"Sum": "Add", "Mean": "Add", "Max": "Maximum", "Min": "Minimum"}


@converts(*WITHOUT_ATTRIBUTES)
def plain(site: Site, draft: Draft) -> Tensor:
    return draft.add(WITHOUT_ATTRIBUTES[site.code], *site.operands())


@converts(*WITH_ALPHA)
def with_alpha(site: Site, draft: Draft) -> Tensor:
    function, alpha = WITH_ALPHA[site.code]
    return draft.add(Activation(function, site.attribute("alpha", alpha)), site.operand(0))


@converts("HardSigmoid")
def hard_sigmoid(site: Site, draft: Draft) -> Tensor:
    layer = Activation("HardSigmoid", site.attribute("alpha", 0.2), site.attribute("beta", 0.5))
    return draft.add(layer, site.operand(0))


@converts("Gelu")
def gelu(site: Site, draft: Draft) -> Tensor:
    by_tanh = site.require("approximate", "none", "tanh") == "tanh"
    return draft.add(Activation("GeluTanh" if by_tanh else "Gelu"), site.operand(0))


@converts("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(site: Site, draft: Draft) -> Tensor:
    x = draft.binary("Add", *site.operands()) if site.has(1) else site.operand(0)
    return draft.add(Activation("GeluTanh" if "Fast" in site.code else "Gelu"), x)


@converts("Selu")
def selu(site: Site, draft: Draft) -> Tensor:
    x = draft.add(Activation("Elu", site.attribute("alpha", 1.67326319)), site.operand(0))
    return draft.binary("Mul", x, site.attribute("gamma", 1.05070102))


@converts("Softsign")
def softsign(site: Site, draft: Draft) -> Tensor:
    x = site.operand(0)
    return draft.binary("Div", x, draft.binary("Add", draft.unary("Abs", x), 1))


@converts("Clip")
def clip(site: Site, draft: Draft) -> Tensor:
    x, bounds = site.operand(0), [site.operand(position) if site.has(position) else None for position in (1, 2)]
    if dtypes.is_float(x.dtype) and all(bound is None or bound.value is not None for bound in bounds):
        low, high = (
            float(np.asarray(site.setting(name, position, default)).item())
            for name, position, default in (("min", 1, -math.inf), ("max", 2, math.inf))
        )
        is_relu = (low, high) == (0, math.inf)
        return draft.add(Activation("ReLu") if is_relu else Activation("BoundedReLu", high, min(low, high)), x)
    for operation, bound in zip(("Maximum", "Minimum"), bounds, strict=True):
        x = draft.binary(operation, x, draft.scalar(bound)) if bound else x
    return x


@converts(*OF_SEVERAL)
def of_several(site: Site, draft: Draft) -> Tensor:
    total = reduce(lambda a, b: draft.binary(OF_SEVERAL[site.code], a, b), site.operands())
    return draft.binary("Div", total, site.count) if site.code == "Mean" else total


@converts("Pow")
def power(site: Site, draft: Draft) -> Tensor:
    x, exponent = site.operand(0), site.operand(1)
    common = "float64" if dtypes.is_float(exponent.dtype) and not dtypes.is_float(x.dtype) else x.dtype
    return draft.cast(draft.binary("Power", draft.cast(x, common), draft.cast(exponent, common)), x.dtype)


@converts("Mod")
def modulo(site: Site, draft: Draft) -> Tensor:
    return draft.binary("TruncMod" if site.attribute("fmod", 0) else "FloorMod", *site.operands())


@converts("IsNaN")
def is_nan(site: Site, draft: Draft) -> Tensor:
    return draft.compare("NotEqual", site.operand(0), site.operand(0))


@converts("IsInf")
def is_infinite(site: Site, draft: Draft) -> Tensor:
    x, negative, positive = site.operand(0), site.attribute("detect_negative", 1), site.attribute("detect_positive", 1)
    if negative and positive:
        return draft.compare("Equal", draft.unary("Abs", x), math.inf)
    return draft.compare("Equal", x, math.inf if positive else -math.inf if negative else math.nan)


@converts("Cast", "CastLike")
def cast(site: Site, draft: Draft) -> Tensor:
    site.ignore("saturate", "round_mode")  # they are for 8-bit floats
    return draft.cast(site.operand(0), site.stored(1).dtype if site.has(1) else as_dtype(site.attribute("to")))


@converts("Identity")
def identity(site: Site, draft: Draft) -> Tensor:
    return site.stored(0)


@converts("Dropout")
def dropout(site: Site, draft: Draft) -> list[Tensor]:
    site.ignore("ratio", "seed")
    if site.has(2) and site.value(2, "training_mode").any():
        raise UnsupportedError("it is in training mode; export the model for inference")
    x = site.operand(0)
    if not site.wants(1):
        return [x]
    return [x, draft.add(*sized.fill(draft.known, draft.sizes(x), 1, np.dtype(bool) if site.opset >= 10 else x.dtype))]
