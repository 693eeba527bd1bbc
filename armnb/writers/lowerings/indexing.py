"""This module lowers gathers and scatters to GatherNd and ScatterNd."""

from armnb import layers
from armnb.formats.composed import spread_like
from armnb.graph import Tensor
from armnb.writers.base import Writer
from armnb.writers.rules import Results, Step, lowers


def _positions(out: Writer, indices: Tensor, axis: int) -> Tensor:
    """Return a tensor shaped like `indices`, in which each element is its own position along one axis."""
    return spread_like(out, out.cast(out.positions(indices, axis), indices.dtype), indices)


def _coordinates(out: Writer, indices: Tensor, axis: int) -> Tensor:
    """Return the coordinates of the elements that GatherElements picks."""
    parts = [indices if each == axis % indices.rank else _positions(out, indices, each) for each in range(indices.rank)]
    return out.add(layers.Stack(-1), *parts)


@lowers(layers.Gather)
def gather_in_batches(out: Writer, step: Step) -> Results:
    (x, indices), shared = step.inputs, step.layer.batch_dims
    axis = step.layer.axis % x.rank
    between, picked = axis - shared, indices.rank - shared
    moved = out.transposed(x, (*range(shared), axis, *range(shared, axis), *range(axis + 1, x.rank)))
    y = out.add(layers.GatherNd(shared), moved, out.expanded(indices, -1))
    rest = indices.rank + between
    return out.transposed(
        y, (*range(shared), *range(indices.rank, rest), *range(shared, shared + picked), *range(rest, y.rank))
    )


@lowers(layers.GatherNd)
def gather_coordinates_in_batches(out: Writer, step: Step) -> Results:
    x, indices = step.inputs
    first = out.sliced(indices, -1, 0, 1)
    batch = [_positions(out, first, axis) for axis in range(step.layer.batch_dims)]
    return out.add(layers.GatherNd(), x, out.joined([*batch, indices], -1))


@lowers(layers.GatherElements)
def gather_elements(out: Writer, step: Step) -> Results:
    x, indices = step.inputs
    return out.add(layers.GatherNd(), x, _coordinates(out, indices, step.layer.axis))


@lowers(layers.ScatterElements)
def scatter_elements(out: Writer, step: Step) -> Results:
    x, indices, updates = step.inputs
    return out.add(layers.ScatterNd(step.layer.function), x, _coordinates(out, indices, step.layer.axis), updates)


@lowers(layers.ScatterNd)
def scatter(out: Writer, step: Step) -> Results:
    x, indices, updates = step.inputs
    adding = layers.ScatterNd("Add")
    if step.layer.function == "Sub":
        return out.add(adding, x, indices, out.unary("Neg", updates))
    if step.layer.function == "Mean":
        ones, each = (out.filled(out.sizes(tensor), 1, x.dtype) for tensor in (x, updates))
        division = "Div" if x.dtype.kind == "f" else "FloorDiv"
        return out.binary(division, out.add(adding, x, indices, updates), out.add(adding, ones, indices, each))
    return None
