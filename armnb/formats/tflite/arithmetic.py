"""Elementwise operators, conversions and reductions."""

from dataclasses import replace

import numpy as np

from armnb import layers
from armnb.formats import sized
from armnb.formats.tflite.site import ACTIVATIONS, Site, converts
from armnb.graph import Layer, Tensor, TensorInfo, dtypes, shapes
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
def plain(site: Site) -> None:
    site.emit(WITHOUT_OPTIONS[site.code], *site.operands())


@converts(*WITH_ACTIVATION)
def binary(site: Site) -> None:
    # pot_scale_int16 only picks a shortcut for scales that are powers of two; the real values are the same.
    operation = WITH_ACTIVATION[site.code]
    fused = site.options(f"{operation}Options").FusedActivationFunction()
    site.emit(ElementwiseBinary(operation), *site.operands(), fused=fused)


@converts("ADD_N")
def add_all(site: Site) -> None:
    total, *others, last = site.operands()
    for other in others:
        total = site.helper(ElementwiseBinary("Add"), [total, other], "partial")
    site.emit(ElementwiseBinary("Add"), total, last)


@converts("SELECT")
def select(site: Site) -> None:
    """Unlike in SELECT_V2, a vector of conditions runs along the first axis."""
    condition, a, b = site.operands()
    if condition.rank == 1 < a.rank:
        condition = site.helper(layers.Reshape((-1, *[1] * (a.rank - 1))), [condition], "condition")
    site.emit(layers.Select(), condition, a, b)


@converts("GELU")
def gelu(site: Site) -> None:
    site.emit(Activation("GeluTanh" if site.options("GeluOptions").Approximate() else "Gelu"), site.operand(0))


@converts("L2_NORMALIZATION")
def l2_normalization(site: Site) -> None:
    site.emit(layers.L2Normalization(), site.operand(0), fused=site.options("L2NormOptions").FusedActivationFunction())


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response(site: Site) -> None:
    options = site.options("LocalResponseNormalizationOptions")
    layer = layers.Normalization(2 * options.Radius() + 1, options.Alpha(), options.Beta(), options.Bias())
    site.emit(layer, site.operand(0))


@converts("LEAKY_RELU")
def leaky_relu(site: Site) -> None:
    site.emit(Activation("LeakyReLu", site.options("LeakyReluOptions").Alpha()), site.operand(0))


@converts("SOFTMAX")
def softmax(site: Site) -> None:
    site.emit(Softmax(site.options("SoftmaxOptions").Beta()), site.operand(0))


@converts("QUANTIZE")
def quantize(site: Site) -> None:
    x, file = site.operand(0), site.builder.file
    if x.dtype == "int32":
        scale, zero_point = file.sum_quantization(site.index(0))
        x = site.helper(Activation("Linear", scale, -scale * zero_point), [_as_float32(site, x)], "real")
    if site.declared.dtype != "int32":
        site.emit(Quantize(site.declared.dtype.name), x)
        return
    scale, zero_point = file.sum_quantization(site.operator.outputs[0])
    real = site.helper(Dequantize(), [x], "real")
    steps = site.helper(Activation("Linear", 1 / scale, zero_point), [real], "steps")
    site.emit(Cast("int32"), site.helper(ElementwiseUnary("Round"), [steps], "rounded"))


def _as_float32(site: Site, x: Tensor) -> Tensor:
    return x if x.dtype == "float32" else site.helper(Cast("float32"), [x], "float")


@converts("DEQUANTIZE")
def dequantize(site: Site) -> None:
    """On a constant this only unpacks weights that were stored small, so it is done now."""
    info, value = site.stored(0)
    if value is None:
        site.emit(Dequantize(), site.operand(0))
        return
    if info.quantization:
        info.quantization.check(value.shape, info.dtype)
    spend(4 * value.size, "decoding it")
    site.builder.decoded[site.operator.outputs[0]] = info.dequantize(value)


