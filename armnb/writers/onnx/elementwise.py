"""This module writes ONNX's elementwise operators and conversions."""

from typing import Any

from armnb import layers
from armnb.graph import dtypes
from armnb.writers.composer import FLOAT, unnamed
from armnb.writers.onnx.writer import OnnxWriter, writes
from armnb.writers.rules import Results, Step

UNARY = {name: name for name in (
    "Abs", "Exp", "Sqrt", "Neg", "Log", "Sin", "Ceil", "Round", "Sign", "Reciprocal", "Erf", "Cos", "Tan", "Asin",
    "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh",
)} | {"LogicalNot": "Not"}  # fmt: skip
BINARY = {"Add": "Add", "Sub": "Sub", "Mul": "Mul", "Div": "Div", "Maximum": "Max", "Minimum": "Min", "Power": "Pow"}


@writes(layers.Activation)
def activation(out: OnnxWriter, step: Step) -> Results:
    function, (a, b) = step.layer.function, step.layer.coefficients
    if not dtypes.is_float(step.x.dtype):
        return None
    if function == "BoundedReLu":
        return out.operator("Clip", [step.x, *(out.constant(bound, step.x.dtype) for bound in (b, a))], step.y)
    forms: dict[str, tuple[str, dict[str, Any]]] = {
        "Sigmoid": ("Sigmoid", {}),
        "ReLu": ("Relu", {}),
        "SoftReLu": ("Softplus", {}),
        "LeakyReLu": ("LeakyRelu", {"alpha": a}),
        "Elu": ("Elu", {"alpha": a}),
        "HardSwish": ("HardSwish", {}),
        "HardSigmoid": ("HardSigmoid", {"alpha": a, "beta": b}),
        "Gelu": ("Gelu", {}),
        "GeluTanh": ("Gelu", {"approximate": "tanh"}),
    }
    if (function, a, b) == ("TanH", 1, 1):
        return out.operator("Tanh", [step.x], step.y)
    return out.operator(forms[function][0], [step.x], step.y, **forms[function][1]) if function in forms else None


@writes(layers.ElementwiseUnary)
def unary(out: OnnxWriter, step: Step) -> Results:
    code = UNARY.get(step.layer.operation)
    return out.operator(code, step.inputs, step.y) if code else None


@writes(layers.Floor)
def floor(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Floor", step.inputs, step.y)


@writes(layers.ElementwiseBinary)
def binary(out: OnnxWriter, step: Step) -> Results:
    operation, is_float = step.layer.operation, dtypes.is_float(step.y.dtype)
    if operation == ("TruncMod" if is_float else "FloorMod"):
        return out.operator("Mod", step.inputs, step.y, fmod=int(is_float))
    return out.operator(BINARY[operation], step.inputs, step.y) if operation in BINARY else None


@writes(layers.Comparison)
def comparison(out: OnnxWriter, step: Step) -> Results:
    (a, b), operation = step.inputs, step.layer.operation
    if operation == "NotEqual":
        return out.operator("IsNaN", [a], step.y) if a is b and dtypes.is_float(a.dtype) else None
    operands = [out.cast(x, "int32") if x.dtype == bool else x for x in step.inputs]
    return out.operator(operation, operands, step.y)


@writes(layers.LogicalBinary)
def logical(out: OnnxWriter, step: Step) -> Results:
    return out.operator(step.layer.operation.removeprefix("Logical"), step.inputs, step.y)


@writes(layers.Bitwise)
def bitwise(out: OnnxWriter, step: Step) -> Results:
    operation = step.layer.operation
    return None if operation.startswith("Shift") else out.operator(f"Bitwise{operation}", step.inputs, step.y)


@writes(layers.Prelu)
def prelu(out: OnnxWriter, step: Step) -> Results:
    return out.operator("PRelu", step.inputs, step.y) if step.x.shape == step.y.shape else None


@writes(layers.Select)
def select(out: OnnxWriter, step: Step) -> Results:
    condition, *choices = step.inputs
    if step.y.dtype != bool:
        return out.operator("Where", step.inputs, step.y)
    return out.cast(out.select(condition, *(out.cast(x, "int32") for x in choices)), "bool")


@writes(layers.Cast)
def cast(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Cast", step.inputs, step.y, to=step.y.dtype)


@writes(layers.Quantize)
def quantize(out: OnnxWriter, step: Step) -> Results:
    return out.quantized(out.dequantized(step.x) if step.x.quantization else out.cast(step.x, FLOAT), step.y)


@writes(layers.Dequantize)
def dequantize(out: OnnxWriter, step: Step) -> Results:
    return out.dequantized(step.x) if step.x.quantization else out.cast(step.x, FLOAT)


@writes(layers.Reinterpret)
def reinterpret(out: OnnxWriter, step: Step) -> Results:
    """Write a Reinterpret, which needs no operator: in ONNX a scale is an operand, not part of a tensor."""
    return step.x


@writes(layers.Bitcast)
def bitcast(out: OnnxWriter, step: Step) -> Results:
    x, y = step.x, step.y
    if {x.dtype.name, y.dtype.name} == {"float32", "complex64"}:
        return x
    is_relabelled = x.dtype.kind in "iu" and y.dtype.kind in "iu" and x.dtype.itemsize == y.dtype.itemsize
    return out.cast(x, y.dtype) if is_relabelled or x.dtype == y.dtype else None


@writes(layers.ComplexPart)
def complex_part(out: OnnxWriter, step: Step) -> Results:
    parts = out.add(layers.Bitcast("float32"), step.x)
    if step.layer.part == "Abs":
        return out.operator("ReduceL2", [parts, out.integers([-1])], step.y, keepdims=0)
    return out.add(layers.Gather(-1), parts, out.integers(int(step.layer.part == "Imag")))


@writes(layers.Fourier, waits_for=["lengths"])
def fourier(out: OnnxWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if layer.onesided and layer.inverse:
        return None
    signal = out.add(layers.Bitcast("float32"), x) if x.dtype.kind == "c" else out.expanded(x, -1)
    lengths = out.setting(step, "lengths", "int64") if layer.lengths or step.waiting else None
    like = unnamed(step.y.reshaped((*[None] * x.rank, 2)), FLOAT)
    for position, axis in reversed(list(enumerate(layer.axes))):
        length = lengths and out.add(layers.Gather(), lengths, out.integers(position))
        options = {"inverse": int(layer.inverse), "onesided": int(layer.onesided and position == len(layer.axes) - 1)}
        signal = out.operator("DFT", [signal, length, out.integers(axis % x.rank)], like, **options)
    return signal


@writes(layers.Random, waits_for=["shape"])
def random(out: OnnxWriter, step: Step) -> Results:
    if step.x in out.fed:  # the runtime's numbers would not depend on the caller's key
        return None
    out.note("the runtime draws random numbers of its own, from the same distribution")
    shaped = out.operator("ConstantOfShape", [out.setting(step, "shape", "int64")], unnamed(step.y, FLOAT))
    return out.operator(f"Random{step.layer.distribution}Like", [shaped], step.y, dtype=step.y.dtype)
