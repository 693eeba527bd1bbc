"""This module converts TFLite's elementwise operators, type conversions and reductions."""

from dataclasses import replace

import numpy as np

from armnb import layers
from armnb.formats import composed, sized
from armnb.formats.tflite.context import ACTIVATIONS, OperatorContext, converts
from armnb.formats.tflite.signal import add_complex_product
from armnb.graph import Layer, TensorInfo, dtypes, shapes
from armnb.graph.limits import spend
from armnb.layers import (
    Activation,
    ArgMinMax,
    Cast,
    Comparison,
    Dequantize,
    ElementwiseBinary,
    ElementwiseUnary,
    Mean,
    Prelu,
    Quantize,
    Reduce,
    Softmax,
)
from armnb.layers.elementwise import BinaryOperation
from armnb.layers.reduction import ReduceOperation

WITHOUT_OPTIONS: dict[str, Layer] = {
    **ACTIVATIONS,
    "LOGISTIC": Activation("Sigmoid"),
    "ELU": Activation("Elu"),
    "HARD_SWISH": Activation("HardSwish"),
    "SQUARE": Activation("Square"),
    "PRELU": Prelu(),
    "ABS": ElementwiseUnary("Abs"),
    "CEIL": ElementwiseUnary("Ceil"),
    "EXP": ElementwiseUnary("Exp"),
    "LOG": ElementwiseUnary("Log"),
    "LOGICAL_NOT": ElementwiseUnary("LogicalNot"),
    "NEG": ElementwiseUnary("Neg"),
    "RSQRT": ElementwiseUnary("Rsqrt"),
    "SIN": ElementwiseUnary("Sin"),
    "SQRT": ElementwiseUnary("Sqrt"),
    "COS": ElementwiseUnary("Cos"),
    "ROUND": ElementwiseUnary("Round"),
    "SIGN": ElementwiseUnary("Sign"),
    "FLOOR": layers.Floor(),
    "LOGICAL_AND": layers.LogicalBinary("LogicalAnd"),
    "LOGICAL_OR": layers.LogicalBinary("LogicalOr"),
    "BITWISE_XOR": layers.Bitwise("Xor"),
    "SELECT_V2": layers.Select(),
    "LOG_SOFTMAX": layers.LogSoftmax(),
    "FLOOR_MOD": ElementwiseBinary("FloorMod"),
    "FLOOR_DIV": ElementwiseBinary("FloorDiv"),
    "MAXIMUM": ElementwiseBinary("Maximum"),
    "MINIMUM": ElementwiseBinary("Minimum"),
    "POW": ElementwiseBinary("Power"),
    "SQUARED_DIFFERENCE": ElementwiseBinary("SqDiff"),
    "EQUAL": Comparison("Equal"),
    "NOT_EQUAL": Comparison("NotEqual"),
    "GREATER": Comparison("Greater"),
    "GREATER_EQUAL": Comparison("GreaterOrEqual"),
    "LESS": Comparison("Less"),
    "LESS_EQUAL": Comparison("LessOrEqual"),
}
WITH_ACTIVATION: dict[str, BinaryOperation] = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div"}
REDUCTIONS: dict[str, ReduceOperation] = {"SUM": "Sum", "REDUCE_MAX": "Max", "REDUCE_MIN": "Min", "REDUCE_PROD": "Prod"}
OVER_AN_EMPTY_AXIS = {"REDUCE_MAX": float(np.finfo("float32").min), "REDUCE_MIN": float(np.finfo("float32").max)}


@converts(*WITHOUT_OPTIONS)
def plain(op: OperatorContext) -> None:
    op.add_result(WITHOUT_OPTIONS[op.code], *op.operands())


@converts(*WITH_ACTIVATION)
def binary(op: OperatorContext) -> None:
    # pot_scale_int16 is ignored. It only selects a shortcut for power-of-two scales, and the real values are the same.
    operation = WITH_ACTIVATION[op.code]
    fused = op.options(f"{operation}Options").FusedActivationFunction()
    if op.code == "MUL" and op.declared.dtype.kind == "c":
        add_complex_product(op)
    else:
        op.add_result(ElementwiseBinary(operation), *op.operands(), fused=fused)


