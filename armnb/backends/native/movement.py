"""Layers that only move elements, of any type. All but the gathers are strided copies."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, product

import numpy as np

from armnb.backends import reference
from armnb.backends.base import Workload
from armnb.backends.native.kernels import label
from armnb.backends.native.parts import constant
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import BYTES_PER_CYCLE, View, copy_step
from armnb.backends.steps import Step, Struct
from armnb.graph import Layer, Node, Tensor, shapes
from armnb.graph.sizes import maximum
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
    Shape,
    Splitter,
    Stack,
    Tile,
)
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import MeasuringLayer, Sizes

CYCLES_PER_INDEX = 30
COPYING = (
    Input | Constant | Output | ShapeChange | ShuffleLayer | SlicingLayer | BroadcastTo | Tile | Stack | Concat
    | Splitter | Pad | Fill | Range | Sizes | MeasuringLayer
)  # fmt: skip


def _unsupported_copy(layer: Layer, node: Node) -> str | None:
    for source, target in product(node.inputs, node.outputs):
        if not source.same_encoding(target) and max(source.dtype.itemsize, target.dtype.itemsize) > 1:
            return "it changes the quantization of 8-bit tensors only"
    if isinstance(layer, Tile) and sum(n != 1 for n in (*layer.multiples, *node.inputs[0].sizes)) > shapes.MAX_RANK:
        return "it repeats along too many axes"
    if isinstance(layer, Pad) and layer.mode == "Wrap":
        is_short = any(maximum(*pair) > size for pair, size in zip(layer.pairs, node.inputs[0].sizes, strict=True))
        return "it wraps around only once" if is_short else None
    return None


def changes_encoding(layer: Layer, node: Node) -> str | None:
    """Return a reason to decline if the output's type or quantization differs from the first operand's."""
    return None if node.inputs[0].same_encoding(node.output) else "its kernel cannot change the quantization"


def _copies(request: Request, *pairs: tuple[View, View]) -> Workload:
    steps = [copy_step(request, source, target) for source, target in pairs if 0 not in target.shape]
    return request.workload(label(steps[0].kernel, request.output), *steps)


@builds(Input, Constant, Output, unless=_unsupported_copy)
def copy(layer: Layer, request: Request) -> Workload:
    """Build a plain copy, into or out of the arena."""
    return _copies(request, (View.of(request.x), View.of(request.output)))


@builds(ShapeChange, unless=_unsupported_copy)
def reshape(layer: ShapeChange, request: Request) -> Workload:
    """Build a copy, which the schedule drops if the output can share its operand's memory."""
    workload = _copies(request, (View.of(request.x), View.of(request.output, request.x.sizes)))
    return replace(workload, is_view=request.x.same_encoding(request.output))


@builds(Reinterpret, unless=lambda layer, node: None)
def reinterpret(layer: Reinterpret, request: Request) -> Workload:
    """Build a view of the same bytes under another quantization."""
    step = copy_step(request, View.of(replace(request.output)), View.of(request.output))
    return replace(
        request.workload(label(step.kernel, request.output), replace(step, inputs=(request.x,))), is_view=True
    )


@builds(Fill, unless=lambda layer, node: None)
def fill(layer: Fill, request: Request) -> Workload:
    """Build a copy that repeats one value."""
    target = View.of(request.output)
    return _copies(request, (_filling(layer.value, target, 0), target))


@builds(Range, unless=lambda layer, node: None)
def count(layer: Range, request: Request) -> Workload:
    """Build a copy of constant numbers, or a step that counts if they depend on sizes."""
    if layer.is_symbolic:
        return _counting(request, [(0, request.output.size, layer.start, layer.step)])
    (values,) = reference.fold(request.node, [])
    return _copies(request, (View.of(constant(values)), View.of(request.output)))


@builds(Sizes, MeasuringLayer, unless=lambda layer, node: None)
def sizes(layer: Layer, request: Request) -> Workload:
    """Build the steps that write sizes into a tensor."""
    if isinstance(layer, Sizes):
        values = layer.values
    else:
        values = request.x.sizes if isinstance(layer, Shape) else (request.x.rank,)
    if shapes.is_fixed(values):
        (array,) = reference.fold(request.node, [])
        return _copies(request, (View.of(constant(array)), View.of(request.output)))
    return _counting(request, [(place, 1, value, 0) for place, value in enumerate(values)])


def _counting(request: Request, runs: Iterable[tuple[int, int, float, float]]) -> Workload:
    """Build a step for each run of numbers.

    A run is the place of its first number in the output, its length, its first number, and its step.
    """
    kernel, output, steps = request.kernel("count"), request.output, []
    for first, length, start, step in runs:
        params = {"start": start, "step": step, "first": first, "element_size": output.dtype.itemsize}
        steps.append(Step(kernel, Struct("armnb_count *", params), (), output, length, length))
    return request.workload(label(kernel, output), *steps)


@builds(ShuffleLayer, unless=_unsupported_copy)
def shuffle(layer: ShuffleLayer, request: Request) -> Workload:
    """Build a copy from a transposed view."""
    parts, order = layer.pattern(request.x.sizes)
    source = View.of(request.x, parts).transposed(order)
    return _copies(request, (source, View.of(request.output, source.shape)))


