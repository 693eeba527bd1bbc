"""This module lowers GridSample to gathers of the cells around each sampled position."""

from itertools import product

from armnb import layers
from armnb.graph import Tensor
from armnb.layers.interpolation import RADIUS
from armnb.writers.base import Writer
from armnb.writers.rules import Results, Step, lowers

CUBIC = -0.75
FARTHEST = 2**20


def _weight(out: Writer, method: str, distance: Tensor, is_near: bool) -> Tensor:
    """Return the filter's value. `is_near` says that the distance is at most 1; otherwise it is from 1 to 2."""
    if method == "Linear":
        return out.binary("Sub", 1, distance)
    first, *others = (CUBIC + 2, -CUBIC - 3, 0, 1) if is_near else (CUBIC, -5 * CUBIC, 8 * CUBIC, -4 * CUBIC)
    value = out.constant(first, distance.dtype)
    for coefficient in others:
        value = out.scaled(out.binary("Mul", value, distance), 1, coefficient)
    return value


def _taps(out: Writer, layer: layers.GridSample, coordinates: Tensor, size: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the cells that each sampled position reads along one axis, and their weights."""
    size = out.cast(size, coordinates.dtype)
    last = out.binary("Sub", size, 1)
    low, span = (0.0, last) if layer.align_corners else (-0.5, size)

    def inside(places: Tensor) -> Tensor:
        if layer.border == "Reflection":
            period, shifted = out.binary("Maximum", out.scaled(span, 2), 1), out.scaled(places, 1, -low)
            turns = out.binary("Mul", out.add(layers.Floor(), out.binary("Div", shifted, period)), period)
            beyond = out.unary("Abs", out.binary("Sub", out.binary("Sub", shifted, turns), span))
            places = out.binary("Sub", out.scaled(span, 1, low), beyond)
        return out.binary("Minimum", out.binary("Maximum", places, 0), last)

    places = out.scaled(out.binary("Mul", out.scaled(coordinates, 0.5, 0.5), span), 1, low)
    if layer.border != "Zeros" and layer.method != "Cubic":
        places = inside(places)
    if layer.method == "Nearest":
        taps = [(out.unary("Round", places), out.constant(1, places.dtype))]
    else:
        floor, taps = out.add(layers.Floor(), places), []
        for offset in range(1 - RADIUS[layer.method], 1 + RADIUS[layer.method]):
            cell = out.scaled(floor, 1, offset)
            distance = out.unary("Abs", out.binary("Sub", cell, places))
            taps.append((cell, _weight(out, layer.method, distance, is_near=offset in (0, 1))))
    found = []
    for cell, weight in taps:
        read = inside(cell)
        counted = out.select(out.compare("Equal", read, cell), weight, 0) if layer.border == "Zeros" else weight
        found.append((out.cast(read, "int32"), counted))
    return found


@lowers(layers.GridSample)
def grid_sample(out: Writer, step: Step) -> Results:
    x, grid = step.inputs
    axes = range(1, x.rank - 1)
    grid = out.reshape(out.cast(grid, x.dtype), out.size(grid, 0), out.count(grid, axes), len(axes))
    grid = out.clipped(out.select(out.compare("Equal", grid, grid), grid, 0), -FARTHEST, FARTHEST)
    cells, total = out.reshape(x, out.size(x, 0), out.count(x, axes), out.size(x, -1)), None
    # The grid lists its coordinates starting with the last axis, as (x, y).
    columns = (out.sliced(grid, 2, len(axes) - axis, len(axes) - axis + 1) for axis in axes)
    along = [_taps(out, step.layer, column, out.size(x, axis)) for axis, column in zip(axes, columns, strict=True)]
    for (index, weight), *others in product(*along):
        for axis, (cell, factor) in zip(axes[1:], others, strict=True):
            index = out.binary("Add", out.binary("Mul", index, out.cast(out.size(x, axis), "int32")), cell)
            weight = out.binary("Mul", weight, factor)
        picked = out.add(layers.Gather(1, batch_dims=1), cells, out.reshape(index, out.sizes(grid, 0, 2)))
        term = out.binary("Mul", picked, weight)
        total = term if total is None else out.binary("Add", total, term)
    assert total
    return out.reshape(total, out.sizes(step.inputs[1], 0, -1), out.size(x, -1))
