"""This module has CpuRef's functions for layers that read an image between its pixels."""

import math
from itertools import product

import numpy as np

from armnb.backends.reference.indexing import checked
from armnb.backends.reference.table import WORKING_BYTES, on_real_values
from armnb.errors import InputError
from armnb.graph import Array
from armnb.graph.limits import require_memory
from armnb.layers import DeformableConvolution2d, RoiAlign, checks

Taps = list[tuple[Array, Array]]
"""The two pixels on one axis that each sampled position lies between, each with its weight."""


def _neighbours(places: Array, size: int) -> Taps:
    """Return the two pixels around each position, and their weights. A pixel outside the image has the weight 0."""
    places = np.nan_to_num(places, nan=-1).clip(-1, size)
    before = np.floor(places)
    taps = (before, 1 - (places - before)), (before + 1, places - before)
    return [(cell.clip(0, size - 1).astype(np.int64), weight * (cell >= 0) * (cell < size)) for cell, weight in taps]


@on_real_values(RoiAlign)
def roi_align(layer: RoiAlign, x: Array, regions: Array, images: Array) -> Array:
    (height, width), channels = checks.items(layer.size), x.shape[3]
    corners = regions * layer.scale - (0.5 if layer.half_pixel else 0)
    if not np.isfinite(corners).all():
        raise InputError("a region's corner is infinite or NaN")
    result = np.zeros((len(regions), height, width, channels), x.dtype)
    for number, (image, (left, top, right, bottom)) in enumerate(zip(checked(images, len(x)), corners, strict=True)):
        rows = _region_taps(layer, top, bottom, height, x.shape[1])
        columns = _region_taps(layer, left, right, width, x.shape[2])
        if not (count := rows[0][0].size * columns[0][0].size):
            continue
        require_memory(4 * WORKING_BYTES * count * channels, "running it on CpuRef")
        weighted = np.stack(
            [
                x[image, row[:, :, None, None], column] * np.multiply.outer(down, across)[..., None]
                for (row, down), (column, across) in product(rows, columns)
            ]
        )  # [neighbour, row, sample, column, sample, channel]
        result[number] = weighted.max((0, 2, 4)) if layer.pooling == "Max" else weighted.sum(0).mean((1, 3))
    return result


def _region_taps(layer: RoiAlign, start: Array, end: Array, cells: int, size: int) -> Taps:
    """Return taps of the shape [cells, samples]. A sample up to one pixel outside the image reads its edge."""
    cell = (end - start if layer.half_pixel else np.maximum(end - start, 1)) / cells
    samples = layer.samples or max(math.ceil(cell), 0)
    require_memory(4 * WORKING_BYTES * cells * samples, "running it on CpuRef")
    steps = np.arange(cells)[:, None] + (np.arange(samples) + 0.5) / samples
    places = start + cell * steps.astype(cell.dtype)
    is_near = (places >= -1) & (places <= size)
    return [(pixel, weight * is_near) for pixel, weight in _neighbours(places.clip(0, size - 1), size)]


@on_real_values(DeformableConvolution2d)
def deformable_convolution(
    layer: DeformableConvolution2d, x: Array, weights: Array, offsets: Array, mask: Array | None = None
) -> Array:
    outputs, *kernel, per_group = weights.shape
    down, across = layer.window(tuple(kernel)).sweeps(x.shape)
    places = offsets.shape[:3]
    x = x.reshape(*x.shape[:3], layer.offset_groups, -1)
    offsets = offsets.reshape(*places, layer.offset_groups, *kernel, 2)
    factors = np.ones_like(offsets[..., 0]) if mask is None else mask.reshape(offsets.shape[:-1])
    image, row, column, group = np.indices((*places, layer.offset_groups), np.int32, sparse=True)
    total = np.zeros((layer.groups, math.prod(places), outputs // layer.groups), x.dtype)
    for i, j in np.ndindex(*kernel):
        rows = (row * down.stride + i * down.dilation - down.before).astype(x.dtype) + offsets[..., i, j, 0]
        columns = (column * across.stride + j * across.dilation - across.before).astype(x.dtype) + offsets[..., i, j, 1]
        taps = product(_neighbours(rows, down.size), _neighbours(columns, across.size))
        read = np.sum([x[image, r, c, group] * (a * b * factors[..., i, j])[..., None] for (r, a), (c, b) in taps], 0)
        tap_weights = weights[:, i, j].reshape(layer.groups, -1, per_group)
        total += read.reshape(-1, layer.groups, per_group).transpose(1, 0, 2) @ tap_weights.transpose(0, 2, 1)
    return total.transpose(1, 0, 2).reshape(*places, outputs)
