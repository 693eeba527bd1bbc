"""Operators that rearrange or pick elements."""

from typing import Any

import numpy as np
import tflite

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.tflite.context import OperatorContext, converts
from armnb.formats.tflite.windowed import decoded
from armnb.graph import Layer, Tensor, TensorInfo
from armnb.layers import Concat, ExpandDims, Gather, GatherNd, Pad, Reshape, Splitter, Squeeze, StridedSlice, Transpose
from armnb.layers.movement import PaddingMode


@converts("RESHAPE")
def reshape(op: OperatorContext) -> None:
    """The shape is the second operand if that is a vector, and else an option, where [0] once meant a scalar."""
    if op.has(1) and op.settings(1)[0].rank == 1:
        op.add_result(*sized.reshape(op.values, op.operand(0), op.settings(1)[0]))
    else:
        options = op.options("ReshapeOptions")
        shape = tuple(options.NewShape(axis) for axis in range(options.NewShapeLength()))
        op.add_result(Reshape(() if shape == (0,) else shape), op.operand(0))


@converts("SQUEEZE")
def squeeze(op: OperatorContext) -> None:
    options = op.options("SqueezeOptions")
    op.add_result(Squeeze(tuple(map(options.SqueezeDims, range(options.SqueezeDimsLength())))), op.operand(0))


@converts("EXPAND_DIMS")
def expand_dims(op: OperatorContext) -> None:
    op.add_result(ExpandDims(op.integer(1, "axis")), op.operand(0))


@converts("TRANSPOSE")
def transpose(op: OperatorContext) -> None:
    op.add_result(Transpose(op.integers(1, "permutation")), op.operand(0))


@converts("CONCATENATION")
def concatenation(op: OperatorContext) -> None:
    options = op.options("ConcatenationOptions")
    op.add_result(Concat(options.Axis()), *op.operands(), fused=options.FusedActivationFunction())


@converts("SPLIT")
def split(op: OperatorContext) -> None:
    op.add_result(Splitter(len(op.operator.outputs), op.integer(0, "axis")), op.operand(1))


@converts("SPLIT_V")
def split_by_sizes(op: OperatorContext) -> None:
    op.add_result(*sized.split(op.values, op.operand(0), op.settings(1)[0], op.integer(2, "axis")))


@converts("PACK")
def pack(op: OperatorContext) -> None:
    op.add_result(layers.Stack(op.options("PackOptions").Axis()), *op.operands())


@converts("UNPACK")
def unpack(op: OperatorContext) -> None:
    axis, count = op.options("UnpackOptions").Axis(), len(op.operator.outputs)
    for position, part in enumerate(op.add_several(Splitter(count, axis), op.operand(0), count=count)):
        op.set_output(position, op.add(Squeeze(axis), part, role="part"))


@converts("TILE")
def tile(op: OperatorContext) -> None:
    op.add_result(*sized.tile(op.values, op.operand(0), *op.settings(1)))


@converts("BROADCAST_TO")
def broadcast(op: OperatorContext) -> None:
    op.add_result(*sized.broadcast(op.values, op.operand(0), *op.settings(1)))


@converts("REVERSE_V2")
def reverse(op: OperatorContext) -> None:
    op.add_result(layers.ReverseV2(op.integers(1, "list of axes")), op.operand(0))


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def blocks(op: OperatorContext) -> None:
    name = op.code.title().replace("_", "")
    op.add_result(getattr(layers, name)(op.options(f"{name}Options").BlockSize()), op.operand(0))


