"""This module writes the TFLite operators that rearrange, pick or make elements."""

import numpy as np
import tflite

from armnb import layers
from armnb.formats.composed import FAR
from armnb.graph import Tensor, shapes
from armnb.layers.shuffling import BlockLayer
from armnb.layers.slicing import SlicingLayer
from armnb.writers.composer import unnamed
from armnb.writers.rules import Results, Step, fixed_size
from armnb.writers.tflite.writer import TfliteWriter, writes

MOST_COMPARED = 256


def _constant_shape(out: TfliteWriter, y: Tensor) -> Tensor | None:
    """Return y's shape as a constant, which XNNPACK needs. A free size is -1, and with several the result is None."""
    sizes = [dim if isinstance(dim, int) else -1 for dim in y.shape]
    return out.indices(sizes) if sizes.count(-1) <= (0 not in sizes) else None


@writes(layers.Reshape, waits_for=["shape"])
def reshape(out: TfliteWriter, step: Step) -> Results:
    x, shape = step.x, _constant_shape(out, step.y)
    if shape is None:
        shape = out.setting(step, "shape", "int32")
        if step.layer.copy_zeros and x.rank:
            axes = out.indices(np.minimum(np.arange(step.y.rank), x.rank - 1))
            old = out.add(layers.Gather(), out.add(layers.Shape(), x), axes)
            shape = out.select(out.compare("Equal", shape, 0), old, shape)
    return out.operator("RESHAPE", [x, shape], step.y)


@writes(layers.Squeeze)
def squeeze(out: TfliteWriter, step: Step) -> Results:
    if step.layer.axes and (shape := _constant_shape(out, step.y)):
        return out.operator("RESHAPE", [step.x, shape], step.y)
    return out.operator("SQUEEZE", [step.x], step.y, SqueezeDims=np.array(step.layer.axes, np.int32))


@writes(layers.ExpandDims)
def expand_dims(out: TfliteWriter, step: Step) -> Results:
    if shape := _constant_shape(out, step.y):
        return out.operator("RESHAPE", [step.x, shape], step.y)
    return out.operator("EXPAND_DIMS", [step.x, out.indices(step.layer.axis % step.y.rank)], step.y)


@writes(layers.Transpose)
def transpose(out: TfliteWriter, step: Step) -> Results:
    return out.operator("TRANSPOSE", [step.x, out.indices(step.layer.order(step.x.rank))], step.y)


@writes(BlockLayer)
def blocks(out: TfliteWriter, step: Step) -> Results:
    if step.layer.channels_first:
        return None
    code = "DEPTH_TO_SPACE" if isinstance(step.layer, layers.DepthToSpace) else "SPACE_TO_DEPTH"
    return out.operator(code, step.inputs, step.y, BlockSize=step.layer.block_size)


@writes(layers.SpaceToBatchNd, layers.BatchToSpaceNd, waits_for=["padding", "crops"])
def batches(out: TfliteWriter, step: Step) -> Results:
    layer = step.layer
    if step.x.rank not in (3, 4) or len(layer.block_shape) != step.x.rank - 2:
        return None
    code, field = (
        ("SPACE_TO_BATCH_ND", "padding") if isinstance(layer, layers.SpaceToBatchNd) else ("BATCH_TO_SPACE_ND", "crops")
    )
    return out.operator(code, [step.x, out.indices(layer.block_shape), out.setting(step, field, "int32")], step.y)


@writes(layers.Concat)
def concat(out: TfliteWriter, step: Step) -> Results:
    parts = [x for x in step.inputs if x.shape[step.layer.axis] != 0] or [step.x]
    return out.operator("CONCATENATION", parts, step.y, Axis=step.layer.axis % step.y.rank) if parts[1:] else parts[0]


@writes(layers.Splitter, waits_for=["parts"])
def split(out: TfliteWriter, step: Step) -> Results:
    layer, axis = step.layer, out.indices(step.layer.axis % step.x.rank)
    if len(step.outputs) == 1:
        return [step.x]
    lengths = {y.shape[layer.axis] for y in step.outputs}
    is_even = not step.waiting and (isinstance(layer.parts, int) or (len(lengths) == 1 and None not in lengths))
    if is_even and step.x.dtype != "int64":
        return out.operator("SPLIT", [axis, step.x], step.outputs, NumSplits=len(step.outputs))
    sizes = (
        out.indices([fixed_size(y, layer.axis) for y in step.outputs])
        if is_even
        else out.setting(step, "parts", "int32")
    )
    return out.operator("SPLIT_V", [step.x, sizes, axis], step.outputs, NumSplits=len(step.outputs))


