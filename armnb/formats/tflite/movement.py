"""This module converts the TFLite operators that rearrange or pick elements."""

from typing import Any

import numpy as np
import tflite

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import composed, sized
from armnb.formats.tflite.context import OperatorContext, converts
from armnb.formats.tflite.quantized_weights import narrow_matrix
from armnb.formats.tflite.tensor_lists import with_row_replaced
from armnb.formats.tflite.windowed import decoded
from armnb.graph import Array, Layer, Tensor, TensorInfo
from armnb.layers import (
    Concat,
    ExpandDims,
    Gather,
    GatherNd,
    Pad,
    QuantizedGather,
    Reshape,
    Splitter,
    Squeeze,
    StridedSlice,
    Transpose,
)
from armnb.layers.movement import PaddingMode


@converts("RESHAPE")
def reshape(op: OperatorContext) -> None:
    """Convert RESHAPE.

    The shape is the second operand if that is a vector. Otherwise it is an option, in which old files write [0] for a
    scalar.
    """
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
    parts, axis, fused = op.operands(), options.Axis(), options.FusedActivationFunction()
    if axis == 0 and not fused and (rows := with_row_replaced(op, parts)):
        op.set_output(0, rows)
    else:
        op.add_result(Concat(axis), *parts, fused=fused)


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
    for position, part in enumerate(op.add(Splitter(count, axis), op.operand(0))):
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
    """Convert STRIDED_SLICE.

    Each entry of begin, end and strides is one part of a numpy index. The entry's bits in the masks say whether it is
    `...`, None, a number or a slice.
    """
    options, x = op.options("StridedSliceOptions"), op.operand(0)
    if any(bounds.value is None for bounds in op.settings(1, 2)):
        _slice_at_run_time(op, options, x)
        return
    bounds = list(zip(op.integers(1, "begin"), op.integers(2, "end"), op.integers(3, "stride"), strict=True))
    cuts: list[tuple[int | None, int | None, int]] = []
    dropped: list[int] = []
    inserted: list[int] = []
    for position, kind, axis in _slice_entries(options, len(bounds), x.rank):
        (begin, end, stride), bit = bounds[position], 1 << position
        cuts += [(None, None, 1)] * (axis - len(cuts))  # the axes that an ellipsis stands for
        if kind == "new":
            inserted.append(axis - len(dropped) + len(inserted))
        elif kind == "index":
            begin = 0 if options.BeginMask() & bit else begin
            dropped.append(axis)
            cuts.append((begin, begin + 1 or None, 1))
        else:
            first = None if options.BeginMask() & bit else begin
            if options.Offset() and not options.EndMask() & bit:
                x, cut = _with_length(op, x, axis, slice(first, end, stride))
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
    """Convert a slice with the option `offset`, whose end counts from its start. Return a tensor and a plain slice."""
    if isinstance(size := x.shape[axis], int):
        start = cut.indices(size)[0]
        return x, slice(cut.start, start + cut.stop, cut.step)
    if cut.step < 0 or cut.stop < 0:
        raise UnsupportedError("armnb takes its option offset on a free dimension only for a slice that runs forwards")
    rest = op.add(StridedSlice((cut.start,), (None,), axes=(axis,)), x, role="rest")
    return rest, slice(None, cut.stop, cut.step)


def _slice_at_run_time(op: OperatorContext, options: Any, x: Tensor) -> None:
    """Add a STRIDED_SLICE whose bounds are not constant. An index that drops its axis becomes a Gather."""
    if options.Offset():
        raise UnsupportedError("armnb takes its option offset only with constant bounds")
    strides, begin, end = op.integers(3, "stride"), op.operand(1), op.operand(2)
    entries = _slice_entries(options, len(strides), x.rank)
    whole = options.BeginMask() & options.EndMask()
    cuts = [(i, axis) for i, kind, axis in entries if kind == "cut" and not (whole >> i & 1 and strides[i] == 1)]
    x = op.plain(x)
    if cuts:
        positions, axes = zip(*cuts, strict=True)
        steps = np.take(strides, positions)

        def bounds(given: Tensor, mask: int, beyond: Array) -> Tensor:
            is_masked = op.constant([mask >> i & 1 for i in positions], bool)
            picked = op.add(Gather(), given, op.constant(positions, "int32"))
            return op.select(is_masked, op.constant(beyond, given.dtype), picked)

        far = np.sign(steps) * composed.FAR  # a masked bound is open, so it is put beyond the axis
        fields = {"begin": bounds(begin, options.BeginMask(), -far), "end": bounds(end, options.EndMask(), far)}
        layer, outputs = StridedSlice(axes, axes, tuple(steps.tolist()), axes), sized.opened(x, axes)
        x = op.add(*sized.settle(op.values, layer, [x], lambda: outputs, **fields))
    for i, kind, axis in reversed(entries):
        if kind == "index":
            is_masked = options.BeginMask() >> i & 1
            index = op.constant(0, "int32") if is_masked else op.add(Gather(), begin, op.constant(i, "int32"))
            x = op.add(Gather(axis), x, index)
        elif kind == "new":
            x = op.add(ExpandDims(axis), x)
    op.set_output(0, x)


def _slice_entries(options: Any, count: int, rank: int) -> list[tuple[int, str, int]]:
    """Return (position, kind, axis of the input) for each entry except `...`. The kind is "cut", "index" or "new"."""
    ellipsis = options.EllipsisMask() & ((1 << count) - 1)
    new_axes = options.NewAxisMask() & ((1 << count) - 1) & ~ellipsis
    if ellipsis.bit_count() > 1:
        raise FileError("it has more than one ellipsis")
    entries, axis = [], 0
    for position in range(count):
        if ellipsis >> position & 1:
            axis += max(0, rank - (count - 1 - new_axes.bit_count()))
        elif new_axes >> position & 1:
            entries.append((position, "new", axis))
        else:
            entries.append((position, "index" if options.ShrinkAxisMask() >> position & 1 else "cut", axis))
            axis += 1
    return entries


@converts("DYNAMIC_UPDATE_SLICE")
def update_slice(op: OperatorContext) -> None:
    op.add_result(layers.UpdateSlice(), *op.operands())


@converts("REVERSE_SEQUENCE")
def reverse_sequence(op: OperatorContext) -> None:
    options = op.options("ReverseSequenceOptions")
    op.set_output(
        0, composed.reversed_sequences(op, op.operand(0), op.operand(1), options.BatchDim(), options.SeqDim())
    )


@converts("GATHER")
def gather(op: OperatorContext) -> None:
    options, (x, indices) = op.options("GatherOptions"), op.operands()
    batch_dims = options.BatchDims() if options.BatchDims() >= 0 else options.BatchDims() + indices.rank
    op.add_result(Gather(options.Axis(), batch_dims), x, indices)


@converts("EMBEDDING_LOOKUP")
def embedding(op: OperatorContext) -> None:
    if narrow := narrow_matrix(op, 1):
        parameters, (weights, *tables) = narrow
        return op.add_result(QuantizedGather(**parameters), weights, op.operand(0), *tables)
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
    """Convert SCATTER_ND, which starts from zeros and sums the updates at each position."""
    updates = op.builder.labelled(op.operand(1), TensorInfo((), op.declared.dtype))
    layer, *operands = sized.fill(op.values, op.settings(2)[0], 0, updates.dtype)
    op.add_result(layers.ScatterNd("Add"), op.add(layer, *operands, role="zeros"), op.operand(0), updates)


@converts("GATHER_ND")
def gather_nd(op: OperatorContext) -> None:
    op.add_result(GatherNd(), *op.operands())
