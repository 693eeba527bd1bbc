"""This module builds TransposeConvolution2d.

Output pixels that are a stride apart use the same taps of the filter, and are called a phase. So plain convolutions can
compute a block of stride by stride pixels as their channels, which are then spread out into pixels.

A float layer with few output channels would leave the vectors of those convolutions mostly empty. Such a layer
multiplies each input pixel by all the weights instead, and then adds up the overlapping windows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.kernels import label, sweep_of
from armnb.backends.native.lowerings import on_first_axis
from armnb.backends.native.parts import Parts, constant, lowers
from armnb.backends.native.table import Request, builds
from armnb.backends.steps import Step, Struct
from armnb.graph import Layer, Node, Tensor
from armnb.graph.limits import require_tensor
from armnb.graph.sizes import divide_up, maximum
from armnb.layers import BroadcastTo, Concat, Convolution2d, Slice, TransposeConvolution2d
from armnb.layers.window import Sweep

MOST_OVERLAPPED_CHANNELS = 7
MOST_SPREAD = 256  # the largest factor by which the gaps between the taps may enlarge the filters


def _spread(sweeps: Sequence[Sweep]) -> float:
    return math.prod((sweep.span + -sweep.span % sweep.stride) / sweep.kernel for sweep in sweeps)


def _unsupported(layer: TransposeConvolution2d, node: Node) -> str | None:
    x, weights = node.inputs[:2]
    if any(tensor.value is None for tensor in node.inputs[1:]):
        return "it packs weights and bias when compiling, but these are computed at run time"
    if not np.isfinite(np.asarray(weights.value)).all():
        return "its weights are not finite, and would spoil the padding that it adds"
    is_spread = _spread(layer.sweeps(x.sizes, weights.sizes)) > MOST_SPREAD
    return "its stride or dilation is far larger than its window" if is_spread else None


@lowers(TransposeConvolution2d, unless=_unsupported)
def by_phases(layer: TransposeConvolution2d, parts: Parts, x: Tensor, weights: Tensor, *bias: Tensor) -> None:
    """Rewrite the layer as plain convolutions, whose results are spread out or added up."""
    down, across = sweeps = layer.sweeps(x.sizes, weights.sizes)
    overlaps = any(sweep.kernel != sweep.stride for sweep in sweeps)
    if x.dtype == "float32" and layer.groups == 1 and weights.sizes[0] <= MOST_OVERLAPPED_CHANNELS and overlaps:
        by_tap = constant(np.moveaxis(np.asarray(weights.value), 0, 2).reshape(-1, 1, 1, weights.sizes[3]))
        parts.finish(OverlapAdd(down, across), parts.add(Convolution2d(), x, by_tap), *bias)
        return
    # One convolution for all phases has zeros for the taps that a phase lacks, and zero times infinity is NaN.
    way = _all_at_once if x.quantization or _spread(sweeps) == 1 else _one_by_one
    y = way(layer, parts, sweeps, x, weights, *bias)
    y = parts.reshape(y, x.sizes[0], y.sizes[1] * down.stride, y.sizes[3] * across.stride, weights.sizes[0])
    if y.shape != parts.node.output.shape:
        parts.add(Slice((0, down.before, across.before, 0), parts.node.output.sizes), y)


@dataclass(frozen=True)
class OverlapAdd(Layer):
    """This layer adds up windows where they overlap.

    The channels of its first operand hold each input pixel's window. The second operand is an optional bias.
    """

    down: Sweep
    across: Sweep


@builds(OverlapAdd, unless=lambda layer, node: None)
def overlap_add(layer: OverlapAdd, request: Request) -> Workload:
    """Build one step, whose items are the output rows."""
    kernel, output = request.kernel("overlap"), request.output
    params = Struct(
        "armnb_overlap *", {"y": sweep_of(layer.down), "x": sweep_of(layer.across), "channels": output.sizes[3]}
    )
    step = Step(
        kernel, params, request.node.inputs, output, output.sizes[0] * output.sizes[1], request.x.size + output.size
    )
    return request.workload(label(kernel, output), step)


def _block_count(sweep: Sweep) -> int:
    return maximum(divide_up(sweep.before + sweep.size, sweep.stride), sweep.count)


def _all_at_once(
    layer: TransposeConvolution2d, parts: Parts, sweeps: Sequence[Sweep], x: Tensor, weights: Tensor, *bias: Tensor
) -> Tensor:
    """Add one convolution for all phases. Return its result as [batch, block row, phase, block column, phase, ...]."""
    down, across = sweeps
    tall, wide = taps = [math.ceil(sweep.span / sweep.stride) for sweep in sweeps]
    outputs, groups, depth = weights.sizes[0], layer.groups, weights.sizes[3]

    require_tensor(spread := weights.reshaped((outputs, tall * down.stride, wide * across.stride, depth)))
    filters = np.empty(spread.sizes, weights.dtype)
    filters[...] = weights.quantize(np.zeros((outputs, 1, 1, 1)))
    filters[:, : down.span : down.dilation, : across.span : across.dilation] = weights.value
    filters = filters.reshape(groups, -1, tall, down.stride, wide, across.stride, depth)[:, :, ::-1, :, ::-1]
    filters = filters.transpose(0, 3, 5, 1, 2, 4, 6).reshape(-1, tall, wide, depth)
    channels = np.arange(outputs).reshape(groups, 1, -1).repeat(down.stride * across.stride, axis=1).ravel()

    blocks = list(map(_block_count, sweeps))
    padding = tuple((size - 1, count - s.count) for size, count, s in zip(taps, blocks, sweeps, strict=True))
    operands = [constant(filters, on_first_axis(weights.quantization, channels))]
    operands += [constant(tensor.value[channels]) for tensor in bias if tensor.value is not None]
    y = parts.add(Convolution2d(padding=padding, groups=groups), x, *operands, like=parts.node.output)
    y = parts.reshape(y, x.sizes[0], *blocks, groups, down.stride, across.stride, -1)
    return parts.transpose(y, (0, 1, 4, 2, 5, 3, 6))


def _one_by_one(
    layer: TransposeConvolution2d, parts: Parts, sweeps: Sequence[Sweep], x: Tensor, weights: Tensor, *bias: Tensor
) -> Tensor:
    """Add a convolution for each phase. Return the results as `_all_at_once` does."""
    (batch, *_), outputs, values = x.sizes, weights.sizes[0], np.asarray(weights.value)
    by_axis = [_phases(sweep) for sweep in sweeps]
    blocks = [
        maximum(_block_count(s), s.count + max(_blocks_back(s, taps[-1]) for taps in phases if taps))
        for s, phases in zip(sweeps, by_axis, strict=True)
    ]
    dilation = tuple(s.dilation // math.gcd(s.dilation, s.stride) for s in sweeps)
    results = []
    for rows, columns in product(*by_axis):
        if rows and columns:
            padding = tuple(
                (_blocks_back(s, taps[0]), count - s.count - _blocks_back(s, taps[-1]))
                for s, taps, count in zip(sweeps, (rows, columns), blocks, strict=True)
            )
            filters = constant(values[:, rows][:, :, columns])
            results.append(parts.add(Convolution2d(1, padding, dilation, layer.groups), x, filters, *bias))
        else:
            level = constant(np.asarray(bias[0].value if bias else 0, x.dtype))
            results.append(parts.add(BroadcastTo((batch, *blocks, outputs)), level))
    # The phases of one row of blocks lie side by side, and the rows' phases one above the other.
    across = sweeps[1].stride
    lines = [_joined(parts, results[first : first + across], 3) for first in range(0, len(results), across)]
    return parts.reshape(_joined(parts, lines, 2), batch, blocks[0], sweeps[0].stride, blocks[1], across, outputs)


def _joined(parts: Parts, tensors: Sequence[Tensor], axis: int) -> Tensor:
    return parts.add(Concat(axis), *tensors) if len(tensors) > 1 else tensors[0]


def _phases(sweep: Sweep) -> list[list[int]]:
    """Return the taps of each phase, from the last to the first."""
    phases: list[list[int]] = [[] for _ in range(sweep.stride)]
    for tap in reversed(range(sweep.kernel)):
        phases[tap * sweep.dilation % sweep.stride].append(tap)
    return phases


def _blocks_back(sweep: Sweep, tap: int) -> int:
    """Return the distance, in input pixels, from an output block back to the pixel that this tap reads."""
    return tap * sweep.dilation // sweep.stride
