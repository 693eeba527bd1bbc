"""Layers that only move elements, of any type. All but the gathers are strided copies."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import label
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import BYTES_PER_CYCLE, View, copy_step
from armnb.graph import Layer, Node, Tensor
from armnb.layers import Concat, Constant, Gather, GatherNd, Input, Output, Pad, Splitter, StridedSlice, Transpose
from armnb.layers.movement import ShapeChange

CYCLES_PER_INDEX = 30


def _unsupported_copy(layer: Layer, node: Node) -> str | None:
    rescaled = [tensor for tensor in node.inputs if not tensor.same_encoding(node.output)]
    if any(max(tensor.dtype.itemsize, node.output.dtype.itemsize) > 1 for tensor in rescaled):
        return "it changes the quantization of 8-bit tensors only"
    return None


def changes_encoding(layer: Layer, node: Node) -> str | None:
    return None if node.inputs[0].same_encoding(node.output) else "its kernel cannot change the quantization"


def _copies(request: Request, *pairs: tuple[View, View]) -> Workload:
    steps = [copy_step(request, source, target) for source, target in pairs if all(target.shape)]
    return request.workload(label(steps[0].kernel, request.output), *steps)


@builds(Input, Constant, Output, unless=_unsupported_copy)
def copy(layer: Layer, request: Request) -> Workload:
    return _copies(request, (View.of(request.x), View.of(request.output)))


@builds(ShapeChange, unless=_unsupported_copy)
def reshape(layer: ShapeChange, request: Request) -> Workload:
    workload = _copies(request, (View.of(request.x), View.of(request.output, request.x.sizes)))
    return replace(workload, is_view=request.x.same_encoding(request.output))


@builds(Transpose, unless=_unsupported_copy)
def transpose(layer: Transpose, request: Request) -> Workload:
    return _copies(request, (View.of(request.x).transposed(layer.permutation), View.of(request.output)))


@builds(StridedSlice, unless=_unsupported_copy)
def strided_slice(layer: StridedSlice, request: Request) -> Workload:
    source = View.of(request.x)
    for axis, part in enumerate(layer.slices):
        source = source.cut(axis, part)
    return _copies(request, (source, View.of(request.output)))


def _places(whole: Tensor, parts: tuple[Tensor, ...], axis: int) -> Iterator[View]:
    for part, end in zip(parts, accumulate(part.sizes[axis] for part in parts), strict=True):
        yield View.of(whole).cut(axis, slice(end - part.sizes[axis], end))


@builds(Concat, unless=_unsupported_copy)
def concat(layer: Concat, request: Request) -> Workload:
    parts = request.node.inputs
    return _copies(request, *zip(map(View.of, parts), _places(request.output, parts, layer.axis), strict=True))


@builds(Splitter, unless=_unsupported_copy)
def split(layer: Splitter, request: Request) -> Workload:
    parts = request.node.outputs
    return _copies(request, *zip(_places(request.x, parts, layer.axis), map(View.of, parts), strict=True))


@builds(Pad, unless=_unsupported_copy)
def pad(layer: Pad, request: Request) -> Workload:
    """Copy the input to the middle, then grow that outwards, from the last axis to the first."""
    x, output = request.x, request.output
    middles = [slice(before, before + size) for (before, _), size in zip(layer.pairs, x.sizes, strict=True)]

    def region(axis: int, part: slice) -> View:
        view = View.of(output)
        for earlier, cut in enumerate([*middles[:axis], part][: output.rank]):
            view = view.cut(earlier, cut)
        return view

    pairs = [(View.of(x), region(output.rank, slice(None)))]
    gap = int(layer.mode == "Reflect")
    for axis in reversed(range(output.rank)):
        (before, after), start, stop = layer.pairs[axis], middles[axis].start, middles[axis].stop
        sides = (slice(0, start), slice(start + gap, start + gap + before))
        for border, original in (sides, (slice(stop, None), slice(stop - gap - after, stop - gap))):
            target = region(axis, border)
            mirrored = region(axis, original).cut(axis, slice(None, None, -1))
            pairs.append((_filling(layer.value, target, axis) if layer.mode == "Constant" else mirrored, target))
    return _copies(request, *pairs)


def _filling(value: float, target: View, axis: int) -> View:
    """A view of `target`'s shape, every element `value`, that repeats one run over the axes before `axis`."""
    like = target.tensor
    with np.errstate(invalid="ignore", over="ignore"):
        run = np.full(target.shape[axis:], like.quantize(value))
    source = View.of(Tensor(run.shape, like.dtype, like.quantization, name="padding", value=run))
    return View(source.tensor, target.shape, (0,) * axis + source.strides)


@builds(Gather, GatherNd, unless=changes_encoding)
def gather(layer: Gather | GatherNd, request: Request) -> Workload:
    x, indices = request.node.inputs
    first, depth = (layer.axis % x.rank, 1) if isinstance(layer, Gather) else (0, indices.sizes[-1])
    run = math.prod(x.sizes[first + depth :]) * x.dtype.itemsize
    params = {
        "depth": depth,
        "shape": x.sizes[first : first + depth],
        "count": indices.size // depth,
        "run": run,
        "index_size": indices.dtype.itemsize,
    }
    kernel, runs = request.kernel("gather"), request.output.nbytes // run
    cycles = runs * (CYCLES_PER_INDEX + run / BYTES_PER_CYCLE)
    step = Step(kernel, ffi.new("armnb_gather *", params), (x, indices), request.output, runs, cycles)
    return request.workload(label(kernel, x), step)
