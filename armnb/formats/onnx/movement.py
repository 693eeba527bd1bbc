"""This module converts the ONNX operators that make, reshape, join or cut tensors."""

from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.composed import FAR
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import as_dtype
from armnb.graph import Tensor
from armnb.layers import StridedSlice, checks

CONSTANT_TYPES = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}


@converts("Constant")
def constant(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    name = next(iter(op.operator.attributes), "value")
    if "string" in name:
        raise UnsupportedError("it holds strings, and armnb supports only numbers")
    return emit.constant(op.attribute(name), CONSTANT_TYPES.get(name))


@converts("ConstantOfShape")
def constant_of_shape(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    value = op.attribute("value", np.zeros(1, np.float32))
    return emit.add(*sized.fill(emit.values, op.operand(0), value.item(), value.dtype))


@converts("Range")
def count(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("stash_type")
    return emit.add(*sized.count(emit.values, *map(emit.scalar, op.operands())))


@converts("EyeLike")
def eye(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, kind = op.stored(0), op.attribute("dtype", None)
    diagonal = emit.binary("Add", emit.positions(x, 0), op.attribute("k", 0))
    return emit.cast(emit.compare("Equal", diagonal, emit.positions(x, 1)), as_dtype(kind) if kind else x.dtype)


@converts("Trilu")
def triangle(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = op.operand(0)
    diagonal = emit.binary("Add", emit.positions(x, -2), emit.scalar(op.operand(1)) if op.has(1) else 0)
    side = "LessOrEqual" if op.attribute("upper", 1) else "GreaterOrEqual"
    return emit.select(emit.compare(side, diagonal, emit.positions(x, -1)), x, 0)


@converts("Shape")
def shape(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.sizes(op.stored(0), op.attribute("start", 0), op.attribute("end", None))


@converts("Size")
def size(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(layers.Reduce("Prod"), emit.sizes(op.stored(0)))


@converts("Reshape")
def reshape(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(*sized.reshape(emit.values, op.stored(0), op.operand(1), not op.attribute("allowzero", 0)))


@converts("Flatten")
def flatten(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(layers.Flatten(op.attribute("axis", 1)), op.stored(0))


@converts("Squeeze")
def squeeze(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(layers.Squeeze(op.setting("axes", 1, [])), op.stored(0))


@converts("Unsqueeze")
def unsqueeze(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, axes = op.stored(0), op.setting("axes", 1)
    for axis in sorted(checks.distinct_axes(axes, x.rank + len(axes))):
        x = emit.add(layers.ExpandDims(axis), x)
    return x


@converts("Transpose")
def transpose(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = op.stored(0)
    return emit.transpose(x, op.attribute("perm", range(x.rank)[::-1]))


@converts("Concat")
def concat(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    parts = [op.stored(position) for position in range(op.count)]
    is_uniform = all(part.same_encoding(parts[0]) for part in parts)
    return emit.add(layers.Concat(op.attribute("axis")), *(parts if is_uniform else op.operands()))


@converts("Split")
def split(op: OperatorContext, emit: OnnxEmitter) -> Any:
    x, axis, parts = op.stored(0), op.attribute("axis", 0), len(op.operator.outputs)
    if op.has(1) or op.attribute("split", None):
        return emit.add(*sized.split(emit.values, x, op.tensor_setting("split", 1), axis))
    if not op.attribute("num_outputs", None):
        return emit.add(layers.Splitter(parts, axis), x)
    each = emit.binary("Div", emit.binary("Add", emit.size(x, axis), parts - 1), parts)  # the last part may be smaller
    return emit.add(*sized.split(emit.values, x, emit.vector(*[each] * (parts - 1), -1), axis))


@converts("Slice")
def cut(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, begin, end = op.stored(0), op.tensor_setting("starts", 1), op.tensor_setting("ends", 2)
    axes = op.setting("axes", 3, list(range(begin.size)))
    stride = op.operand(4) if op.has(4) else emit.constant([1] * begin.size, "int64")
    begin = _clamped_start(emit, x, begin, axes, stride)
    if begin.value is not None and end.value is not None and stride.value is not None:
        steps = checks.listed(stride.value)
        ends = [
            None if bound * step > 0 and abs(bound) >= FAR else bound
            for bound, step in zip(end.value.tolist(), steps, strict=True)
        ]
        return emit.add(StridedSlice(tuple(begin.value.tolist()), tuple(ends), steps, axes), x)
    fields = (
        {"begin": begin, "end": end} if stride.value is not None else {"begin": begin, "end": end, "stride": stride}
    )
    steps = (1,) * len(axes) if stride.value is None else checks.listed(stride.value)
    layer = StridedSlice((0,) * len(axes), (0,) * len(axes), steps, axes)
    return emit.add(*sized.settle(emit.values, layer, [x], lambda: sized.opened(x, axes), **fields))


def _clamped_start(emit: OnnxEmitter, x: Tensor, begin: Tensor, axes: list[int], stride: Tensor) -> Tensor:
    """Clamp a slice's start, so that it does not lie before the first element of its axis.

    For a backward slice that starts before the axis, ONNX takes the first element, whereas Python takes nothing.
    """
    if stride.value is not None:
        is_backwards = stride.value < 0
        if not is_backwards.any() or (begin.value is not None and (begin.value[is_backwards] >= -1).all()):
            return begin
    sizes = emit.add(layers.Gather(), emit.sizes(x), emit.constant(axes, "int64"))
    return emit.binary("Maximum", emit.cast(begin, "int64"), emit.unary("Neg", sizes))


@converts("Expand")
def expand(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(*sized.broadcast(emit.values, op.stored(0), op.operand(1)))


@converts("Tile")
def tile(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(*sized.tile(emit.values, op.stored(0), op.operand(1)))


@converts("Pad")
def pad(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, pads = op.operand(0), op.tensor_setting("pads", 1)
    value = op.setting("value", 2, 0)
    layer = layers.Pad((), np.asarray(value or 0).item(), op.attribute("mode", "constant"))
    axes = checks.distinct_axes(op.setting("axes", 3, range(x.rank)), x.rank)
    if pads.shape != (2 * len(axes),):
        raise FileError(f"it needs {2 * len(axes)} pads, not {pads}")
    # The file lists the padding before every axis, and then the padding after every axis. A zero is appended, for the
    # axes that are not padded.
    places = [
        [axes.index(axis) + side * len(axes) if axis in axes else -1 for side in (0, 1)] for axis in range(x.rank)
    ]
    widths = emit.add(layers.Gather(), emit.vector(emit.cast(pads, "int64"), 0), emit.constant(places, "int64"))
    if emit.values.is_static(widths) and (widths.value is None or (widths.value >= 0).all()):
        return emit.add(*sized.pad(emit.values, layer, x, widths))

    def grown(x: Tensor) -> Tensor:
        return emit.add(*sized.pad(emit.values, layer, x, emit.binary("Maximum", widths, 0)))

    # Negative padding crops. Constant padding is added before cropping, because a crop may reach into it. The other
    # modes are applied after cropping, so that they repeat only the remaining elements.
    return _cropped(emit, grown(x), widths) if layer.mode == "Constant" else grown(_cropped(emit, x, widths))


def _cropped(emit: OnnxEmitter, x: Tensor, widths: Tensor) -> Tensor:
    """Return x cropped by the negative entries of `widths`, which has the shape [rank, 2]."""
    before, after = (emit.add(layers.Gather(1), widths, emit.constant(side, "int64")) for side in (0, 1))
    begin = emit.binary("Maximum", emit.unary("Neg", before), 0)
    end = emit.select(emit.compare("Less", after, 0), after, FAR)
    if begin.value is not None and end.value is not None:  # an open end keeps the name of a free dimension
        return emit.add(
            StridedSlice(begin.value.tolist(), tuple(None if n == FAR else n for n in end.value.tolist())), x
        )
    layer, outputs = StridedSlice((0,) * x.rank, (0,) * x.rank), sized.opened(x, range(x.rank))
    return emit.add(*sized.settle(emit.values, layer, [x], lambda: outputs, begin=begin, end=end))


@converts("DepthToSpace", "SpaceToDepth")
def blocks(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    layer = getattr(layers, op.code)(op.attribute("blocksize"), op.require("mode", "DCR", "CRD") == "CRD")
    return emit.on_image(layer, op.stored(0))