@builds(BroadcastTo, unless=_unsupported_copy)
def broadcast(layer: BroadcastTo, request: Request) -> Workload:
    """Build a copy from a view whose broadcast axes have the stride 0."""
    return _copies(request, (View.of(request.x).repeated(request.output.sizes), View.of(request.output)))


@builds(Tile, unless=_unsupported_copy)
def tile(layer: Tile, request: Request) -> Workload:
    """Build a broadcast, with one more axis for each axis that is repeated."""
    once = tuple(n for size in request.x.sizes for n in (1, size))
    repeated = tuple(n for pair in zip(layer.multiples, request.x.sizes, strict=True) for n in pair)
    return _copies(request, (View.of(request.x, once).repeated(repeated), View.of(request.output, repeated)))


@builds(Stack, unless=_unsupported_copy)
def stack(layer: Stack, request: Request) -> Workload:
    """Build a copy for each operand."""
    places = [View.of(request.output).cut(layer.axis, slice(i, i + 1)) for i in range(len(request.node.inputs))]
    return _copies(
        request, *((View.of(x, place.shape), place) for x, place in zip(request.node.inputs, places, strict=True))
    )


@builds(SlicingLayer, unless=_unsupported_copy)
def cut(layer: SlicingLayer, request: Request) -> Workload:
    """Build a copy from a sliced view."""
    source = View.of(request.x)
    for axis, part in enumerate(layer.slices(request.x.rank)):
        source = source.cut(axis, part)
    return _copies(request, (source, View.of(request.output)))


def _places(whole: Tensor, parts: tuple[Tensor, ...], axis: int) -> Iterator[View]:
    for part, end in zip(parts, accumulate(part.sizes[axis] for part in parts), strict=True):
        yield View.of(whole).block(axis, end - part.sizes[axis], part.sizes[axis])


@builds(Concat, unless=_unsupported_copy)
def concat(layer: Concat, request: Request) -> Workload:
    """Build a copy for each operand, to its block of the output."""
    parts = request.node.inputs
    return _copies(request, *zip(map(View.of, parts), _places(request.output, parts, layer.axis), strict=True))


@builds(Splitter, unless=_unsupported_copy)
def split(layer: Splitter, request: Request) -> Workload:
    """Build a copy for each output, from its block of the operand."""
    parts = request.node.outputs
    return _copies(request, *zip(_places(request.x, parts, layer.axis), map(View.of, parts), strict=True))


@builds(Pad, unless=_unsupported_copy)
def pad(layer: Pad, request: Request) -> Workload:
    """Copy the input to the middle, then grow that outwards, from the last axis to the first."""
    x, output = request.x, request.output
    middles = [(before, size) for (before, _), size in zip(layer.pairs, x.sizes, strict=True)]

    def region(axis: int, start: int, count: int) -> View:
        view = View.of(output)
        for earlier, block in enumerate([*middles[:axis], (start, count)][: output.rank]):
            view = view.block(earlier, *block)
        return view

    def original(axis: int, count: int, is_before: bool) -> View:
        """Return the elements of the middle that a border of this width repeats, in the border's order."""
        start, size = middles[axis]
        if layer.mode == "Edge":
            return region(axis, start if is_before else start + size - 1, 1)
        if layer.mode == "Wrap":
            return region(axis, start + size - count if is_before else start, count)
        gap = int(layer.mode == "Reflect")
        mirrored = region(axis, start + gap if is_before else start + size - gap - count, count)
        return mirrored.cut(axis, slice(None, None, -1))

    pairs = [(View.of(x), region(output.rank, 0, 0))]
    for axis in reversed(range(output.rank)):
        before, after = layer.pairs[axis]
        for start, count, is_before in (0, before, True), (sum(middles[axis]), after, False):
            if 0 in (target := region(axis, start, count)).shape:
                continue
            if layer.mode == "Constant":
                pairs.append((_filling(layer.value, target, axis), target))
            else:
                pairs.append((original(axis, count, is_before).repeated(target.shape), target))
    return _copies(request, *pairs)


def _filling(value: float, target: View, axis: int) -> View:
    """Return a view of `target`'s shape, every element `value`, that repeats one run over the axes before `axis`."""
    like = target.tensor
    while not shapes.is_fixed(target.shape[axis:]):
        axis += 1
    with np.errstate(invalid="ignore", over="ignore"):
        run = np.full(target.shape[axis:], like.quantize(value))
    source = View.of(constant(run, like.quantization))
    return source.repeated(target.shape)


@builds(Gather, GatherNd, unless=changes_encoding)
def gather(layer: Gather | GatherNd, request: Request) -> Workload:
    """Build one step, which copies a run of bytes for each index."""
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
    cycles = runs * CYCLES_PER_INDEX + request.output.nbytes // BYTES_PER_CYCLE
    step = Step(kernel, Struct("armnb_gather *", params), (x, indices), request.output, runs, cycles)
    return request.workload(label(kernel, x), step)
