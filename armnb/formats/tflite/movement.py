"""Operators that rearrange or pick elements."""

from typing import Any

import numpy as np
import tflite

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.tflite.site import Site, converts
from armnb.formats.tflite.windowed import decoded
from armnb.graph import Layer, Tensor, TensorInfo
from armnb.layers import Concat, ExpandDims, Gather, GatherNd, Pad, Reshape, Splitter, Squeeze, StridedSlice, Transpose
from armnb.layers.movement import PaddingMode


@converts("RESHAPE")
def reshape(site: Site) -> None:
    """The shape is the second operand if that is a vector, and else an option, where [0] once meant a scalar."""
    if site.has(1) and site.sizes(1)[0].rank == 1:
        site.emit(*sized.reshape(site.known, site.operand(0), site.sizes(1)[0]))
    else:
        options = site.options("ReshapeOptions")
        shape = tuple(options.NewShape(axis) for axis in range(options.NewShapeLength()))
        site.emit(Reshape(() if shape == (0,) else shape), site.operand(0))


@converts("SQUEEZE")
def squeeze(site: Site) -> None:
    options = site.options("SqueezeOptions")
    site.emit(Squeeze(tuple(map(options.SqueezeDims, range(options.SqueezeDimsLength())))), site.operand(0))


@converts("EXPAND_DIMS")
def expand_dims(site: Site) -> None:
    site.emit(ExpandDims(site.integer(1, "axis")), site.operand(0))


@converts("TRANSPOSE")
def transpose(site: Site) -> None:
    site.emit(Transpose(site.integers(1, "permutation")), site.operand(0))


@converts("CONCATENATION")
def concatenation(site: Site) -> None:
    options = site.options("ConcatenationOptions")
    site.emit(Concat(options.Axis()), *site.operands(), fused=options.FusedActivationFunction())


@converts("SPLIT")
def split(site: Site) -> None:
    site.emit(Splitter(len(site.operator.outputs), site.integer(0, "axis")), site.operand(1))


@converts("SPLIT_V")
def split_by_sizes(site: Site) -> None:
    site.emit(*sized.split(site.known, site.operand(0), site.sizes(1)[0], site.integer(2, "axis")))


@converts("PACK")
def pack(site: Site) -> None:
    site.emit(layers.Stack(site.options("PackOptions").Axis()), *site.operands())


@converts("UNPACK")
def unpack(site: Site) -> None:
    axis, indices, builder = site.options("UnpackOptions").Axis(), site.operator.outputs, site.builder
    x, position = site.operand(0), site.operator.index
    parts = builder.attach_all(Splitter(len(indices), axis), [x], site.name, (), position, own=len(indices))
    for part, index in zip(parts, indices, strict=True):
        builder.attach(
            Squeeze(axis), [builder.labelled(part, builder.file.info(index))], f"{site.name}_part", (index,), position
        )


@converts("TILE")
def tile(site: Site) -> None:
    site.emit(*sized.tile(site.known, site.operand(0), *site.sizes(1)))


@converts("BROADCAST_TO")
def broadcast(site: Site) -> None:
    site.emit(*sized.broadcast(site.known, site.operand(0), *site.sizes(1)))


@converts("REVERSE_V2")
def reverse(site: Site) -> None:
    site.emit(layers.ReverseV2(site.integers(1, "list of axes")), site.operand(0))


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def blocks(site: Site) -> None:
    name = site.code.title().replace("_", "")
    site.emit(getattr(layers, name)(site.options(f"{name}Options").BlockSize()), site.operand(0))