@converts("ADD_N")
def add_all(op: OperatorContext) -> None:
    total, *others, last = op.operands()
    for other in others:
        total = op.add(ElementwiseBinary("Add"), total, other, role="partial")
    op.add_result(ElementwiseBinary("Add"), total, last)


@converts("SELECT")
def select(op: OperatorContext) -> None:
    """Convert SELECT. Unlike in SELECT_V2, a vector of conditions runs along the first axis."""
    condition, a, b = op.operands()
    if condition.rank == 1 < a.rank:
        condition = op.add(layers.Reshape((-1, *[1] * (a.rank - 1))), condition, role="condition")
    op.add_result(layers.Select(), condition, a, b)


@converts("ATAN2")
def angle(op: OperatorContext) -> None:
    """Convert ATAN2, the angle of the point (x, y). For x < 0 it differs from atan(y / x) by pi."""
    y, x = op.operands()
    slope = op.select(op.compare("Equal", y, 0), y, op.binary("Div", y, x))
    half_turn = op.select(op.compare("Less", y, 0), op.constant(-np.pi, y.dtype), np.pi)
    op.add_result(ElementwiseBinary("Add"), op.unary("Atan", slope), op.select(op.compare("Less", x, 0), half_turn, 0))


@converts("GELU")
def gelu(op: OperatorContext) -> None:
    op.add_result(Activation("GeluTanh" if op.options("GeluOptions").Approximate() else "Gelu"), op.operand(0))


@converts("L2_NORMALIZATION")
def l2_normalization(op: OperatorContext) -> None:
    op.add_result(layers.L2Normalization(), op.operand(0), fused=op.options("L2NormOptions").FusedActivationFunction())


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response(op: OperatorContext) -> None:
    options = op.options("LocalResponseNormalizationOptions")
    layer = layers.Normalization(2 * options.Radius() + 1, options.Alpha(), options.Beta(), options.Bias())
    op.add_result(layer, op.operand(0))


@converts("LEAKY_RELU")
def leaky_relu(op: OperatorContext) -> None:
    op.add_result(Activation("LeakyReLu", op.options("LeakyReluOptions").Alpha()), op.operand(0))


@converts("SOFTMAX")
def softmax(op: OperatorContext) -> None:
    op.add_result(Softmax(op.options("SoftmaxOptions").Beta()), op.operand(0))


@converts("QUANTIZE")
def quantize(op: OperatorContext) -> None:
    x, file = op.operand(0), op.builder.file
    if x.dtype == "int32":
        scale, zero_point = file.sum_quantization(op.index(0))
        x = op.add(Activation("Linear", scale, -scale * zero_point), op.cast(x, "float32"), role="real")
    if op.declared.dtype != "int32":
        op.add_result(Quantize(op.declared.dtype.name), x)
        return
    scale, zero_point = file.sum_quantization(op.operator.outputs[0])
    real = op.add(Dequantize(), x, role="real")
    steps = op.add(Activation("Linear", 1 / scale, zero_point), real, role="steps")
    op.add_result(Cast("int32"), op.add(ElementwiseUnary("Round"), steps, role="rounded"))


@converts("DEQUANTIZE")
def dequantize(op: OperatorContext) -> None:
    """Convert DEQUANTIZE. If its operand is a constant, the weights are decoded now and no layer is added."""
    info, value = op.stored(0)
    if value is None:
        op.add_result(Dequantize(), op.operand(0))
        return
    if info.quantization:
        info.quantization.check(value.shape, info.dtype)
    spend(4 * value.size, "decoding it")
    op.builder.decoded[op.operator.outputs[0]] = info.dequantize(value)


