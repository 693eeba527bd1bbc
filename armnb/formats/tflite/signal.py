"""This module converts TFLite's Fourier transform, its operators on complex numbers, and the filter bank SVDF."""

from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import composed
from armnb.formats.tflite.context import ACTIVATIONS, FUSED_FUNCTIONS, OperatorContext, converts
from armnb.formats.tflite.windowed import layer_weights
from armnb.graph import TensorInfo

PARTS: dict[str, Any] = {"REAL": "Real", "IMAG": "Imag", "COMPLEX_ABS": "Abs"}
FLOAT = TensorInfo((), np.dtype("float32"))


@converts("RFFT2D")
def real_transform(op: OperatorContext) -> None:
    op.add_result(*composed.fourier(op, layers.Fourier((-2, -1), onesided=True), op.operand(0), *op.settings(1)))


@converts(*PARTS)
def part(op: OperatorContext) -> None:
    op.add_result(layers.ComplexPart(PARTS[op.code]), op.operand(0))


def add_complex_product(op: OperatorContext) -> None:
    """Add the layers of a MUL of complex64."""
    (a, b), (c, d) = ([op.add(layers.ComplexPart(name), x) for name in ("Real", "Imag")] for x in op.operands())
    real = op.binary("Sub", op.binary("Mul", a, c), op.binary("Mul", b, d))
    imaginary = op.binary("Add", op.binary("Mul", a, d), op.binary("Mul", b, c))
    op.add_result(layers.Bitcast("complex64"), op.add(layers.Stack(-1), real, imaginary))


@converts("SVDF")
def svdf(op: OperatorContext) -> None:
    """Convert SVDF.

    Each filter takes a weighted sum of the input's features, and then a weighted sum of its own recent results. Each
    output is the sum of `rank` filters.
    """
    options, x, state = op.options("SVDFOptions"), op.operand(0), op.operand(4)
    time_info, time_weights = op.constant_weights(2)
    (filters, memory), rank = time_weights.shape, options.Rank()
    if rank < 1 or filters % rank:
        raise FileError(f"its {filters} filters do not divide by its rank {rank}")
    encoding = {"quantization": state.quantization, "dtype": state.dtype} if x.quantization else {}
    newest = op.add(layers.FullyConnected(transpose_weights=True), x, layer_weights(op, x), role="features", **encoding)
    older = op.add(layers.StridedSlice((1,), (None,), axes=(2,)), op.reshape(state, 0, filters, memory), role="older")
    history = op.add(layers.Concat(2), older, op.add(layers.ExpandDims(2), newest), role="history")
    op.builder.assigned[op.index(4)] = op.reshape(history, 0, filters * memory)

    real = op.add(layers.Dequantize(), history) if history.quantization else history
    weighted = op.binary("Mul", real, op.number(time_info.dequantize(time_weights), FLOAT, "time_weights"))
    y = op.add(layers.Reduce("Sum", 2), op.reshape(weighted, 0, filters // rank, rank * memory))
    if op.has(3) and state.quantization and time_info.quantization:
        step = state.quantization.scales() * time_info.quantization.scales()
        y = op.binary("Add", y, op.number(op.parameter(3, "bias") * step, FLOAT, "bias"))
    elif op.has(3):
        y = op.binary("Add", y, op.operand(3, "bias"))

    function = FUSED_FUNCTIONS.get(options.FusedActivationFunction(), "unknown")
    if x.quantization:  # LiteRT applies no activation here; converters start the output's range at 0 instead
        op.add_result(layers.Quantize(op.declared.dtype.name), y)
    elif function == "NONE":
        op.set_output(0, y)
    elif function in ACTIVATIONS:
        op.add_result(ACTIVATIONS[function], y)
    else:
        raise UnsupportedError(f"armnb lacks its activation {function}")
