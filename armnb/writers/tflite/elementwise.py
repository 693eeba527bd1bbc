"""This module writes TFLite's elementwise operators and conversions."""

import numpy as np

from armnb import layers
from armnb.graph import Tensor, dtypes
from armnb.writers.composer import FLOAT, unnamed
from armnb.writers.rules import Results, Step
from armnb.writers.tflite.quantized import CLAMPS
from armnb.writers.tflite.writer import TfliteWriter, writes

ACTIVATIONS = {
    (0, 0, "Sigmoid"): "LOGISTIC",
    (1, 1, "TanH"): "TANH",
    (1, 0, "Elu"): "ELU",
    (0, 0, "HardSwish"): "HARD_SWISH",
    (0, 0, "Square"): "SQUARE",
}
"""Maps an Activation's two coefficients and its function to the TFLite operator."""
UNARY = {
    name: name.upper() for name in ("Abs", "Exp", "Sqrt", "Rsqrt", "Neg", "Log", "Sin", "Cos", "Ceil", "Round", "Sign")
}
WITH_ACTIVATION = ("Add", "Sub", "Mul", "Div")
BINARY = {name: name.upper() for name in (*WITH_ACTIVATION, "Maximum", "Minimum")} | {
    "SqDiff": "SQUARED_DIFFERENCE", "Power": "POW", "FloorDiv": "FLOOR_DIV", "FloorMod": "FLOOR_MOD"
}  # fmt: skip
COMPARISONS = {
    "Equal": "EQUAL", "NotEqual": "NOT_EQUAL", "Greater": "GREATER", "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS", "LessOrEqual": "LESS_EQUAL",
}  # fmt: skip


