"""This module lowers the forms of convolution, pooling and resampling that a format's own operators lack."""

import math
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.graph import Quantization, Tensor, shapes
from armnb.layers import checks
from armnb.layers.pooling import PoolingLayer
from armnb.layers.window import Window
from armnb.writers.base import Writer
from armnb.writers.rules import Results, Step, fixed_size, lowers

Pairs = list[tuple[int, int]]
ANY_LARGE_SIZE = 4096
"""The size to assume for a free dimension, where the answer does not depend on that size."""


def explicit_padding(window: Window, image: shapes.Shape) -> Pairs | None:
    """Return the (before, after) padding of each axis, or None if the padding depends on a free dimension."""
    strides = checks.extents("stride", window.stride, len(window.kernel))
    pairs = []
    for axis, (size, stride) in enumerate(zip(image[1:-1], strides, strict=True)):
        if window.padding in ("same", "same_lower") and stride > 1 and not isinstance(size, int):
            return None
        sweep = window.sweep(axis, size if isinstance(size, int) else ANY_LARGE_SIZE)
        pairs.append((sweep.before, sweep.after))
    return pairs


def required_padding(window: Window, x: Tensor) -> Pairs:
    """Return the result of `explicit_padding`, or raise an UnsupportedError if that is None."""
    if (pairs := explicit_padding(window, x.shape)) is None:
        raise UnsupportedError(f"its padding depends on the free sizes of {x}; net.specialized(shapes) fixes them")
    return pairs


def crops(layer: layers.TransposeConvolution2d, x: Tensor, kernel: tuple[int, ...]) -> Pairs:
    """Return what a transposed convolution cuts off before and after on each axis. A negative number adds cells."""
    pairs = []
    for axis, (stride, dilation) in enumerate(zip(*map(checks.items, (layer.stride, layer.dilation)), strict=True)):
        is_free = layer.output_size is None and not isinstance(x.shape[1 + axis], int)
        size = ANY_LARGE_SIZE if is_free else fixed_size(x, 1 + axis)
        before, count = layer.crop(axis, size, kernel[axis])
        pairs.append((before, (size - 1) * stride + (kernel[axis] - 1) * dilation + 1 - before - count))
    return pairs


def _with_a_row_axis(layer: Any, kind: Any, **fields: Any) -> Any:
    """Return the 2-d layer that does a 1-d layer's work on an image of one row."""
    padding = layer.padding if isinstance(layer.padding, str) else ((0, 0), *layer.padding)
    stride = layer.stride and (1, *layer.stride)
    return kind(stride=stride, padding=padding, dilation=(1, *layer.dilation), **fields)


@lowers(layers.Convolution1d)
def convolution_1d(out: Writer, step: Step) -> Results:
    x, weights, *bias = step.inputs
    groups = step.layer.groups
    is_depthwise = groups > 1 and weights.shape[2] == 1 and weights.value is not None
    if weights.value is None:
        filters = out.expanded(weights, 1)
    else:
        values, steps = weights.value[:, None], weights.quantization
        if is_depthwise:
            values, steps = values.transpose(3, 1, 2, 0), steps and Quantization(steps.scale, steps.zero_point, 3)
        filters = out.constant(values, None, steps, weights.name)
    kind = layers.DepthwiseConvolution2d if is_depthwise else partial(layers.Convolution2d, groups=groups)
    y = out.add(_with_a_row_axis(step.layer, kind), out.expanded(x, 1), filters, *bias, like=step.y)
    return out.add(layers.Squeeze(1), y)


@lowers(layers.Convolution3d, layers.TransposeConvolution2d)
def one_group_at_a_time(out: Writer, step: Step) -> Results:
    layer, (x, weights, *bias) = step.layer, step.inputs
    if layer.groups == 1:
        return None
    axes = -1, layer.output_axis, 0
    parts = (
        out.add(layers.Splitter(layer.groups, axis), t) for t, axis in zip((x, weights, *bias), axes, strict=False)
    )
    single = replace(layer, groups=1)
    return out.joined([out.add(single, *operands, like=step.y) for operands in zip(*parts, strict=True)], -1)


