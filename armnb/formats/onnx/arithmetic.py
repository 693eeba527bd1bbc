"""This module converts ONNX's elementwise operators and casts."""

import math
from functools import reduce
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import as_dtype
from armnb.formats.onnx.values import Value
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
    "BitwiseAnd": layers.Bitwise("And"),
    "BitwiseOr": layers.Bitwise("Or"),
    "BitwiseXor": layers.Bitwise("Xor"),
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
def plain(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(WITHOUT_ATTRIBUTES[op.code], *op.operands())


@converts(*WITH_ALPHA)
def with_alpha(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    function, alpha = WITH_ALPHA[op.code]
    return emit.add(Activation(function, op.attribute("alpha", alpha)), op.operand(0))


@converts("HardSigmoid")
def hard_sigmoid(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    layer = Activation("HardSigmoid", op.attribute("alpha", 0.2), op.attribute("beta", 0.5))
    return emit.add(layer, op.operand(0))


@converts("Gelu")
def gelu(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    by_tanh = op.require("approximate", "none", "tanh") == "tanh"
    return emit.add(Activation("GeluTanh" if by_tanh else "Gelu"), op.operand(0))


@converts("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = emit.binary("Add", *op.operands()) if op.has(1) else op.operand(0)
    return emit.add(Activation("GeluTanh" if "Fast" in op.code else "Gelu"), x)


@converts("Selu")
def selu(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = emit.add(Activation("Elu", op.attribute("alpha", 1.67326319)), op.operand(0))
    return emit.binary("Mul", x, op.attribute("gamma", 1.05070102))


@converts("Softsign")
def softsign(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = op.operand(0)
    return emit.binary("Div", x, emit.binary("Add", emit.unary("Abs", x), 1))


@converts("Clip")
def clip(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, bounds = op.operand(0), [op.operand(position) if op.has(position) else None for position in (1, 2)]
    if dtypes.is_float(x.dtype) and all(bound is None or bound.value is not None for bound in bounds):
        low, high = (
            float(np.asarray(op.setting(name, position, default)).item())
            for name, position, default in (("min", 1, -math.inf), ("max", 2, math.inf))
        )
        is_relu = (low, high) == (0, math.inf)
        return emit.add(Activation("ReLu") if is_relu else Activation("BoundedReLu", high, min(low, high)), x)
    for operation, bound in zip(("Maximum", "Minimum"), bounds, strict=True):
        x = emit.binary(operation, x, emit.scalar(bound)) if bound else x
    return x


@converts(*OF_SEVERAL)
def of_several(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    total = reduce(lambda a, b: emit.binary(OF_SEVERAL[op.code], a, b), op.operands())
    return emit.binary("Div", total, op.count) if op.code == "Mean" else total


@converts("Pow")
def power(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, exponent = op.operand(0), op.operand(1)
    common = "float64" if dtypes.is_float(exponent.dtype) and not dtypes.is_float(x.dtype) else x.dtype
    return emit.cast(emit.binary("Power", emit.cast(x, common), emit.cast(exponent, common)), x.dtype)


@converts("Mod")
def modulo(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.binary("TruncMod" if op.attribute("fmod", 0) else "FloorMod", *op.operands())


@converts("BitwiseNot")
def bitwise_not(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = op.operand(0)
    return emit.add(layers.Bitwise("Xor"), x, emit.constant(~np.zeros((), x.dtype)))


@converts("BitShift")
def bit_shift(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    is_left = op.require("direction", "LEFT", "RIGHT") == "LEFT"
    return emit.add(layers.Bitwise("ShiftLeft" if is_left else "ShiftRight"), *op.operands())


@converts("BitCast")
def bit_cast(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, dtype = op.operand(0), as_dtype(op.attribute("to"))
    if dtype.itemsize != x.dtype.itemsize:
        raise FileError(f"{x.dtype} and {dtype} do not have the same width")
    return emit.add(layers.Bitcast(dtype.name), x)


@converts("IsNaN")
def is_nan(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.compare("NotEqual", op.operand(0), op.operand(0))


@converts("IsInf")
def is_infinite(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, negative, positive = op.operand(0), op.attribute("detect_negative", 1), op.attribute("detect_positive", 1)
    if negative and positive:
        return emit.compare("Equal", emit.unary("Abs", x), math.inf)
    return emit.compare("Equal", x, math.inf if positive else -math.inf if negative else math.nan)


@converts("Cast", "CastLike")
def cast(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("saturate", "round_mode")  # these apply only to 8-bit floats
    return emit.cast(op.operand(0), op.stored(1).dtype if op.has(1) else as_dtype(op.attribute("to")))


@converts("Identity")
def identity(op: OperatorContext, emit: OnnxEmitter) -> Value:
    return op.stored(0) if isinstance(op.tensor_or_sequence(0), Tensor) else op.sequence(0)


@converts("Dropout")
def dropout(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    op.ignore("ratio", "seed")
    if op.has(2) and op.value(2, "training_mode").any():
        raise UnsupportedError("it is in training mode, and armnb runs only inference")
    x = op.operand(0)
    if not op.wants(1):
        return [x]
    return [x, emit.add(*sized.fill(emit.values, emit.sizes(x), 1, np.dtype(bool) if op.opset >= 10 else x.dtype))]
