"""This module writes the ONNX operators that rearrange, pick or make elements."""

import numpy as np

from armnb import layers
from armnb.graph import Tensor, shapes
from armnb.layers.indexing import ScatterLayer
from armnb.layers.slicing import SlicingLayer
from armnb.writers.composer import unnamed
from armnb.writers.onnx.writer import OnnxWriter, writes
from armnb.writers.rules import Results, Step

FIRST, LAST = -(2**63), 2**63 - 1
REDUCTIONS = {"Update": "none", "Add": "add", "Max": "max", "Min": "min", "Mul": "mul"}


@writes(layers.Reshape, waits_for=["shape"])
def reshape(out: OnnxWriter, step: Step) -> Results:
    layer = step.layer
    keeps_zeros = not layer.copy_zeros and (step.waiting or 0 in layer.shape)
    options = {"allowzero": 1} if keeps_zeros else {}
    return out.operator("Reshape", [step.x, out.setting(step, "shape", "int64")], step.y, **options)


@writes(layers.Squeeze)
def squeeze(out: OnnxWriter, step: Step) -> Results:
    axes = sorted({axis % step.x.rank for axis in step.layer.axes})
    return out.operator("Squeeze", [step.x, *([out.integers(axes)] if axes else [])], step.y)


@writes(layers.ExpandDims)
def expand_dims(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Unsqueeze", [step.x, out.integers([step.layer.axis % step.y.rank])], step.y)


@writes(layers.Flatten)
def flatten(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Flatten", step.inputs, step.y, axis=step.layer.axis)


@writes(layers.Transpose)
def transpose(out: OnnxWriter, step: Step) -> Results:
    return out.transpose(step.x, step.layer.order(step.x.rank))


@writes(layers.DepthToSpace)
def depth_to_space(out: OnnxWriter, step: Step) -> Results:
    mode = "CRD" if step.layer.channels_first else "DCR"
    return out.on_image("DepthToSpace", step, blocksize=step.layer.block_size, mode=mode) if _is_float(step) else None


@writes(layers.SpaceToDepth)
def space_to_depth(out: OnnxWriter, step: Step) -> Results:
    suits = _is_float(step) and not step.layer.channels_first
    return out.on_image("SpaceToDepth", step, blocksize=step.layer.block_size) if suits else None


def _is_float(step: Step) -> bool:
    return step.x.dtype in ("float32", "float64")


@writes(layers.Concat)
def concat(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Concat", step.inputs, step.y, axis=step.layer.axis % step.y.rank)


@writes(layers.Splitter, waits_for=["parts"])
def split(out: OnnxWriter, step: Step) -> Results:
    axis = step.layer.axis % step.x.rank
    if shapes.is_fixed(lengths := tuple(y.shape[axis] for y in step.outputs)):
        sizes = out.integers(lengths)
    elif isinstance(step.layer.parts, int) and not step.waiting:
        return out.operator("Split", [step.x], step.outputs, axis=axis, num_outputs=step.layer.parts)
    else:
        given = out.setting(step, "parts", "int64")
        rest = out.binary("Sub", out.size(step.x, axis), out.add(layers.Reduce("Sum"), out.activation("ReLu", given)))
        sizes = out.select(out.compare("Less", given, 0), rest, given)
    return out.operator("Split", [step.x, sizes], step.outputs, axis=axis)


@writes(SlicingLayer, waits_for=["begin", "end", "stride", "size"])
def cut(out: OnnxWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if step.waiting:
        return out.operator("Slice", [x, *_computed_bounds(out, step)], step.y)
    bounds = []
    for axis, (size, part) in enumerate(zip(x.shape, layer.slices(x.rank), strict=True)):
        if part.step == 1 and not part.start and part.stop is None:
            continue
        # an empty slice; going backwards from before the axis, ONNX would take one element
        if isinstance(size, int) and not range(size)[part]:
            bounds.append((0, 0, axis, 1))
        else:
            start, stop = (0, LAST) if part.step > 0 else (-1, FIRST)
            bounds.append(
                (start if part.start is None else part.start, stop if part.stop is None else part.stop, axis, part.step)
            )
    return out.operator("Slice", [x, *map(out.integers, zip(*bounds, strict=True))], step.y) if bounds else x


def _computed_bounds(out: OnnxWriter, step: Step) -> list[Tensor]:
    begin = out.setting(step, "begin", "int64")
    if isinstance(step.layer, layers.Slice):
        size = out.setting(step, "size", "int64")
        return [begin, out.select(out.compare("Less", size, 0), LAST, out.binary("Add", begin, size))]
    axes = out.integers(range(begin.size) if step.layer.axes is None else step.layer.axes)
    return [begin, out.setting(step, "end", "int64"), axes, out.setting(step, "stride", "int64")]


@writes(layers.Pad, waits_for=["widths"])
def pad(out: OnnxWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if layer.mode == "Symmetric" or not x.rank:
        return None
    pads = out.reshape(out.transposed(out.setting(step, "widths", "int64"), (1, 0)), -1)
    value = [out.constant(layer.value, x.dtype)] if layer.mode == "Constant" and layer.value else []
    return out.operator("Pad", [x, pads, *value], step.y, mode=layer.mode.lower())


@writes(layers.Tile, waits_for=["multiples"])
def tile(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Tile", [step.x, out.setting(step, "multiples", "int64")], step.y) if step.x.rank else step.x


@writes(layers.BroadcastTo, waits_for=["shape"])
def broadcast(out: OnnxWriter, step: Step) -> Results:
    return out.operator("Expand", [step.x, out.setting(step, "shape", "int64")], step.y)


@writes(layers.Gather)
def gather(out: OnnxWriter, step: Step) -> Results:
    return None if step.layer.batch_dims else out.operator("Gather", step.inputs, step.y, axis=step.layer.axis)


@writes(layers.GatherNd)
def gather_nd(out: OnnxWriter, step: Step) -> Results:
    operands = [step.x, out.cast(step.inputs[1], "int64")]
    return out.operator("GatherND", operands, step.y, batch_dims=step.layer.batch_dims)


@writes(layers.GatherElements)
def gather_elements(out: OnnxWriter, step: Step) -> Results:
    return out.operator("GatherElements", step.inputs, step.y, axis=step.layer.axis)


@writes(ScatterLayer)
def scatter(out: OnnxWriter, step: Step) -> Results:
    layer, (x, indices, updates) = step.layer, step.inputs
    if layer.function not in REDUCTIONS:
        return None
    operands, reduction = [x, out.cast(indices, "int64"), updates], REDUCTIONS[layer.function]
    if isinstance(layer, layers.ScatterNd):
        return out.operator("ScatterND", operands, step.y, reduction=reduction)
    return out.operator("ScatterElements", operands, step.y, axis=layer.axis, reduction=reduction)


@writes(layers.Shape)
def shape(out: OnnxWriter, step: Step) -> Results:
    return out.cast(out.operator("Shape", step.inputs, unnamed(step.y, "int64")), step.y.dtype)


@writes(layers.Fill, waits_for=["shape"])
def fill(out: OnnxWriter, step: Step) -> Results:
    value = np.array([step.layer.value], step.y.dtype)
    return out.operator("ConstantOfShape", [out.setting(step, "shape", "int64")], step.y, value=value)


@writes(layers.Range, waits_for=["start", "limit", "step"])
def count(out: OnnxWriter, step: Step) -> Results:
    bounds = [out.scalar(out.setting(step, name, step.y.dtype)) for name in ("start", "limit", "step")]
    return out.operator("Range", bounds, step.y)
