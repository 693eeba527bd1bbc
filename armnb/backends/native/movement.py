"""Layers that only move elements, of any type. All but the gathers are strided copies."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, product

import numpy as np

from armnb._native import ffi
from armnb.backends import reference
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import label
from armnb.backends.native.parts import constant
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import BYTES_PER_CYCLE, View, copy_step
from armnb.graph import Layer, Node, Tensor, shapes
from armnb.layers import (
    BroadcastTo,
    Concat,
    Constant,
    Fill,
    Gather,
    GatherNd,
    Input,
    Output,
    Pad,
    Range,
    Reinterpret,
    Splitter,
    Stack,
    Tile,
)
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import MeasuringLayer

CYCLES_PER_INDEX = 30


def _unsupported_copy(layer: Layer, node: Node) -> str | None:
    for source, target in product(node.inputs, node.outputs):
        if not source.same_encoding(target) and max(source.dtype.itemsize, target.dtype.itemsize) > 1:
            return "it changes the quantization of 8-bit tensors only"
    if isinstance(layer, Tile) and sum(n > 1 for n in (*layer.multiples, *node.inputs[0].sizes)) > shapes.MAX_RANK:
        return "it repeats along too many axes"
    if isinstance(layer, Pad) and layer.mode == "Wrap":
        is_short = any(max(pair) > size for pair, size in zip(layer.pairs, node.inputs[0].sizes, strict=True))
        return "it wraps around only once" if is_short else None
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


@builds(Reinterpret, unless=lambda layer, node: None)
def reinterpret(layer: Reinterpret, request: Request) -> Workload:
    step = copy_step(request, View.of(replace(request.output)), View.of(request.output))
    return replace(
        request.workload(label(step.kernel, request.output), replace(step, inputs=(request.x,))), is_view=True
    )


@builds(Fill, Range, MeasuringLayer, unless=lambda layer, node: None)
def known_values(layer: Layer, request: Request) -> Workload:
    (values,) = reference.fold(request.node, [])
    return _copies(request, (View.of(constant(values)), View.of(request.output)))


@builds(ShuffleLayer, unless=_unsupported_copy)
def shuffle(layer: ShuffleLayer, request: Request) -> Workload:
    parts, order = layer.pattern(request.x.sizes)
    source = View.of(request.x, parts).transposed(order)
    return _copies(request, (source, View.of(request.output, source.shape)))


@builds(BroadcastTo, unless=_unsupported_copy)
def broadcast(layer: BroadcastTo, request: Request) -> Workload:
    return _copies(request, (View.of(request.x).repeated(request.output.sizes), View.of(request.output)))


@builds(Tile, unless=_unsupported_copy)
def tile(layer: Tile, request: Request) -> Workload:
    once = tuple(n for size in request.x.sizes for n in (1, size))
    repeated = tuple(n for pair in zip(layer.multiples, request.x.sizes, strict=True) for n in pair)
    return _copies(request, (View.of(request.x, once).repeated(repeated), View.of(request.output, repeated)))


@builds(Stack, unless=_unsupported_copy)
def stack(layer: Stack, request: Request) -> Workload:
    places = [View.of(request.output).cut(layer.axis, slice(i, i + 1)) for i in range(len(request.node.inputs))]
    return _copies(
        request, *((View.of(x, place.shape), place) for x, place in zip(request.node.inputs, places, strict=True))
    )


@builds(SlicingLayer, unless=_unsupported_copy)
def cut(layer: SlicingLayer, request: Request) -> Workload:
    source = View.of(request.x)
    for axis, part in enumerate(layer.slices(request.x.rank)):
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
        originals = {
            "Edge": (slice(start, start + 1), slice(stop - 1, stop)),
            "Wrap": (slice(stop - before, stop), slice(start, start + after)),
        }.get(layer.mode, (slice(start + gap, start + gap + before), slice(stop - gap - after, stop - gap)))
        for border, original in zip((slice(0, start), slice(stop, None)), originals, strict=True):
            target = region(axis, border)
            source = region(axis, original).cut(axis, slice(None, None, 1 if layer.mode == "Wrap" else -1))
            source = _filling(layer.value, target, axis) if layer.mode == "Constant" else source.repeated(target.shape)
            pairs.append((source, target))
    return _copies(request, *pairs)


def _filling(value: float, target: View, axis: int) -> View:
    """A view of `target`'s shape, every element `value`, that repeats one run over the axes before `axis`."""
    like = target.tensor
    with np.errstate(invalid="ignore", over="ignore"):
        run = np.full(target.shape[axis:], like.quantize(value))
    source = View.of(constant(run, like.quantization))
    return source.repeated(target.shape)


@builds(Gather, GatherNd, unless=changes_encoding)
def gather(layer: Gather | GatherNd, request: Request) -> Workload:
    x, indices = request.node.inputs
    first, depth = (layer.axis % x.rank, 1) if isinstance(layer, Gather) else (layer.batch_dims, indices.sizes[-1])
    run = math.prod(x.sizes[first + depth :]) * x.dtype.itemsize
    params = {
        "depth": depth,
        "shape": x.sizes[first : first + depth],
        "count": math.prod(indices.sizes[layer.batch_dims :]) // depth,
        "sharing": math.prod(x.sizes[layer.batch_dims : first]),
        "run": run,
        "index_size": indices.dtype.itemsize,
    }
    kernel, runs = request.kernel("gather"), request.output.nbytes // run
    cycles = runs * (CYCLES_PER_INDEX + run / BYTES_PER_CYCLE)
    step = Step(kernel, ffi.new("armnb_gather *", params), (x, indices), request.output, runs, cycles)
    return request.workload(label(kernel, x), step)
