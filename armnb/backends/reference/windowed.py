"""Convolutions, FullyConnected and pooling. The loops are over a window's taps; numpy does the pixels."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from armnb.backends.reference.table import on_stored_values, real_values, rescale, with_weights
from armnb.graph import Array, Node
from armnb.layers import Convolution2d, DepthwiseConvolution2d, FullyConnected, Pooling2d
from armnb.layers.window import Sweep, Window


def taps(x: Array, window: Window, padding: float = 0) -> Iterator[tuple[int, int, Array]]:
    """For each tap (row, column) of the window: the input under it, at every position of the window."""
    down, across = window.sweeps(x.shape)
    widths = [(sweep.before, max(0, sweep.reach - sweep.before - sweep.size)) for sweep in (down, across)]
    padded = np.pad(x, [(0, 0), *widths, (0, 0)], constant_values=padding)
    for row, column in np.ndindex(down.kernel, across.kernel):
        cells = padded[:, row * down.dilation :: down.stride, column * across.dilation :: across.stride]
        yield row, column, cells[:, : down.count, : across.count]


@with_weights(Convolution2d)
def convolution(layer: Convolution2d, x: Array, weights: Array) -> Array:
    window = layer.window(weights.shape)
    groups = [
        sum(np.tensordot(cells, filters[:, row, column].T, 1) for row, column, cells in taps(channels, window))
        for channels, filters in zip(np.split(x, layer.groups, axis=3), np.split(weights, layer.groups), strict=True)
    ]
    return np.concatenate(groups, axis=3)


@with_weights(DepthwiseConvolution2d)
def depthwise(layer: DepthwiseConvolution2d, x: Array, weights: Array) -> Any:
    x = np.repeat(x, weights.shape[3] // x.shape[3], axis=3)
    return sum(cells * weights[0, row, column] for row, column, cells in taps(x, layer.window(weights.shape)))


@with_weights(FullyConnected)
def fully_connected(layer: FullyConnected, x: Array, weights: Array) -> Array:
    weights = weights.T if layer.transpose_weights else weights
    return x.reshape(-1, len(weights)) @ weights


def cell_counts(down: Sweep, across: Sweep, count_padding: bool) -> Array:
    """How many cells each window covers, as [height, width, 1]. What overhangs the padding never counts."""

    def along(sweep: Sweep) -> Array:
        low, high = (-sweep.before, sweep.size + sweep.after) if count_padding else (0, sweep.size)
        starts = np.arange(sweep.count) * sweep.stride - sweep.before
        return np.maximum(np.minimum(starts + sweep.kernel, high) - np.maximum(starts, low), 0)

    return np.outer(along(down), along(across))[..., None]


@on_stored_values(Pooling2d)
def pooling(node: Node, x: Array) -> Array:
    layer, source = node.layer, node.inputs[0]
    assert isinstance(layer, Pooling2d)
    window = layer.window(x.shape)
    values = (source.steps(x) if source.quantization else real_values(source, x)).astype(np.float64)
    divisor: Any = np.maximum(cell_counts(*window.sweeps(x.shape), layer.padding_method == "IgnoreValue"), 1)

    if layer.algorithm == "Max":
        largest = reduce(np.maximum, (cells for *_, cells in taps(values, window, -np.inf)))
        totals, divisor = np.where(cell_counts(*window.sweeps(x.shape), False), largest, 0), 1
    elif layer.algorithm == "Average":
        totals = reduce(np.add, (cells for *_, cells in taps(values, window)))
    else:
        squares = reduce(np.add, (cells for *_, cells in taps(values**2, window)))
        totals, divisor = np.sqrt(squares.astype(np.float32) / divisor.astype(np.float32)), 1

    if source.quantization:
        return rescale(node.output, totals, source.quantization.scales(), divisor)
    return node.output.quantize(totals / divisor)
