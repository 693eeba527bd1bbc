"""This module writes ONNX's matrix products, including those whose weights stay in 8 bits or fewer."""

import numpy as np

from armnb import layers
from armnb.formats.onnx.quantized_weights import INT8_ACCURACY
from armnb.graph import Tensor, TensorInfo
from armnb.layers.quantized_weights import pack_bits
from armnb.writers.composer import FLOAT, unnamed
from armnb.writers.lowerings.products import narrow_weights, steps_in_range
from armnb.writers.onnx.attention import GroupQueryAttention
from armnb.writers.onnx.unsigned import could_saturate, plus_128
from armnb.writers.onnx.writer import OnnxWriter, writes
from armnb.writers.rules import Results, Step

BLOCK_SIZES = (16, 32, 64, 128, 256)  # the block sizes that ONNX Runtime's MatMulNBits accepts


@writes(layers.FullyConnected)
def fully_connected(out: OnnxWriter, step: Step) -> Results:
    layer, (x, weights, *bias) = step.layer, step.inputs
    depth, channels = weights.sizes[1 - layer.output_axis], weights.sizes[layer.output_axis]
    # A quantized product has to add its bias before it rounds, which only a Gemm does.
    if step.y.rank == 2 or (bias and out.stored_weights(weights)):
        rows = x if x.rank == 2 and (layer.keep_dims or x.shape[1] == depth) else out.reshape(x, -1, depth)
        like = step.y if step.y.rank == 2 else step.y.reshaped((None, channels))
        if bias or layer.transpose_weights:
            y = out.operator("Gemm", [rows, weights, *bias], like, transB=int(layer.transpose_weights))
        else:
            y = out.operator("MatMul", [rows, weights], like)
        if step.y.rank == 2:
            return y
        return out.reshaped(y, step.y.shape, out.vector(out.sizes(x, 0, -1), channels))
    matrix = out.transposed(weights, (1, 0)) if layer.transpose_weights else weights
    y = out.operator("MatMul", [x, matrix], unnamed(step.y) if bias else step.y)
    return out.binary("Add", y, bias[0]) if bias else y


@writes(layers.BatchMatMul)
def batch_matmul(out: OnnxWriter, step: Step) -> Results:
    swaps = step.layer.transpose_x, step.layer.transpose_y
    operands = [out.swapped(x, -1, -2) if swap else x for x, swap in zip(step.inputs, swaps, strict=True)]
    return out.operator("MatMul", operands, step.y)


@writes(layers.Einsum)
def einsum(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Einsum", step.inputs, step.y, equation=step.layer.equation)


@writes(GroupQueryAttention)
def grouped_attention(out: OnnxWriter, step: Step) -> Results:
    given = dict(zip(step.layer.places, step.inputs, strict=True))
    operands = [given.get(place) for place in range(max(given) + 1)]
    return out.operator("com.microsoft.GroupQueryAttention", operands, step.outputs, **dict(step.layer.options))


@writes(layers.QuantizedFullyConnected)
def with_narrow_weights(out: OnnxWriter, step: Step) -> Results:
    layer = step.layer
    if step.x.dtype != FLOAT or any(tensor.value is None for tensor in step.inputs[1:4]):
        return None
    if layer.rounding in ("Tensor", "Row") and (layer.bits, layer.blocks) == (8, 1):
        y = _on_integers(out, step)
        return out.binary("Add", y, step.inputs[4]) if step.inputs[4:] else y
    return _in_blocks(out, step)


def _on_integers(out: OnnxWriter, step: Step) -> Tensor:
    """Write the nodes of ONNX Runtime's own dynamic quantization, or the same with a scale for each row."""
    x, (weights, scales, zero_points) = step.x, narrow_weights(step)
    # "Tensor" is ONNX Runtime's own form, so it is left as it is
    if step.layer.rounding == "Row" and could_saturate(weights):
        weights, zero_points = plus_128(weights), plus_128(zero_points)
    matrix = out.constant(weights.T, name=step.inputs[1].name)
    scale, zero = (
        out.constant(table.ravel() if table.size > 1 else table.reshape(())) for table in (scales, zero_points)
    )
    sums = unnamed(step.y, "int32")
    if step.layer.rounding == "Tensor" or set(x.shape[:-1]) <= {1}:
        like = [unnamed(x, "uint8"), TensorInfo((), FLOAT), TensorInfo((), np.dtype("uint8"))]
        steps, x_scale, x_zero = out.operator("DynamicQuantizeLinear", [x], like)
        y = out.cast(out.operator("MatMulInteger", [steps, matrix, x_zero, zero], sums), FLOAT)
    else:
        steps, x_scale, x_zero = steps_in_range(out, x, -1)
        y = out.cast(out.operator("MatMulInteger", [out.cast(steps, "uint8"), matrix, None, zero], sums), FLOAT)
        totals = out.constant((weights.astype(np.int64) - zero_points).sum(axis=1), FLOAT)
        y = out.binary("Sub", y, out.binary("Mul", x_zero, totals))
    return out.binary("Mul", y, out.binary("Mul", x_scale, scale))


def _in_blocks(out: OnnxWriter, step: Step) -> Tensor | None:
    """Write ONNX Runtime's MatMulNBits, or return None if it would not round the input as the layer does."""
    layer, (weights, scales, zero_points) = step.layer, narrow_weights(step)
    size = layer.block_size if layer.blocks > 1 or layer.rounding == "Block" else BLOCK_SIZES[1]
    if layer.rounding not in ("Float", "Block") or size not in BLOCK_SIZES or layer.bits == 2:
        return None
    rows, blocks, block_bytes = len(weights), -(-layer.width // size), size * layer.bits // 8
    if weights.dtype == np.int8:
        weights, zero_points = plus_128(weights), plus_128(zero_points)
    padded = np.pad(weights, [(0, 0), (0, blocks * block_bytes - weights.shape[1])]).reshape(rows, blocks, block_bytes)
    scales, zero_points = (np.broadcast_to(table, (rows, blocks)) for table in (scales, zero_points))
    is_symmetric = (zero_points == 2 ** (layer.bits - 1)).all()
    operands = [step.x, out.constant(padded, name=step.inputs[1].name), out.constant(scales)]
    operands += [] if is_symmetric else [out.constant(pack_bits(zero_points, layer.bits))]
    options = {"K": layer.width, "N": rows, "bits": layer.bits, "block_size": size}
    options["accuracy_level"] = INT8_ACCURACY if layer.rounding == "Block" else 0
    y = out.operator("com.microsoft.MatMulNBits", operands, step.y, **options)
    return out.binary("Add", y, step.inputs[4]) if step.inputs[4:] else y