def _over_windows(out: Writer, x: Tensor, window: Window, algorithm: Any) -> Tensor:
    """Return the largest value or the mean of each window of an image that is already padded."""
    strides, dilations = (checks.extents("a step", each, x.rank - 2) for each in (window.stride, window.dilation))
    if x.rank == 4 and max(dilations) == 1:
        return out.add(layers.Pooling2d(algorithm, window.kernel, strides), x)
    for axis, (kernel, stride, dilation) in enumerate(zip(window.kernel, strides, dilations, strict=True), 1):
        taps = [out.sliced(x, axis, n * dilation, (n + 1 - kernel) * dilation or None, stride) for n in range(kernel)]
        x = reduce(partial(out.binary, "Maximum" if algorithm == "Max" else "Add"), taps)
    return x if algorithm == "Max" else out.scaled(x, 1 / math.prod(window.kernel))


@lowers(PoolingLayer)
def pooling(out: Writer, step: Step) -> Results:
    """Pad the image, and pool it. Pooling an image of ones in the same way gives each window's number of cells."""
    layer, x = step.layer, step.x
    if layer.algorithm == "L2":
        return out.unary("Sqrt", out.add(replace(layer, algorithm="Average"), out.binary("Mul", x, x)))
    if layer.size is None:
        operation = "Max" if layer.algorithm == "Max" else "Mean"
        return out.add(layers.Reduce(operation, tuple(range(1, x.rank - 1)), keep_dims=True), x, like=step.y)  # type: ignore[arg-type]
    if layer.dimensions == 1:
        fields = {name: getattr(layer, name) for name in ("algorithm", "rounding", "padding_method")}
        as_image = _with_a_row_axis(layer, layers.Pooling2d, size=(1, *layer.size), **fields)
        return out.add(layers.Squeeze(1), out.add(as_image, out.expanded(x, 1), like=step.y))
    window = layer.window(x.shape)
    padding = required_padding(window, x)
    overhang = [(0, 0)] * layer.dimensions
    if layer.rounding == "Ceiling":
        sweeps = [window.sweep(axis, fixed_size(x, 1 + axis)) for axis in range(layer.dimensions)]
        overhang = [(0, max(0, s.reach - s.before - s.size - s.after)) for s in sweeps]
    widths = [
        (0, 0),
        *((before, after + more) for (before, after), (_, more) in zip(padding, overhang, strict=True)),
        (0, 0),
    ]

    def share_of_cells(padding_counts: bool) -> Tensor:
        ones = out.filled(out.vector(1, out.sizes(x, 1, -1), 1), 1, "float32" if x.quantization else x.dtype)
        padded = out.padded(
            out.padded(ones, [(0, 0), *padding, (0, 0)], int(padding_counts)), [(0, 0), *overhang, (0, 0)]
        )
        return _over_windows(out, padded, window, "Average")

    if layer.algorithm == "Max":
        y = _over_windows(out, out.padded(x, widths, 0 if x in out.never_negative else -math.inf), window, "Max")
        always_meets_the_image = max(layer.dilation) == 1 and all(
            max(p) < k for p, k in zip(padding, layer.size, strict=True)
        )
        return y if always_meets_the_image else out.select(out.compare("Greater", share_of_cells(False), 0), y, 0)
    y = _over_windows(out, out.padded(x, widths), window, "Average")
    counts_padding = layer.padding_method == "IgnoreValue"
    if not np.any(overhang if counts_padding else widths):
        return y
    return out.binary("Div", y, out.binary("Maximum", share_of_cells(counts_padding), 1 / math.prod(layer.size)))


@lowers(layers.Resize)
def resize_by_indices(out: Writer, step: Step) -> Results:
    if step.layer.method != "NearestNeighbor":
        return None
    y = step.x
    for axis in 0, 1:
        y = out.add(layers.Gather(1 + axis), y, out.integers(step.layer.samples(axis, fixed_size(y, 1 + axis))[0]))
    return y


@lowers(layers.Interpolate)
def interpolate(out: Writer, step: Step) -> Results:
    """Resample each axis separately: gather the cells that each output reads, and take their weighted sum."""
    layer, y = step.layer, step.x
    for position, axis in enumerate(checks.distinct_axes(layer.axes, y.rank)):
        if not layer.changes(position, size := fixed_size(y, axis)):
            continue
        cells, weights = layer.taps(position, size)
        if layer.method == "Nearest":
            y = out.add(layers.Gather(axis), y, out.integers(cells[:, 0]))
        else:
            spread = out.constant(weights.reshape(*weights.shape, *[1] * (y.rank - 1 - axis)), y.dtype)
            weighted = out.binary("Mul", out.add(layers.Gather(axis), y, out.integers(cells)), spread)
            y = out.add(layers.Reduce("Sum", axis + 1), weighted)
    return y