@converts("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def batches(op: OperatorContext) -> None:
    x, block_shape = op.operand(0), op.integers(1, "block shape")
    layer = getattr(layers, op.code.title().replace("_", ""))(block_shape)

    def open_outputs() -> TensorInfo:
        return sized.opened(x, range(1 + len(block_shape)))

    field = "padding" if op.code == "SPACE_TO_BATCH_ND" else "crops"
    op.add_result(*sized.settle(op.values, layer, [x], open_outputs, **{field: op.settings(2)[0]}))


@converts("PAD", "PADV2", "MIRROR_PAD")
def pad(op: OperatorContext) -> None:
    value = 0
    mode: PaddingMode = "Constant"
    if op.code == "MIRROR_PAD":
        mode = "Reflect" if op.options("MirrorPadOptions").Mode() == tflite.MirrorPadMode.REFLECT else "Symmetric"
    elif op.has(2):
        info, stored = op.stored(2)[0], op.integer(2, "padding value")
        value = info.dequantize(stored).item() if info.quantization else stored
    op.add_result(*sized.pad(op.values, Pad((), value, mode), op.operand(0), *op.settings(1)))


@converts("SLICE")
def slice_by_size(op: OperatorContext) -> None:
    x, (begin, size) = op.operand(0), op.settings(1, 2)
    if begin.value is not None and size.value is not None:
        blocks = zip(begin.value.tolist(), size.value.tolist(), strict=True)
        op.add_result(
            StridedSlice(begin.value.tolist(), tuple(None if n == -1 else first + n for first, n in blocks)), x
        )
        return

    def open_outputs() -> TensorInfo:
        blocks = zip(x.shape, sized.dims(op.values, begin), sized.dims(op.values, size), strict=True)
        return x.reshaped(tuple(n if n != -1 else dim if first == 0 else None for dim, first, n in blocks))

    op.add_result(*sized.settle(op.values, layers.Slice((), ()), [x], open_outputs, begin=begin, size=size))


@converts("STRIDED_SLICE")
def strided_slice(op: OperatorContext) -> None:
    """Each entry is a part of a numpy index. Its bits in the masks make it `...`, None, a number or a slice."""
    options, x = op.options("StridedSliceOptions"), op.operand(0)
    if any(bounds.value is None for bounds in op.settings(1, 2)):
        _deferred_slice(op, options, x)
        return
    entries = list(zip(op.integers(1, "begin"), op.integers(2, "end"), op.integers(3, "stride"), strict=True))
    ellipsis = options.EllipsisMask() & ((1 << len(entries)) - 1)
    new_axes = options.NewAxisMask() & ((1 << len(entries)) - 1) & ~ellipsis
    if ellipsis.bit_count() > 1:
        raise FileError("it has more than one ellipsis")

    cuts: list[tuple[int | None, int | None, int]] = []
    dropped: list[int] = []
    inserted: list[int] = []
    for position, (begin, end, stride) in enumerate(entries):
        bit = 1 << position
        if ellipsis & bit:
            cuts += [(None, None, 1)] * (x.rank - (len(entries) - 1 - new_axes.bit_count()))
        elif new_axes & bit:
            inserted.append(len(cuts) - len(dropped) + len(inserted))
        elif options.ShrinkAxisMask() & bit:
            begin = 0 if options.BeginMask() & bit else begin
            dropped.append(len(cuts))
            cuts.append((begin, begin + 1 or None, 1))
        else:
            first = None if options.BeginMask() & bit else begin
            if options.Offset() and not options.EndMask() & bit:
                x, cut = _with_length(op, x, len(cuts), slice(first, end, stride))
                cuts.append((cut.start, cut.stop, cut.step))
            else:
                cuts.append((first, None if options.EndMask() & bit else end, stride))

    begins, ends, strides = zip(*cuts, strict=True) if cuts else ((), (), ())
    chain: list[Layer] = [StridedSlice(begins, ends, strides)]
    chain += [Squeeze(tuple(dropped))] if dropped else []
    chain += map(ExpandDims, inserted)
    for layer in chain[:-1]:
        x = op.add(layer, x, role=layer.type.lower())
    op.add_result(chain[-1], x)


def _with_length(op: OperatorContext, x: Tensor, axis: int, cut: slice) -> tuple[Tensor, slice]:
    """With the option `offset`, a slice's end counts from where it starts. Return the tensor and its plain slice."""
    if isinstance(size := x.shape[axis], int):
        start = cut.indices(size)[0]
        return x, slice(cut.start, start + cut.stop, cut.step)
    if cut.step < 0 or cut.stop < 0:
        raise UnsupportedError("armnb takes its option offset on a free dimension only for a slice that runs forwards")
    rest = op.add(StridedSlice((cut.start,), (None,), axes=(axis,)), x, role="rest")
    return rest, slice(None, cut.stop, cut.step)


def _deferred_slice(op: OperatorContext, options: Any, x: Tensor) -> None:
    """The bounds follow from free dimensions. A masked one becomes a number beyond any axis."""
    if options.EllipsisMask() or options.NewAxisMask() or options.ShrinkAxisMask() or options.Offset():
        raise UnsupportedError("its bounds are computed at run time, and then armnb takes only begin and end masks")
    strides, far = op.integers(3, "stride"), 2**31 - 1

    def bounds(position: int, mask: int, sign: int) -> Tensor:
        given = op.operand(position)
        masked = op.number([mask >> axis & 1 for axis in range(len(strides))], TensorInfo((), np.dtype(bool)))
        return op.add(layers.Select(), masked, op.number(np.sign(strides) * sign * far, given), given, role="bounds")

    whole = options.BeginMask() & options.EndMask()
    cut = [axis for axis, stride in enumerate(strides) if not whole >> axis & 1 or abs(stride) > 1]
    begin, end = bounds(1, options.BeginMask(), -1), bounds(2, options.EndMask(), 1)
    layer = StridedSlice(strides, strides, strides)
    op.add_result(*sized.settle(op.values, layer, [x], lambda: sized.opened(x, cut), begin=begin, end=end))


@converts("GATHER")
def gather(op: OperatorContext) -> None:
    options, (x, indices) = op.options("GatherOptions"), op.operands()
    batch_dims = options.BatchDims() if options.BatchDims() >= 0 else options.BatchDims() + indices.rank
    op.add_result(Gather(options.Axis(), batch_dims), x, indices)


@converts("EMBEDDING_LOOKUP")
def embedding(op: OperatorContext) -> None:
    info, table = op.weights(1)
    if table is None and info.quantization and not op.declared.quantization:
        op.add_result(Gather(), decoded(op, op.operand(1), info), op.operand(0))
    elif table is not None and info.quantization and not op.declared.quantization:
        info.quantization.check(table.shape, info.dtype)
        op.add_result(Gather(), op.number(info.dequantize(table), op.declared, "table"), op.operand(0))
    else:
        op.add_result(Gather(), op.operand(1, "table"), op.operand(0))


@converts("SCATTER_ND")
def scatter(op: OperatorContext) -> None:
    """Into zeros, and updates of one place add up."""
    updates = op.builder.labelled(op.operand(1), TensorInfo((), op.declared.dtype))
    layer, *operands = sized.fill(op.values, op.settings(2)[0], 0, updates.dtype)
    op.add_result(layers.ScatterNd("Add"), op.add(layer, *operands, role="zeros"), op.operand(0), updates)


@converts("GATHER_ND")
def gather_nd(op: OperatorContext) -> None:
    op.add_result(GatherNd(), *op.operands())