@converts("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def batches(site: Site) -> None:
    x, block_shape = site.operand(0), site.integers(1, "block shape")
    layer = getattr(layers, site.code.title().replace("_", ""))(block_shape)

    def meanwhile() -> TensorInfo:
        return sized.opened(x, range(1 + len(block_shape)))

    field = "padding" if site.code == "SPACE_TO_BATCH_ND" else "crops"
    site.emit(*sized.settle(site.known, layer, [x], meanwhile, **{field: site.sizes(2)[0]}))


@converts("PAD", "PADV2", "MIRROR_PAD")
def pad(site: Site) -> None:
    value = 0
    mode: PaddingMode = "Constant"
    if site.code == "MIRROR_PAD":
        mode = "Reflect" if site.options("MirrorPadOptions").Mode() == tflite.MirrorPadMode.REFLECT else "Symmetric"
    elif site.has(2):
        info, stored = site.stored(2)[0], site.integer(2, "padding value")
        value = info.dequantize(stored).item() if info.quantization else stored
    site.emit(*sized.pad(site.known, Pad((), value, mode), site.operand(0), *site.sizes(1)))


@converts("SLICE")
def slice_by_size(site: Site) -> None:
    x, (begin, size) = site.operand(0), site.sizes(1, 2)
    if begin.value is not None and size.value is not None:
        blocks = zip(begin.value.tolist(), size.value.tolist(), strict=True)
        site.emit(StridedSlice(begin.value.tolist(), tuple(None if n == -1 else first + n for first, n in blocks)), x)
        return

    def meanwhile() -> TensorInfo:
        blocks = zip(x.shape, sized.dims(site.known, begin), sized.dims(site.known, size), strict=True)
        return x.reshaped(tuple(n if n != -1 else dim if first == 0 else None for dim, first, n in blocks))

    site.emit(*sized.settle(site.known, layers.Slice((), ()), [x], meanwhile, begin=begin, size=size))


@converts("STRIDED_SLICE")
def strided_slice(site: Site) -> None:
    """Each entry is a part of a numpy index. Its bits in the masks make it `...`, None, a number or a slice."""
    options, x = site.options("StridedSliceOptions"), site.operand(0)
    if any(bounds.value is None for bounds in site.sizes(1, 2)):
        _deferred_slice(site, options, x)
        return
    entries = list(zip(site.integers(1, "begin"), site.integers(2, "end"), site.integers(3, "stride"), strict=True))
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
                x, cut = _with_length(site, x, len(cuts), slice(first, end, stride))
                cuts.append((cut.start, cut.stop, cut.step))
            else:
                cuts.append((first, None if options.EndMask() & bit else end, stride))

    begins, ends, strides = zip(*cuts, strict=True) if cuts else ((), (), ())
    chain: list[Layer] = [StridedSlice(begins, ends, strides)]
    chain += [Squeeze(tuple(dropped))] if dropped else []
    chain += map(ExpandDims, inserted)
    for layer in chain[:-1]:
        x = site.helper(layer, [x], layer.type.lower())
    site.emit(chain[-1], x)


def _with_length(site: Site, x: Tensor, axis: int, cut: slice) -> tuple[Tensor, slice]:
    """With the option `offset`, a slice's end counts from where it starts. Return the tensor and its plain slice."""
    if isinstance(size := x.shape[axis], int):
        start = cut.indices(size)[0]
        return x, slice(cut.start, start + cut.stop, cut.step)
    if cut.step < 0 or cut.stop < 0:
        raise UnsupportedError("armnb takes its option offset on a free dimension only for a slice that runs forwards")
    rest = site.helper(StridedSlice((cut.start,), (None,), axes=(axis,)), [x], "rest")
    return rest, slice(None, cut.stop, cut.step)


def _deferred_slice(site: Site, options: Any, x: Tensor) -> None:
    """The bounds follow from free dimensions. A masked one becomes a number beyond any axis."""
    if options.EllipsisMask() or options.NewAxisMask() or options.ShrinkAxisMask() or options.Offset():
        raise UnsupportedError("its bounds are computed at run time, and then armnb takes only begin and end masks")
    strides, far = site.integers(3, "stride"), 2**31 - 1

    def bounds(position: int, mask: int, sign: int) -> Tensor:
        given = site.operand(position)
        masked = site.number([mask >> axis & 1 for axis in range(len(strides))], TensorInfo((), np.dtype(bool)))
        return site.helper(
            layers.Select(), [masked, site.number(np.sign(strides) * sign * far, given), given], "bounds"
        )

    whole = options.BeginMask() & options.EndMask()
    cut = [axis for axis, stride in enumerate(strides) if not whole >> axis & 1 or abs(stride) > 1]
    begin, end = bounds(1, options.BeginMask(), -1), bounds(2, options.EndMask(), 1)
    layer = StridedSlice(strides, strides, strides)
    site.emit(*sized.settle(site.known, layer, [x], lambda: sized.opened(x, cut), begin=begin, end=end))


@converts("GATHER")
def gather(site: Site) -> None:
    options, (x, indices) = site.options("GatherOptions"), site.operands()
    site.emit(Gather(options.Axis(), options.BatchDims() + indices.rank * (options.BatchDims() < 0)), x, indices)


@converts("EMBEDDING_LOOKUP")
def embedding(site: Site) -> None:
    info, table = site.weights(1)
    if table is None and info.quantization and not site.declared.quantization:
        site.emit(Gather(), decoded(site, site.operand(1), info), site.operand(0))
    elif table is not None and info.quantization and not site.declared.quantization:
        info.quantization.check(table.shape, info.dtype)
        site.emit(Gather(), site.number(info.dequantize(table), site.declared, "table"), site.operand(0))
    else:
        site.emit(Gather(), site.operand(1, "table"), site.operand(0))


@converts("SCATTER_ND")
def scatter(site: Site) -> None:
    """Into zeros, and updates of one place add up."""
    updates = site.builder.labelled(site.operand(1), TensorInfo((), site.declared.dtype))
    layer, *operands = sized.fill(site.known, site.sizes(2)[0], 0, updates.dtype)
    site.emit(layers.ScatterNd("Add"), site.helper(layer, operands, "zeros"), site.operand(0), updates)


@converts("GATHER_ND")
def gather_nd(site: Site) -> None:
    site.emit(GatherNd(), *site.operands())
