"""This module converts the ONNX operators that read or write at positions given by an operand."""

from armnb import layers
from armnb.formats import composed, sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Tensor, shapes


@converts("Gather", "GatherElements")
def gather(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(getattr(layers, op.code)(op.attribute("axis", 0)), op.stored(0), op.operand(1))


@converts("GatherND")
def gather_nd(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(layers.GatherNd(op.attribute("batch_dims", 0)), op.stored(0), op.operand(1))


@converts("Scatter", "ScatterElements", "ScatterND")
def scatter(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    function = op.attribute("reduction", "none").replace("none", "Update")
    if op.code == "ScatterND":
        return emit.add(layers.ScatterNd(function), *op.operands())
    return emit.add(layers.ScatterElements(function, op.attribute("axis", 0)), *op.operands())


@converts("OneHot")
def one_hot(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    indices, depth = emit.cast(op.operand(0), "int64"), emit.scalar(emit.cast(op.operand(1), "int64"))
    axis = shapes.resolve_axis(op.attribute("axis", -1), indices.rank + 1)
    indices = emit.select(emit.compare("Less", indices, 0), emit.binary("Add", indices, depth), indices)
    classes = emit.add(*sized.count(emit.values, emit.constant(0, "int64"), depth, emit.constant(1, "int64")))
    classes = emit.reshape(classes, 0, *[1] * (indices.rank - axis))
    off, on = (emit.add(layers.Gather(), op.operand(2), emit.constant(position)) for position in (0, 1))
    return emit.select(emit.compare("Equal", emit.add(layers.ExpandDims(axis), indices), classes), on, off)


@converts("TensorScatter")
def tensor_scatter(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    """Convert TensorScatter, which writes each batch entry's update into a cache, starting at that entry's position."""
    cache, update, axis = op.operand(0), op.operand(1), op.attribute("axis", -2)
    places = emit.positions(update, axis)
    if op.has(2):
        places = emit.binary("Add", places, composed.along(emit, op.operand(2), 0, update.rank))
    if op.require("mode", "linear", "circular") == "circular":
        places = emit.binary("FloorMod", places, emit.size(cache, axis))
    return emit.add(layers.ScatterElements("Update", axis), cache, composed.spread_like(emit, places, update), update)


@converts("ReverseSequence")
def reverse_sequence(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    axes = op.attribute("batch_axis", 1), op.attribute("time_axis", 0)
    return composed.reversed_sequences(emit, op.stored(0), op.operand(1), *axes)
