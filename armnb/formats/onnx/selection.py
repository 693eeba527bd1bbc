"""This module converts the ONNX operators whose output shapes depend on their operands' values, and RoiAlign."""

from typing import Any

from armnb import layers
from armnb.formats import composed
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Tensor


def _flat(emit: OnnxEmitter, x: Tensor) -> Tensor:
    return x if x.rank == 1 else emit.reshape(x, -1)


@converts("NonZero")
def non_zero(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = op.operand(0)
    return emit.transpose(emit.add(layers.NonZero(), x if x.rank else _flat(emit, x), is_main=True), (1, 0))


@converts("Compress")
def compress(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, axis = op.stored(0), op.attribute("axis", None)
    chosen = emit.add(layers.Squeeze(1), emit.add(layers.NonZero(), op.operand(1)))
    return emit.add(layers.Gather(axis or 0), _flat(emit, x) if axis is None else x, chosen)


@converts("Unique")
def unique(op: OperatorContext, emit: OnnxEmitter) -> Any:
    x, axis = op.operand(0), op.attribute("axis", None)
    return emit.add(layers.Unique(axis or 0, bool(op.attribute("sorted", 1))), _flat(emit, x) if axis is None else x)


@converts("NonMaxSuppression")
def non_max_suppression(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    layer = layers.NonMaxSuppression(0, 0.0, center_boxes=bool(op.require("center_point_box", 0, 1)))
    positions = {"most": 2, "iou_threshold": 3, "score_threshold": 4}
    fields = {name: op.operand(position) for name, position in positions.items() if op.has(position)}
    return composed.suppression(emit, layer, op.operand(0), op.operand(1), **fields)[0]


@converts("RoiAlign")
def roi_align(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    modes = ("half_pixel", "output_half_pixel") if op.opset >= 16 else ("output_half_pixel",)
    layer = layers.RoiAlign(
        (op.attribute("output_height", 1), op.attribute("output_width", 1)),
        op.attribute("spatial_scale", 1.0),
        op.attribute("sampling_ratio", 0),
        "Max" if op.require("mode", "avg", "max") == "max" else "Average",
        half_pixel=op.require("coordinate_transformation_mode", *modes) == "half_pixel",
    )
    return emit.on_image(layer, *op.operands())
