"""Elementwise operators, conversions and reductions."""

from armnb.formats.tflite.builder import ACTIVATIONS, Site, converts
from armnb.graph import Layer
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


@converts(*WITHOUT_OPTIONS)
def plain(site: Site) -> None:
    site.emit(WITHOUT_OPTIONS[site.code], *site.operands())


@converts(*WITH_ACTIVATION)
def binary(site: Site) -> None:
    # pot_scale_int16 only picks a shortcut for scales that are powers of two; the real values are the same.
    operation = WITH_ACTIVATION[site.code]
    fused = site.options(f"{operation}Options").FusedActivationFunction()
    site.emit(ElementwiseBinary(operation), *site.operands(), fused=fused)


@converts("LEAKY_RELU")
def leaky_relu(site: Site) -> None:
    site.emit(Activation("LeakyReLu", site.options("LeakyReluOptions").Alpha()), site.operand(0))


@converts("SOFTMAX")
def softmax(site: Site) -> None:
    site.emit(Softmax(site.options("SoftmaxOptions").Beta()), site.operand(0))


@converts("QUANTIZE")
def quantize(site: Site) -> None:
    site.emit(Quantize(site.declared.dtype.name), site.operand(0))


@converts("DEQUANTIZE")
def dequantize(site: Site) -> None:
    """On a constant this only unpacks weights that were stored small, so it is done now."""
    info, value = site.stored(0)
    if value is None:
        site.emit(Dequantize(), site.operand(0))
        return
    if info.quantization:
        info.quantization.check(value.shape, info.dtype)
    site.builder.decoded[site.operator.outputs[0]] = info.dequantize(value)


@converts("CAST")
def cast(site: Site) -> None:
    site.emit(Cast(site.declared.dtype.name), site.operand(0))


@converts("MEAN", *REDUCTIONS)
def reduce(site: Site) -> None:
    axes, keep_dims = site.integers(1, "list of axes"), site.options("ReducerOptions").KeepDims()
    layer = Mean(axes, keep_dims) if site.code == "MEAN" else Reduce(REDUCTIONS[site.code], axes, keep_dims)
    site.emit(layer, site.operand(0))


@converts("ARG_MAX", "ARG_MIN")
def arg_min_max(site: Site) -> None:
    layer = ArgMinMax("Max" if site.code == "ARG_MAX" else "Min", site.integer(1, "axis"), site.declared.dtype.name)
    site.emit(layer, site.operand(0))