@converts("CAST")
def cast(op: OperatorContext) -> None:
    """Convert CAST. A float outside the integer type's range is clamped, and NaN becomes the highest value."""
    dtype = op.declared.dtype
    x = op.builder.labelled(op.operand(0), TensorInfo((), dtype))
    if x.dtype.kind == "c":
        if dtype.kind == "c":
            op.set_output(0, x)
            return
        x = op.add(layers.ComplexPart("Real"), x)
    if not (dtypes.is_float(x.dtype) and dtype.kind in "iu"):
        op.add_result(Cast(dtype.name), x)
        return
    x, limits = x if x.dtype == "float64" else op.cast(x, "float32"), np.iinfo(dtype)
    is_number = op.add(Comparison("Equal"), x, x, role="is_number")
    x = op.add(layers.Select(), is_number, x, op.number(np.inf, x), role="numbers")
    if dtype.itemsize <= 2:  # the Cast layer already saturates for the wider types
        x = op.add(Activation("BoundedReLu", limits.max, limits.min), x, role="clamp")
    op.add_result(Cast(dtype.name), x)


@converts("RIGHT_SHIFT")
def right_shift(op: OperatorContext) -> None:
    """Convert RIGHT_SHIFT. The shift is clamped to the range from 0 to the type's width minus 1."""
    x, count = op.operands()
    op.add_result(layers.Bitwise("ShiftRight"), x, op.add(Activation("BoundedReLu", 8 * x.dtype.itemsize - 1), count))


@converts("BITCAST")
def bitcast(op: OperatorContext) -> None:
    op.add_result(layers.Bitcast(op.declared.dtype.name), op.plain(op.operand(0)))


@converts("DENSIFY")
def densify(op: OperatorContext) -> None:
    op.builder.decoded[op.operator.outputs[0]] = op.parameter(0, "operand")


@converts("MEAN", *REDUCTIONS)
def reduce(op: OperatorContext) -> None:
    axes, keep_dims = op.integers(1, "list of axes"), op.options("ReducerOptions").KeepDims()
    layer = Mean(axes, keep_dims) if op.code == "MEAN" else Reduce(REDUCTIONS[op.code], axes, keep_dims)
    if op.declared.dtype == "float32":
        layer = replace(layer, of_nothing=OVER_AN_EMPTY_AXIS.get(op.code))
    op.add_result(layer, op.operand(0))


@converts("REDUCE_ANY", "REDUCE_ALL")
def reduce_bools(op: OperatorContext) -> None:
    axes, keep_dims = op.integers(1, "list of axes"), op.options("ReducerOptions").KeepDims()
    layer = Reduce("Max" if op.code == "REDUCE_ANY" else "Min", axes, keep_dims)
    layer = replace(layer, of_nothing=float(op.code == "REDUCE_ALL"))
    op.add_result(Cast("bool"), op.add(layer, op.add(Cast("float32"), op.operand(0), role="cast"), role="reduce"))


@converts("CUMSUM")
def cumulative_sum(op: OperatorContext) -> None:
    options = op.options("CumsumOptions")
    op.add_result(layers.CumSum(op.integer(1, "axis"), options.Exclusive(), options.Reverse()), op.operand(0))


@converts("TOPK_V2")
def top_k(op: OperatorContext) -> None:
    layer, *operands = sized.top_k(op.values, layers.TopK(0, dtype="int32"), op.operand(0), op.scalar_setting(1))
    outputs = op.operator.outputs
    if len(outputs) < 2 or (index_type := op.builder.file.info(outputs[1]).dtype) == "int32":
        op.add_result(layer, *operands)
        return
    values, indices = op.add(layer, *operands)
    op.set_output(0, values)
    op.set_output(1, op.cast(indices, index_type))


@converts("ONE_HOT")
def one_hot(op: OperatorContext) -> None:
    indices = op.operand(0)
    axis = shapes.resolve_axis(op.options("OneHotOptions").Axis(), indices.rank + 1)
    start, step = op.constant(0, indices.dtype), op.constant(1, indices.dtype)
    classes = op.add(*sized.count(op.values, start, op.scalar_setting(1), step), role="range")
    classes = composed.along(op, classes, axis, indices.rank + 1)
    hot = op.compare("Equal", op.add(layers.ExpandDims(axis), indices, role="indices"), classes)
    op.add_result(layers.Select(), hot, op.operand(2), op.operand(3))


@converts("ARG_MAX", "ARG_MIN")
def arg_min_max(op: OperatorContext) -> None:
    layer = ArgMinMax("Max" if op.code == "ARG_MAX" else "Min", op.integer(1, "axis"), op.declared.dtype.name)
    op.add_result(layer, op.operand(0))
