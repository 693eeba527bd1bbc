"""This module has CpuRef's functions for convolutions and pooling.

Python loops only over a window's taps (its cells). numpy handles all the pixels for each tap.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from armnb.backends.reference.table import on_stored_values, real_values, rescale, with_weights
from armnb.graph import Array, Node
from armnb.layers import DepthwiseConvolution2d, TransposeConvolution2d
from armnb.layers.convolution import GroupedConvolution
from armnb.layers.pooling import PoolingLayer
from armnb.layers.window import Sweep, Window

Index = tuple[slice, ...]


def _inside(start: int, step: int, count: int, size: int) -> tuple[slice, slice]:
    """Find which of the indices `start + step * i`, for i below `count`, lie inside an axis of this size.

    Return a slice of those i, and the matching slice of the axis.
    """
    first, last = (min(max(0, -((start - bound) // step)), count) for bound in (0, size))
    begin = max(0, start + first * step)
    return slice(first, last), slice(begin, begin + (last - first) * step, step)


def under_tap(tap: tuple[int, ...], sweeps: Sequence[Sweep]) -> tuple[Index, Index]:
    """Return the window positions at which a tap is inside the image, and the image cells that it reads there."""
    axes = [_inside(i * s.dilation - s.before, s.stride, s.count, s.size) for i, s in zip(tap, sweeps, strict=True)]
    positions, cells = zip(*axes, strict=True)
    return (slice(None), *positions), (slice(None), *cells)


def taps(x: Array, window: Window) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Yield each tap's index, with the input values that the tap reads at every position of the window.

    The padded image is never built, because with a large dilation or stride it could be far larger than any tensor.
    """
    sweeps = window.sweeps(x.shape)
    shape = len(x), *(sweep.count for sweep in sweeps), x.shape[-1]
    for tap in np.ndindex(window.kernel):
        positions, cells = under_tap(tap, sweeps)
        if (seen := x[cells]).shape != shape:
            (seen := np.zeros(shape, x.dtype))[positions] = x[cells]
        yield tap, seen


def pooled(x: Array, window: Window, combine: np.ufunc, empty: float = 0) -> Array:
    """Reduce the cells of each window with `combine`, leaving out the padding.

    This works on one axis at a time, starting with the axis that shrinks most.
    """
    for axis, s in sorted(enumerate(window.sweeps(x.shape), 1), key=lambda pair: pair[1].count / pair[1].size):
        lines = np.moveaxis(x, axis, 0)
        totals = np.full((s.count, *lines.shape[1:]), empty, x.dtype)
        # Only these taps and positions touch the image at all. Loop over whichever are fewer.
        useful_taps = range(s.kernel)[_meeting(s, s.dilation, s.stride, s.count)]
        useful_positions = range(s.count)[_meeting(s, s.stride, s.dilation, s.kernel)]
        if len(useful_taps) <= len(useful_positions):
            for tap in useful_taps:
                positions, cells = _inside(tap * s.dilation - s.before, s.stride, s.count, s.size)
                combine(totals[positions], lines[cells], out=totals[positions])
        else:
            for position in useful_positions:
                cells = _inside(position * s.stride - s.before, s.dilation, s.kernel, s.size)[1]
                totals[position] = combine.reduce(lines[cells], initial=empty)
        x = np.moveaxis(totals, 0, axis)
    return x


def _meeting(sweep: Sweep, step: int, other_step: int, other_count: int) -> slice:
    """Return the range of i for which `i * step + j * other_step` can lie in the image, for j below `other_count`."""
    first = -(((other_count - 1) * other_step - sweep.before) // step)
    return slice(max(0, first), -(-(sweep.before + sweep.size) // step))


def mix_channels(pixels: Array, weights: Array, groups: int) -> Array:
    """Return each pixel's channels times the weights [in / groups, out] of one tap."""
    depth, channels = weights.shape
    if depth == 1:
        return np.repeat(pixels, channels // groups, axis=-1) * weights[0]
    parts = zip(np.split(pixels, groups, axis=-1), np.split(weights, groups, axis=1), strict=True)
    return np.concatenate([np.tensordot(part, filters, 1) for part, filters in parts], axis=-1)


@with_weights(GroupedConvolution)
def convolution(layer: GroupedConvolution, x: Array, weights: Array) -> Any:
    window, by_tap = layer.window(weights.shape), np.moveaxis(weights, layer.output_axis, -1)
    return sum(mix_channels(cells, by_tap[tap], layer.groups) for tap, cells in taps(x, window))


@with_weights(DepthwiseConvolution2d)
def depthwise(layer: DepthwiseConvolution2d, x: Array, weights: Array) -> Any:
    x = np.repeat(x, weights.shape[3] // x.shape[3], axis=3)
    return sum(cells * weights[0][tap] for tap, cells in taps(x, layer.window(weights.shape)))


@with_weights(TransposeConvolution2d)
def transpose_convolution(layer: TransposeConvolution2d, x: Array, weights: Array) -> Array:
    """Compute a transposed convolution: each tap adds to the cells that a convolution would have read."""
    down, across = sweeps = layer.sweeps(x.shape, weights.shape)
    sums = np.zeros((len(x), down.size, across.size, len(weights)), x.dtype)
    for row, column in np.ndindex(weights.shape[1:3]):
        positions, cells = under_tap((row, column), sweeps)
        sums[cells] += mix_channels(x[positions], weights[:, row, column].T, layer.groups)
    return sums


def cell_counts(sweeps: Sequence[Sweep], count_padding: bool) -> Array:
    """Return how many cells each window covers, as [height, width, 1]. Cells beyond the padding never count."""

    def along(sweep: Sweep) -> Array:
        low, high = (-sweep.before, sweep.size + sweep.after) if count_padding else (0, sweep.size)
        starts = np.arange(sweep.count) * sweep.stride - sweep.before
        first, last = ((-((starts - bound) // sweep.dilation)).clip(0, sweep.kernel) for bound in (low, high))
        return last - first

    return reduce(np.multiply.outer, map(along, sweeps))[..., None]


@on_stored_values(PoolingLayer)
def pooling(node: Node, x: Array) -> Array:
    layer, source = node.layer, node.inputs[0]
    assert isinstance(layer, PoolingLayer)
    window = layer.window(x.shape)
    values = (source.steps(x) if source.quantization else real_values(source, x)).astype(np.float64)
    divisor: Any = np.maximum(cell_counts(window.sweeps(x.shape), layer.padding_method == "IgnoreValue"), 1)

    if layer.algorithm == "Max":
        largest = pooled(values, window, np.maximum, -np.inf)
        totals, divisor = np.where(cell_counts(window.sweeps(x.shape), False), largest, 0), 1
    elif layer.algorithm == "Average":
        totals = pooled(values, window, np.add)
    else:
        squares = pooled(values**2, window, np.add)
        totals, divisor = np.sqrt(squares.astype(np.float32) / divisor.astype(np.float32)), 1

    if source.quantization:
        return rescale(node.output, totals, source.quantization.scales(), divisor)
    return node.output.quantize(totals / divisor)
