"""This module converts the ONNX operators that compute on floats, but store their weights in 8 bits or fewer."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.products import product
from armnb.formats.onnx.schema import Operator
from armnb.graph import Array, Tensor
from armnb.graph.limits import spend
from armnb.layers import QuantizedFullyConnected, QuantizedGather
from armnb.layers.quantized_weights import QuantizedWeightsLayer, pack_bits, unpack_bits

INT8_ACCURACY = 4
"""The `accuracy_level` at which a file allows its inputs to be rounded to 8 bits."""


def _tables(op: OperatorContext, layer: QuantizedWeightsLayer, rows: int, scales_at: int) -> tuple[Array, Array]:
    """Return the scales at operand `scales_at` and the zero points at the next operand, each as [rows, blocks]."""
    scales = op.value(scales_at, "scale").astype(np.float32, copy=False).reshape(rows, layer.blocks)
    if not op.has(scales_at + 1):
        return scales, np.full((1, 1), 2 ** (layer.bits - 1), np.uint8)
    zero_points = op.value(scales_at + 1, "zero point").reshape(rows, -1)
    return scales, unpack_bits(zero_points, layer.bits, layer.blocks) if zero_points.dtype == np.uint8 else zero_points


@converts("com.microsoft.MatMulNBits")
def matmul_n_bits(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.require("weight_prepacked", 0)
    if op.has(4):
        raise UnsupportedError("its blocks are reordered by g_idx; quantize the model again without act-order")
    x, channels, bits = op.operand(0), op.attribute("N"), op.attribute("bits", 4)
    # accuracy_level is the lowest accuracy that the file accepts, so computing in floats is always allowed.
    may_round = op.attribute("accuracy_level", 0) == INT8_ACCURACY and bits < 8
    layer = QuantizedFullyConnected(
        op.attribute("K"), bits, op.attribute("block_size"), "Block" if may_round else "Float"
    )
    weights = op.value(1, "weights").reshape(channels, -1)[:, : -(-layer.width * bits // 8)]
    scales, zero_points = _tables(op, layer, channels, 2)
    bias = [op.operand(5)] if op.has(5) else []
    if zero_points.dtype != np.uint8:  # the zero points may be fractions, so the weights must become floats
        spend(4 * channels * layer.width, "its weights as floats")
        real = emit.constant(layer.dequantized(weights, scales, zero_points.astype(np.float32)), x.dtype)
        return emit.add(layers.FullyConnected(transpose_weights=True, keep_dims=True), x, real, *bias)
    constants = emit.constant(weights, name=op.stored(1).name), emit.constant(scales), emit.constant(zero_points)
    return emit.add(layer, x, *constants, *bias)


@converts("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    bits, block_size, table = op.attribute("bits", 4), op.attribute("block_size", 128), op.value(0, "table")
    if table.ndim != 2 or (op.attribute("gather_axis", 0) % 2, op.attribute("quantize_axis", 1) % 2) != (0, 1):
        raise UnsupportedError("armnb supports it only for a matrix, with gather_axis 0 and quantize_axis 1")
    if op.has_4_bit_integers(0):
        layer, shift = QuantizedGather(table.shape[1], 4, block_size), 8 if table.dtype == np.int8 else 0
        scales, table = op.value(2, "scale").astype(np.float32), pack_bits(table + shift, 4)
        zero_points = ((op.value(3, "zero point") if op.has(3) else np.zeros((1, 1), int)) + shift).astype(np.uint8)
    else:
        layer = QuantizedGather(table.shape[1] * 8 // bits, bits, block_size)
        scales, zero_points = _tables(op, layer, len(table), 2)
    weights = emit.constant(table, name=op.stored(0).name)
    rows = emit.add(layer, weights, op.operand(1), emit.constant(scales), emit.constant(zero_points), is_main=True)
    return emit.cast(rows, op.operand(2).dtype)


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    weights = op.value(1, "weights")
    if weights.ndim != 2:
        raise UnsupportedError(f"armnb takes its weights as one matrix, not with the shape {list(weights.shape)}")
    spend(weights.nbytes, "transposing its weights")
    zero_points = op.value(3, "zero point") if op.has(3) else np.zeros(1, weights.dtype)
    tables = (emit.constant(table.reshape(-1, 1)) for table in (op.value(2, "scale").astype(np.float32), zero_points))
    layer, bias = QuantizedFullyConnected(len(weights), rounding="Tensor"), [op.operand(4)] if op.has(4) else []
    return emit.add(layer, op.operand(0), emit.constant(weights.T, name=op.stored(1).name), *tables, *bias)


@converts("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    """Convert MatMulIntegerToFloat by computing in floats.

    This handles only an input that was not quantized by a DynamicQuantizeLinear. The usual case is joined earlier.
    """

    def real(position: int) -> Tensor:
        steps = emit.cast(op.operand(position), "float32")
        if op.has(4 + position):
            steps = emit.binary("Sub", steps, emit.cast(op.operand(4 + position), "float32"))
        return emit.binary("Mul", steps, emit.cast(op.operand(2 + position), "float32"))

    if op.operand(0).dtype.itemsize > 1 or op.operand(1).dtype.itemsize > 1:
        raise FileError("its first two operands must be 8-bit integers")
    y = emit.cast(product(emit, real(0), real(1)), op.operand(2).dtype)
    return emit.binary("Add", y, op.operand(6)) if op.has(6) else y


def with_dynamic_products_joined(
    operators: list[Operator], outputs: list[str], constant_shape: Callable[[str], tuple[int, ...] | None]
) -> dict[int, Operator | None]:
    """Find the quantized products written by ONNX Runtime's `quantize_dynamic`, and join each into one operator.

    Such a product is a DynamicQuantizeLinear, a MatMulInteger, a Cast, and a Mul by the product of both scales. One
    DynamicQuantizeMatMul replaces the MatMulInteger. The result maps an operator's index to its replacement, or to None
    if the operator is removed.
    """
    writers = {name: index for index, operator in enumerate(operators) for name in operator.outputs}
    reads = Counter([*outputs, *(name for operator in operators for name in operator.reads())])
    changes: dict[int, Operator | None] = {}

    def writer(name: str, code: str) -> Operator | None:
        return operators[writers[name]] if name in writers and operators[writers[name]].code == code else None

    def join(index: int, output: str, x: str, x_scale: str, x_zero: str, *constants: str) -> bool:
        """Replace one product, and return whether that was possible.

        `constants` are the weights, their scale, their zero point and any bias.
        """
        rounding, found = writer(x, "DynamicQuantizeLinear"), [constant_shape(name) for name in constants if name]
        if not rounding or rounding.outputs != (x, x_scale, x_zero) or None in found:
            return False
        weights, *tables = (shape or () for shape in found)
        if len(weights) != 2 or any(shape not in ((), (1,), weights[1:]) for shape in tables):
            return False
        inputs = rounding.inputs[0], *constants
        changes[index] = replace(
            operators[index], code="com.microsoft.DynamicQuantizeMatMul", inputs=inputs, outputs=(output,)
        )
        return True

    for index, operator in enumerate(operators):
        if operator.code == "com.microsoft.MatMulIntegerToFloat" and len(operator.inputs) >= 5 and operator.outputs:
            x, weights, x_scale, scale, x_zero, *rest = operator.inputs
            if join(index, operator.outputs[0], x, x_scale, x_zero, weights, scale, *rest):
                reads.subtract([x, x_scale, x_zero])
        elif operator.code == "Mul" and len(operator.inputs) == 2 and operator.outputs:
            cast, scaling = writer(operator.inputs[0], "Cast"), writer(operator.inputs[1], "Mul")
            sums = cast and len(cast.inputs) == 1 and writer(cast.inputs[0], "MatMulInteger")
            if not (cast and sums and scaling and len(sums.inputs) >= 3 and len(scaling.inputs) == 2):
                continue
            (x, weights, x_zero, *zero), (x_scale, scale) = sums.inputs, scaling.inputs
            is_private = reads[cast.inputs[0]] == reads[operator.inputs[0]] == 1
            if is_private and join(
                writers[cast.inputs[0]], operator.outputs[0], x, x_scale, x_zero, weights, scale, *zero
            ):
                changes[index] = changes[writers[operator.inputs[0]]] = None
                reads.subtract([x, x_zero, operator.inputs[1]])
                if not reads[operator.inputs[1]]:
                    changes[writers[operator.inputs[1]]] = None
                    reads.subtract([x_scale])
    for index, operator in enumerate(operators) if changes else ():
        if operator.code == "DynamicQuantizeLinear" and not any(reads[name] for name in operator.outputs):
            changes[index] = None
    return changes
