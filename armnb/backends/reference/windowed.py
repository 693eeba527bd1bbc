"""Convolutions and pooling. The loops are over a window's taps; numpy does the pixels."""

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


def under_tap(tap: tuple[int, ...], sweeps: Sequence[Sweep]) -> tuple[slice, ...]:
    """Where one tap of the window lies in the padded image, at each of the window's positions."""
    starts = (index * sweep.dilation for index, sweep in zip(tap, sweeps, strict=True))
    return slice(None), *(slice(i, i + s.count * s.stride, s.stride) for i, s in zip(starts, sweeps, strict=True))


def taps(x: Array, window: Window, padding: float = 0) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each tap of the window: its index, and the input under it at every position of the window."""
    sweeps = window.sweeps(x.shape)
    widths = [(sweep.before, max(0, sweep.reach - sweep.before - sweep.size)) for sweep in sweeps]
    padded = np.pad(x, [(0, 0), *widths, (0, 0)], constant_values=padding)
    for tap in np.ndindex(window.kernel):
        yield tap, padded[under_tap(tap, sweeps)]


def mix_channels(pixels: Array, weights: Array, groups: int) -> Array:
    """Each pixel's channels times the weights [in / groups, out] of one tap."""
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
    """A convolution run backwards: each tap adds to the cells that it would have read."""
    down, across = sweeps = layer.sweeps(x.shape, weights.shape)
    sums = np.zeros((len(x), *(max(s.reach, s.before + s.size) for s in sweeps), len(weights)), x.dtype)
    for row, column in np.ndindex(weights.shape[1:3]):
        sums[under_tap((row, column), sweeps)] += mix_channels(x, weights[:, row, column].T, layer.groups)
    return sums[:, down.before : down.before + down.size, across.before : across.before + across.size]


def cell_counts(sweeps: Sequence[Sweep], count_padding: bool) -> Array:
    """How many cells each window covers, as [height, width, 1]. What overhangs the padding never counts."""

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
        largest = reduce(np.maximum, (cells for _, cells in taps(values, window, -np.inf)))
        totals, divisor = np.where(cell_counts(window.sweeps(x.shape), False), largest, 0), 1
    elif layer.algorithm == "Average":
        totals = reduce(np.add, (cells for _, cells in taps(values, window)))
    else:
        squares = reduce(np.add, (cells for _, cells in taps(values**2, window)))
        totals, divisor = np.sqrt(squares.astype(np.float32) / divisor.astype(np.float32)), 1

    if source.quantization:
        return rescale(node.output, totals, source.quantization.scales(), divisor)
    return node.output.quantize(totals / divisor)
