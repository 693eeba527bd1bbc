"""This module has CpuRef's functions for resampling, which work on one axis at a time."""

from itertools import product

import numpy as np

from armnb.backends.reference.table import WORKING_BYTES, on_real_values, on_stored_values, real_values, recode
from armnb.graph import Array, Node
from armnb.graph.limits import require_memory
from armnb.layers import GridSample, Interpolate, Resize
from armnb.layers.interpolation import RADIUS, filter_weight


@on_stored_values(Resize)
def resize(node: Node, x: Array) -> Array:
    layer = node.layer
    assert isinstance(layer, Resize)
    top, bottom, down = layer.samples(0, x.shape[1])
    left, right, across = layer.samples(1, x.shape[2])
    if layer.method == "NearestNeighbor":
        shrinks = len(top) < x.shape[1]  # if so, pick the rows first, which keeps the temporary array small
        picked = x.take(top, 1).take(left, 2) if shrinks else x.take(left, 2).take(top, 1)
        return recode(picked, node.inputs[0], node.output)
    x = real_values(node.inputs[0], x)
    require_memory(WORKING_BYTES * x.size // x.shape[2] * len(left), "running it on CpuRef")
    x = x[:, :, left] + (x[:, :, right] - x[:, :, left]) * across[:, None]
    return node.output.quantize(x[:, top] + (x[:, bottom] - x[:, top]) * down[:, None, None])


@on_real_values(Interpolate)
def interpolate(layer: Interpolate, x: Array) -> Array:
    for axis, position in reversed(layer.changed_axes(x.shape).items()):
        cells, weights = layer.taps(position, x.shape[axis])
        require_memory(WORKING_BYTES * x.size // x.shape[axis] * cells.size, "running it on CpuRef")
        read = np.moveaxis(x, axis, -1)[..., cells]
        # the same formula as Resize, so that infinities give the same result
        if layer.method == "Linear" and not layer.antialias:
            x = np.moveaxis(read[..., 0] + (read[..., -1] - read[..., 0]) * weights[:, -1], -1, axis)
        else:
            x = np.moveaxis(read[..., 0] if layer.method == "Nearest" else (read * weights).sum(-1), -1, axis)
    return x


@on_real_values(GridSample)
def grid_sample(layer: GridSample, x: Array, grid: Array) -> Array:
    image = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
    grid = np.nan_to_num(grid).clip(-(2**20), 2**20)
    total = np.zeros((*grid.shape[:-1], x.shape[-1]), x.dtype)
    # The grid lists its coordinates starting with the last axis, as (x, y).
    for taps in product(*(_grid_taps(layer, grid[..., -1 - axis], size) for axis, size in enumerate(x.shape[1:-1]))):
        cells, weights = zip(*taps, strict=True)
        total += x[image, *cells] * np.prod(weights, axis=0)[..., None]
    return total


def _grid_taps(layer: GridSample, coordinates: Array, size: int) -> list[tuple[Array, Array]]:
    """Return the cells that each sampled position reads along one axis, and their weights."""
    low, high = (0.0, size - 1.0) if layer.align_corners else (-0.5, size - 0.5)

    def inside(places: Array) -> Array:
        if layer.border == "Reflection" and high > low:
            places = high - np.abs((places - low) % (2 * (high - low)) - (high - low))
        return places.clip(0, size - 1)

    places = low + (coordinates + 1) / 2 * (high - low)
    if layer.border != "Zeros" and layer.method != "Cubic":
        places = inside(places)
    if layer.method == "Nearest":
        taps = [(np.rint(places), np.ones_like(places))]
    else:
        cells = [np.floor(places) + offset for offset in range(1 - RADIUS[layer.method], 1 + RADIUS[layer.method])]
        taps = [(cell, filter_weight(layer.method, cell - places)) for cell in cells]
    return [
        (inside(cell).astype(np.int64), w * ((layer.border != "Zeros") | (inside(cell) == cell))) for cell, w in taps
    ]