@writes(layers.Activation)
def activation(out: TfliteWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if not (x.quantization or dtypes.is_float(x.dtype)):
        return None
    if layer.function == "LeakyReLu":
        return out.operator("LEAKY_RELU", [x], step.y, Alpha=layer.coefficients[0])
    if layer.function in ("Gelu", "GeluTanh"):
        return out.operator("GELU", [x], step.y, Approximate=layer.function == "GeluTanh")
    code = CLAMPS.get(layer.bounds) or ACTIVATIONS.get((*layer.coefficients, layer.function))
    return out.operator(code, [x], step.y) if code else None


@writes(layers.ElementwiseUnary)
def unary(out: TfliteWriter, step: Step) -> Results:
    operation, x = step.layer.operation, step.x
    if operation == "LogicalNot":
        return out.operator("LOGICAL_NOT", [x], step.y)
    if operation == "Atan":  # ATAN2 does not broadcast
        return out.operator("ATAN2", [x, out.filled(out.sizes(x), 1, x.dtype)], step.y)
    has_kernel = operation in UNARY and (dtypes.is_float(x.dtype) or operation == "Neg")
    return out.operator(UNARY[operation], [x], step.y) if has_kernel else None


@writes(layers.Floor)
def floor(out: TfliteWriter, step: Step) -> Results:
    return out.operator("FLOOR", step.inputs, step.y)


@writes(layers.ElementwiseBinary)
def binary(out: TfliteWriter, step: Step) -> Results:
    operation, (a, b) = step.layer.operation, step.inputs
    if operation not in BINARY or (operation == "SqDiff" and a.dtype == "int64"):
        return None
    if a.dtype == "int64" and operation in ("Div", "FloorDiv", "Power"):
        out.note("LiteRT has this operation for int32 and not for int64, so its values must fit int32")
        return out.in_types(step, {"int64": "int32"})
    if operation == "Power" and b.value is not None and a.shape == step.y.shape and (b.value == 2).all():
        return out.binary("Mul", a, a)  # XNNPACK can run MUL
    return out.operator(
        BINARY[operation], step.inputs, step.y, **(out.fused(step) if operation in WITH_ACTIVATION else {})
    )


@writes(layers.Comparison)
def comparison(out: TfliteWriter, step: Step) -> Results:
    operands = [out.cast(x, "int32") if x.dtype == bool else x for x in step.inputs]
    return out.operator(COMPARISONS[step.layer.operation], operands, step.y)


@writes(layers.LogicalBinary)
def logical(out: TfliteWriter, step: Step) -> Results:
    return out.operator("LOGICAL_AND" if step.layer.operation == "LogicalAnd" else "LOGICAL_OR", step.inputs, step.y)


@writes(layers.Bitwise)
def bitwise(out: TfliteWriter, step: Step) -> Results:
    if step.x.dtype.itemsize > 4:
        return None
    return out.operator("BITWISE_XOR", step.inputs, step.y) if step.layer.operation == "Xor" else None


@writes(layers.Prelu)
def prelu(out: TfliteWriter, step: Step) -> Results:
    return out.operator("PRELU", step.inputs, step.y) if step.x.shape == step.y.shape and step.x.rank <= 4 else None


@writes(layers.Select)
def select(out: TfliteWriter, step: Step) -> Results:
    return out.operator("SELECT_V2", step.inputs, step.y)


@writes(layers.Cast)
def cast(out: TfliteWriter, step: Step) -> Results:
    x, y = step.x, step.y
    if "uint64" in (x.dtype.name, y.dtype.name):
        return None
    if dtypes.is_float(x.dtype) and y.dtype.kind in "iu" and y.dtype.itemsize < 4:  # LiteRT would saturate, not wrap
        x = out.cast(x, "int32")
    return out.operator("CAST", [x], y)


def _is_usual(x: Tensor) -> bool:
    """Return whether QUANTIZE and DEQUANTIZE take this encoding."""
    assert x.quantization
    is_symmetric = not x.quantization.zero_points().any()
    return x.quantization.axis is None and (x.dtype.itemsize == 1 or (x.dtype == "int16" and is_symmetric))


@writes(layers.Quantize)
def quantize(out: TfliteWriter, step: Step) -> Results:
    x, y = step.x, step.y
    if x.same_encoding(y):
        return x
    if x.quantization and x.dtype.itemsize == y.dtype.itemsize == 1 and _is_usual(y):
        return out.operator("QUANTIZE", [x], y)
    real = out.cast(out.real(x), FLOAT)
    if _is_usual(y):
        return out.operator("QUANTIZE", [real], y)
    assert y.quantization
    limits, scales, zero_points = np.iinfo(y.dtype), y.quantization.scales(y.rank), y.quantization.zero_points(y.rank)
    steps = out.binary(
        "Add", out.unary("Round", out.binary("Div", real, out.constant(scales))), out.constant(zero_points, FLOAT)
    )
    return out.copied(out.clipped(steps, limits.min, limits.max), y)


@writes(layers.Dequantize)
def dequantize(out: TfliteWriter, step: Step) -> Results:
    x = step.x
    if not x.quantization:
        return out.cast(x, FLOAT)
    if _is_usual(x):
        return out.operator("DEQUANTIZE", [x], step.y)
    steps = out.binary("Sub", out.copied(x, unnamed(x, FLOAT)), out.constant(x.quantization.zero_points(x.rank), FLOAT))
    return out.binary("Mul", steps, out.constant(x.quantization.scales(x.rank)))


@writes(layers.Reinterpret)
def reinterpret(out: TfliteWriter, step: Step) -> Results:
    return step.x if step.x.same_encoding(step.y) else out.copied(step.x, step.y)


@writes(layers.Bitcast)
def bitcast(out: TfliteWriter, step: Step) -> Results:
    return out.operator("BITCAST", step.inputs, step.y)


@writes(layers.ComplexPart)
def complex_part(out: TfliteWriter, step: Step) -> Results:
    return out.operator({"Real": "REAL", "Imag": "IMAG", "Abs": "COMPLEX_ABS"}[step.layer.part], step.inputs, step.y)


@writes(layers.Fourier, waits_for=["lengths"])
def fourier(out: TfliteWriter, step: Step) -> Results:
    """Write a Fourier transform.

    LiteRT has only the transform of a real signal along its last two axes, at lengths that are powers of two.
    """
    layer, x = step.layer, step.x
    axes = [axis % x.rank for axis in layer.axes]
    if not layer.onesided or layer.inverse or len(axes) > 2 or (len(axes) == 2 and axes != [x.rank - 2, x.rank - 1]):
        return None
    given = out.setting(step, "lengths", "int64") if layer.lengths or step.waiting else None
    lengths = given or out.vector(*(out.size(x, axis) for axis in axes))
    if lengths.value is not None and (lengths.value & (lengths.value - 1)).any():
        return None
    if len(axes) == 2:
        return out.operator("RFFT2D", [x, out.cast(lengths, "int32")], step.y)
    rows = out.expanded(out.swapped(x, axes[0], -1), -2)
    like = step.y.reshaped((*rows.shape[:-1], step.y.shape[axes[0]]))
    y = out.operator("RFFT2D", [rows, out.cast(out.vector(1, lengths), "int32")], like)
    parts = out.add(layers.Squeeze(-3), out.add(layers.Bitcast("float32"), y))
    return out.add(layers.Bitcast("complex64"), out.swapped(parts, axes[0], -2))


@writes(layers.Random, waits_for=["shape"])
def random(out: TfliteWriter, step: Step) -> Results:
    if step.x in out.fed:  # the runtime's numbers would not depend on the caller's key
        return None
    out.note("the runtime draws random numbers of its own, from the same distribution")
    code = "RANDOM_UNIFORM" if step.layer.distribution == "Uniform" else "RANDOM_STANDARD_NORMAL"
    return out.operator(code, [out.setting(step, "shape", "int32")], step.y)
