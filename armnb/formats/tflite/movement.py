"""Operators that rearrange or pick elements."""

import tflite

from armnb.errors import FileError, UnsupportedError
from armnb.formats.tflite.builder import Site, converts
from armnb.graph import Layer
from armnb.layers import Concat, ExpandDims, Gather, GatherNd, Pad, Reshape, Splitter, Squeeze, StridedSlice, Transpose
from armnb.layers.movement import PaddingMode


@converts("RESHAPE")
def reshape(site: Site) -> None:
    """The shape is the second operand if that is a vector, and else an option, where [0] once meant a scalar."""
    if site.has(1) and site.stored(1)[0].rank == 1:
        shape = site.integers(1, "shape")
    else:
        options = site.options("ReshapeOptions")
        shape = tuple(options.NewShape(axis) for axis in range(options.NewShapeLength()))
        shape = () if shape == (0,) else shape
    site.emit(Reshape(shape), site.operand(0))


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
    site.emit(Splitter(site.integers(1, "list of sizes"), site.integer(2, "axis")), site.operand(0))


@converts("PAD", "PADV2", "MIRROR_PAD")
def pad(site: Site) -> None:
    widths, value = site.integers(1, "padding"), 0
    mode: PaddingMode = "Constant"
    if site.code == "MIRROR_PAD":
        mode = "Reflect" if site.options("MirrorPadOptions").Mode() == tflite.MirrorPadMode.REFLECT else "Symmetric"
    elif site.has(2):
        info, stored = site.stored(2)[0], site.integer(2, "padding value")
        value = info.dequantize(stored).item() if info.quantization else stored
    site.emit(Pad(tuple(zip(widths[::2], widths[1::2], strict=True)), value, mode), site.operand(0))


@converts("SLICE")
def slice_by_size(site: Site) -> None:
    begin, sizes = site.integers(1, "begin"), site.integers(2, "size")
    end = tuple(None if size == -1 else first + size for first, size in zip(begin, sizes, strict=True))
    site.emit(StridedSlice(begin, end), site.operand(0))


@converts("STRIDED_SLICE")
def strided_slice(site: Site) -> None:
    """Each entry is a part of a numpy index. Its bits in the masks make it `...`, None, a number or a slice."""
    options, x = site.options("StridedSliceOptions"), site.operand(0)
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
            end += begin if options.Offset() else 0
            cuts.append(
                (None if options.BeginMask() & bit else begin, None if options.EndMask() & bit else end, stride)
            )

    begins, ends, strides = zip(*cuts, strict=True) if cuts else ((), (), ())
    layers: list[Layer] = [StridedSlice(begins, ends, strides)]
    layers += [Squeeze(tuple(dropped))] if dropped else []
    layers += map(ExpandDims, inserted)
    for layer in layers[:-1]:
        x = site.helper(layer, [x], layer.type.lower())
    site.emit(layers[-1], x)


@converts("GATHER")
def gather(site: Site) -> None:
    options = site.options("GatherOptions")
    if options.BatchDims():
        raise UnsupportedError(f"armnb gathers only with batch_dims 0, not {options.BatchDims()}")
    site.emit(Gather(options.Axis()), *site.operands())


@converts("GATHER_ND")
def gather_nd(site: Site) -> None:
    site.emit(GatherNd(), *site.operands())