@converts("CAST")
def cast(site: Site) -> None:
    """A float that the integer type cannot hold becomes the nearest that it can, and NaN the highest."""
    dtype = site.declared.dtype
    x = site.builder.labelled(site.operand(0), TensorInfo((), dtype))
    if not (dtypes.is_float(x.dtype) and dtype.kind in "iu"):
        site.emit(Cast(dtype.name), x)
        return
    x, limits = x if x.dtype == "float64" else _as_float32(site, x), np.iinfo(dtype)
    is_number = site.helper(Comparison("Equal"), [x, x], "is_number")
    x = site.helper(layers.Select(), [is_number, x, site.number(np.inf, x)], "numbers")
    if dtype.itemsize <= 2:  # a Cast saturates by itself for the wider types
        x = site.helper(Activation("BoundedReLu", limits.max, limits.min), [x], "clamp")
    site.emit(Cast(dtype.name), x)


@converts("DENSIFY")
def densify(site: Site) -> None:
    site.builder.decoded[site.operator.outputs[0]] = site.parameter(0, "operand")


@converts("MEAN", *REDUCTIONS)
def reduce(site: Site) -> None:
    axes, keep_dims = site.integers(1, "list of axes"), site.options("ReducerOptions").KeepDims()
    layer = Mean(axes, keep_dims) if site.code == "MEAN" else Reduce(REDUCTIONS[site.code], axes, keep_dims)
    if site.declared.dtype == "float32":
        layer = replace(layer, of_nothing=OVER_AN_EMPTY_AXIS.get(site.code))
    site.emit(layer, site.operand(0))


@converts("REDUCE_ANY", "REDUCE_ALL")
def reduce_bools(site: Site) -> None:
    axes, keep_dims = site.integers(1, "list of axes"), site.options("ReducerOptions").KeepDims()
    layer = Reduce("Max" if site.code == "REDUCE_ANY" else "Min", axes, keep_dims)
    layer = replace(layer, of_nothing=float(site.code == "REDUCE_ALL"))
    site.emit(Cast("bool"), site.helper(layer, [site.helper(Cast("float32"), [site.operand(0)], "cast")], "reduce"))


@converts("CUMSUM")
def cumulative_sum(site: Site) -> None:
    options = site.options("CumsumOptions")
    site.emit(layers.CumSum(site.integer(1, "axis"), options.Exclusive(), options.Reverse()), site.operand(0))


@converts("TOPK_V2")
def top_k(site: Site) -> None:
    layer, *operands = sized.top_k(site.known, layers.TopK(0, dtype="int32"), site.operand(0), site.scalar(1))
    builder, outputs, position = site.builder, site.operator.outputs, site.operator.index
    if len(outputs) < 2 or (index_type := builder.file.info(outputs[1]).dtype) == "int32":
        site.emit(layer, *operands)
        return
    _, indices = builder.attach_all(layer, operands, site.name, outputs[:1], position, own=1, like=[site.declared])
    builder.attach(Cast(index_type.name), [indices], f"{site.name}_indices", outputs[1:], position)


@converts("ONE_HOT")
def one_hot(site: Site) -> None:
    indices, depth = site.operand(0), site.integer(1, "depth")
    axis = shapes.resolve_axis(site.options("OneHotOptions").Axis(), indices.rank + 1)
    classes = site.helper(layers.Range(0, depth, 1, indices.dtype.name), [], "range")
    classes = site.helper(layers.Reshape((depth, *[1] * (indices.rank - axis))), [classes], "classes")
    hot = site.helper(
        Comparison("Equal"), [site.helper(layers.ExpandDims(axis), [indices], "indices"), classes], "equal"
    )
    site.emit(layers.Select(), hot, site.operand(2), site.operand(3))


@converts("ARG_MAX", "ARG_MIN")
def arg_min_max(site: Site) -> None:
    layer = ArgMinMax("Max" if site.code == "ARG_MAX" else "Min", site.integer(1, "axis"), site.declared.dtype.name)
    site.emit(layer, site.operand(0))
