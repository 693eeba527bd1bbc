"""This module converts the TFLite operators that return a tensor's shape, or make a tensor from a shape."""

from armnb import layers
from armnb.formats import sized
from armnb.formats.tflite.context import OperatorContext, converts


@converts("SHAPE", "RANK")
def measure(op: OperatorContext) -> None:
    op.add_result((layers.Shape if op.code == "SHAPE" else layers.Rank)(op.declared.dtype.name), op.operand(0))


@converts("FILL")
def fill(op: OperatorContext) -> None:
    (shape,), (_, value) = op.settings(0), op.stored(1)
    if value is None:
        op.add_result(*sized.broadcast(op.values, op.operand(1), shape))
    else:
        op.add_result(*sized.fill(op.values, shape, value.item(), value.dtype))


@converts("ZEROS_LIKE")
def zeros_like(op: OperatorContext) -> None:
    shape = op.add(layers.Shape(), op.operand(0), role="shape")
    op.add_result(*sized.fill(op.values, shape, 0, op.declared.dtype))


@converts("RANGE")
def count(op: OperatorContext) -> None:
    op.add_result(*sized.count(op.values, *op.settings(0, 1, 2)))


@converts("BROADCAST_ARGS")
def broadcast_shapes(op: OperatorContext) -> None:
    operands = op.operands()
    rank = max(vector.size for vector in operands)
    a, b = (op.add(layers.Pad(((rank - vector.size, 0),), 1), vector, role="padded") for vector in operands)
    op.add_result(layers.Select(), op.add(layers.Comparison("Equal"), a, op.number(1, a), role="is_one"), b, a)