@writes(layers.ReverseV2)
def reverse(out: TfliteWriter, step: Step) -> Results:
    y = step.x
    for axis in step.layer.axes:
        y = out.operator("REVERSE_V2", [y, out.indices([axis % y.rank])], unnamed(step.y))
    return y


@writes(SlicingLayer, waits_for=["begin", "end", "stride", "size"])
def cut(out: TfliteWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if step.waiting and isinstance(layer, layers.Slice):
        return out.operator("SLICE", [x, *(out.setting(step, name, "int32") for name in ("begin", "size"))], step.y)
    if step.waiting:
        return _cut_at_run_time(out, step)
    cuts = layer.slices(x.rank)
    if all(part.step == 1 and not part.start and part.stop is None for part in cuts):
        return x
    if shapes.is_fixed(x.shape) and all(part.step == 1 for part in cuts):
        begin = [part.indices(size)[0] for part, size in zip(cuts, x.sizes, strict=True)]
        return out.operator("SLICE", [x, out.indices(begin), out.indices(step.y.shape)], step.y)
    bounds = [np.clip([getattr(part, end) or 0 for part in cuts], -FAR, FAR) for end in ("start", "stop", "step")]
    masks = [
        sum(1 << axis for axis, part in enumerate(cuts) if getattr(part, end) is None) for end in ("start", "stop")
    ]
    return out.operator("STRIDED_SLICE", [x, *map(out.indices, bounds)], step.y, BeginMask=masks[0], EndMask=masks[1])


def _cut_at_run_time(out: TfliteWriter, step: Step) -> Tensor:
    """Write a slice whose bounds are tensors.

    TFLite needs bounds for every axis. The bounds of the axes that are not sliced are masked.
    """
    x, layer = step.x, step.layer
    axes = [axis % x.rank for axis in (range(len(layer.begin)) if layer.axes is None else layer.axes)]
    places = out.indices([axes.index(axis) if axis in axes else len(axes) for axis in range(x.rank)])

    def for_every_axis(name: str) -> Tensor:
        given = out.cast(out.clipped(out.setting(step, name, "int64"), -FAR, FAR), "int32")
        return out.add(layers.Gather(), out.joined([given, out.indices([1])], 0), places)

    whole = sum(1 << axis for axis in range(x.rank) if axis not in axes)
    bounds = map(for_every_axis, ("begin", "end", "stride"))
    return out.operator("STRIDED_SLICE", [x, *bounds], step.y, BeginMask=whole, EndMask=whole)


@writes(layers.Pad, waits_for=["widths"])
def pad(out: TfliteWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if layer.mode in ("Edge", "Wrap") or not x.rank:
        return None
    operands = [x, out.setting(step, "widths", "int32")]
    if layer.mode != "Constant":
        return out.operator("MIRROR_PAD", operands, step.y, Mode=getattr(tflite.MirrorPadMode, layer.mode.upper()))
    if (value := step.y.quantize(layer.value)) == step.y.quantize(0):
        return out.operator("PAD", operands, step.y)
    return out.operator("PADV2", [*operands, out.constant(value, None, step.y.quantization)], step.y)


@writes(layers.Tile, waits_for=["multiples"])
def tile(out: TfliteWriter, step: Step) -> Results:
    return out.operator("TILE", [step.x, out.setting(step, "multiples", "int32")], step.y) if step.x.rank else step.x


@writes(layers.BroadcastTo, waits_for=["shape"])
def broadcast(out: TfliteWriter, step: Step) -> Results:
    """Write a broadcast.

    TFLite needs the result's full shape. The layer's `shape` may be shorter, or have a 1 where the operand is larger.
    """
    x, y = step.x, step.y
    if not y.rank:
        return x
    if shapes.is_fixed(y.shape):
        return out.operator("BROADCAST_TO", [x, out.indices(y.shape)], y)
    wanted = out.setting(step, "shape", "int32")
    wanted = out.padded(wanted, [(y.rank - wanted.size, 0)], 1)
    if x.rank:
        own = out.padded(out.add(layers.Shape(), x), [(y.rank - x.rank, 0)], 1)
        wanted = out.select(out.compare("Equal", wanted, 1), own, wanted)
    return out.operator("BROADCAST_TO", [x, wanted], y)


@writes(layers.UpdateSlice)
def update_slice(out: TfliteWriter, step: Step) -> Results:
    return None if step.x.dtype == "uint8" else out.operator("DYNAMIC_UPDATE_SLICE", step.inputs, step.y)


def _from_the_start(out: TfliteWriter, indices: Tensor, sizes: Tensor) -> Tensor:
    """Convert negative indices to count from the start, because LiteRT refuses negative indices."""
    if indices.value is not None and (indices.value >= 0).all():
        return indices
    return out.select(
        out.compare("Less", indices, 0), out.binary("Add", indices, out.cast(sizes, indices.dtype)), indices
    )


@writes(layers.Gather)
def gather(out: TfliteWriter, step: Step) -> Results:
    (x, indices), axis = step.inputs, step.layer.axis % step.x.rank
    operands = [x, _from_the_start(out, indices, out.scalar(out.size(x, axis)))]
    return out.operator("GATHER", operands, step.y, Axis=axis, BatchDims=step.layer.batch_dims)


@writes(layers.GatherNd)
def gather_nd(out: TfliteWriter, step: Step) -> Results:
    x, indices = step.inputs
    if step.layer.batch_dims:
        return None
    return out.operator(
        "GATHER_ND", [x, _from_the_start(out, indices, out.sizes(x, 0, fixed_size(indices, -1)))], step.y
    )


@writes(layers.ScatterNd)
def scatter(out: TfliteWriter, step: Step) -> Results:
    """Write a scatter. TFLite's only scatter adds its updates to zeros."""
    function, (x, indices, updates) = step.layer.function, step.inputs
    if function not in ("Add", "Update"):
        return None
    if x.dtype == bool:
        return out.in_types(step, {"bool": "int32"})
    if indices.rank == 1:
        indices, updates = out.expanded(indices, 0), out.expanded(updates, 0)
    places = out.cast(_from_the_start(out, indices, out.sizes(x, 0, fixed_size(indices, -1))), "int32")

    def scattered(values: Tensor) -> Tensor:
        return out.operator("SCATTER_ND", [places, values, out.add(layers.Shape(), x)], unnamed(x, values.dtype))

    if function == "Add":
        return out.binary("Add", x, scattered(updates))
    is_written = out.compare("Greater", scattered(out.filled(out.sizes(updates), 1, "int32")), 0)
    return out.select(is_written, scattered(_last_for_each_place(out, places, updates)), x)


def _last_for_each_place(out: TfliteWriter, places: Tensor, updates: Tensor) -> Tensor:
    """Return the updates, with 0 for each that a later update overwrites. This compares every pair of positions."""
    if not shapes.is_fixed(places.shape) or (count := places.size // places.sizes[-1]) > MOST_COMPARED:
        out.note("LiteRT adds up the updates for one position, so no index may repeat")
        return updates
    rows = out.reshape(places, count, -1)
    differs = out.cast(out.compare("NotEqual", out.expanded(rows, 0), out.expanded(rows, 1)), "int32")
    distances = out.binary("Add", out.add(layers.Reduce("Sum", 2), differs), out.indices(np.tri(count)))
    is_last = out.compare("Greater", out.add(layers.Reduce("Min", 1), distances), 0)
    kept = out.select(out.expanded(is_last, 1), out.reshape(updates, count, -1), 0)
    return out.reshaped(kept, updates.shape, out.sizes(updates))


@writes(layers.Shape)
def shape(out: TfliteWriter, step: Step) -> Results:
    return out.operator("SHAPE", step.inputs, step.y, OutType=getattr(tflite.TensorType, step.y.dtype.name.upper()))


@writes(layers.Fill, waits_for=["shape"])
def fill(out: TfliteWriter, step: Step) -> Results:
    value = out.constant(step.layer.value, step.y.dtype)
    return out.operator("FILL", [out.setting(step, "shape", "int32"), value], step.y)


@writes(layers.Range, waits_for=["start", "limit", "step"])
def count(out: TfliteWriter, step: Step) -> Results:
    bounds = [out.scalar(out.setting(step, name, step.y.dtype)) for name in ("start", "limit", "step")]
    return out.operator("RANGE", bounds, step.y)
