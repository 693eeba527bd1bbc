"""This module has CpuRef's functions for gathers and scatters.

Each function builds a numpy index. A gather reads at that index, and a scatter writes at it.
"""

import numpy as np

from armnb.backends.reference.table import moving_elements, on_real_values
from armnb.errors import InputError
from armnb.graph import Array
from armnb.layers import Gather, GatherElements, GatherNd, ScatterElements, ScatterNd

SCATTERS = {"Add": np.add, "Sub": np.subtract, "Max": np.maximum, "Min": np.minimum, "Mul": np.multiply}


def checked(indices: Array, size: int) -> Array:
    if (outside := indices[(indices < -size) | (indices >= size)]).size:
        raise InputError(f"index {outside[0]} is out of range for an axis of size {size}")
    return indices


def by_coordinates(x: Array, indices: Array, batch_dims: int = 0) -> tuple[Array, ...]:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return *batch, *(checked(indices[..., i], x.shape[batch_dims + i]) for i in range(indices.shape[-1]))


def along_axis(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = checked(indices, x.shape[axis])
    return tuple(places)


@moving_elements(Gather)
def gather(layer: Gather, x: Array, indices: Array) -> Array:
    axis, count = layer.axis % x.ndim, layer.batch_dims
    result = np.empty((*x.shape[:axis], *indices.shape[count:], *x.shape[axis + 1 :]), x.dtype)
    for batch in np.ndindex(x.shape[:count]):
        result[batch] = x[batch].take(checked(np.asarray(indices[batch]), x.shape[axis]), axis - count)
    return result


@moving_elements(GatherNd)
def gather_nd(layer: GatherNd, x: Array, indices: Array) -> Array:
    return x[by_coordinates(x, indices, layer.batch_dims)]


@moving_elements(GatherElements)
def gather_elements(layer: GatherElements, x: Array, indices: Array) -> Array:
    return x[along_axis(x, indices, layer.axis)]


@on_real_values(ScatterNd, ScatterElements)
def scatter(layer: ScatterNd | ScatterElements, x: Array, indices: Array, updates: Array) -> Array:
    places = by_coordinates(x, indices) if isinstance(layer, ScatterNd) else along_axis(x, indices, layer.axis)
    result = x.copy()
    if layer.function == "Update":
        result[places] = updates
    elif layer.function == "Mean":
        is_integer = np.issubdtype(x.dtype, np.integer)
        totals = x.astype(object if is_integer else np.float64)  # Python's integers neither overflow nor round
        counts = np.ones(x.shape, np.int64)
        np.add.at(totals, places, updates.astype(totals.dtype))
        np.add.at(counts, places, 1)
        means = totals // counts if is_integer else totals / counts
        return np.where(counts > 1, means.astype(x.dtype), x)
    else:
        SCATTERS[layer.function].at(result, places, updates)
    return result
