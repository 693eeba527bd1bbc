"""This module reads the quantized weights of float operators (dynamic-range and blockwise), and keeps them
quantized.
"""

from typing import Any

import numpy as np

from armnb.errors import FileError
from armnb.formats.tflite.context import OperatorContext
from armnb.formats.tflite.schema import OPTIONAL
from armnb.graph import Array, Tensor
from armnb.layers.quantized_weights import pack_bits

LEAST_ROUNDED_ROW = 48  # the fewest terms in a convolution's sums for which rounding the input to 8 bits pays off


def narrow_matrix(op: OperatorContext, position: int) -> tuple[dict[str, Any], list[Tensor]] | None:
    """Return the layer parameters for a constant quantized matrix, and its weights, scales and zero points as tensors.

    Return None if the operand is anything else, or if the operator's result is not float32.
    """
    file, index = op.builder.file, op.index(position)
    if op.declared.dtype != "float32" or (found := _blockwise(op, index) or _by_row(op, position)) is None:
        return None
    codes, scales, zero_points, block_size = found
    bits = 8
    if narrow := file.narrow_range(index):
        bits = (narrow[1] - narrow[0]).bit_length()
        weights, zero_points = pack_bits(codes - narrow[0], bits), (zero_points - narrow[0]).astype(np.uint8)
    else:
        weights, zero_points = codes, zero_points.astype(codes.dtype)
    constants = [op.constant(values) for values in (weights, scales.astype(np.float32), zero_points)]
    return {"width": codes.shape[1], "bits": bits, "block_size": block_size}, constants


def narrow_filters(op: OperatorContext, x: Tensor) -> list[Tensor] | None:
    """Return the weights and scales for a QuantizedConvolution2d, or None if that layer does not suit the operator."""
    if x.dtype != "float32":
        return None
    info, codes = op.weights(1)
    steps = info.quantization
    if codes is None or codes.ndim != 4 or codes.dtype != "int8" or not steps or not codes.size:
        return None
    if op.declared.dtype != "float32" or x.shape[3:] != codes.shape[3:]:
        return None
    if steps.axis not in (None, 0) or steps.zero_points().any() or codes[0].size < LEAST_ROUNDED_ROW:
        return None
    steps.check(codes.shape, info.dtype)
    return [op.constant(codes), op.constant(np.broadcast_to(steps.scales(), len(codes)).copy())]


def _by_row(op: OperatorContext, position: int) -> tuple[Array, Array, Array, None] | None:
    info, codes = op.weights(position)
    if codes is None or not codes.size or info.dtype.itemsize > 1:
        return None
    if codes.ndim != 2 and not (op.code == "CONV_2D" and codes.shape[1:3] == (1, 1)):
        return None
    if not info.quantization or info.quantization.axis not in (None, 0):
        return None
    info.quantization.check(codes.shape, info.dtype)
    scales, zero_points = info.quantization.scales(), info.quantization.zero_points()
    return codes.reshape(len(codes), -1), scales.reshape(-1, 1), zero_points.reshape(-1, 1), None


def _blockwise(op: OperatorContext, index: int) -> tuple[Array, Array, Array, int] | None:
    file = op.builder.file
    if (details := file.block_details(index)) is None:
        return None
    scales_index, zero_points_index, block_size = details
    codes, scales = file.value(index), file.value(scales_index)
    zero_points = np.zeros((1, 1), np.int64) if zero_points_index == OPTIONAL else file.value(zero_points_index)
    if codes is None or scales is None or zero_points is None or codes.ndim != 2 or not codes.size:
        raise FileError("its blockwise weights must be a constant matrix, with constant scales")
    scales, zero_points = (x.reshape(len(codes) if x.size > 1 else 1, -1) for x in (scales, zero_points))
    return codes, scales, zero_points.astype(np.int64), block_size
