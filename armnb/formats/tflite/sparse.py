"""This module converts sparse weights to dense arrays.

Each level of the sparse storage is one axis, which is either dense or compressed as in the CSR format.
"""

import math
from typing import Any

import numpy as np
import tflite

from armnb.errors import FileError
from armnb.formats.tflite.quick_table import quick
from armnb.graph import Array, TensorInfo, shapes
from armnb.graph.limits import require_memory, require_tensor, spend

VECTORS = {number: name for name, number in vars(tflite.SparseIndexVector).items() if name.endswith("Vector")}


def densify(values: Array, shape: tuple[int, ...], sparsity: Any) -> Array:
    """Return a sparse tensor as a dense array.

    The storage may have more axes than the tensor. The extra axes lie within a block, and `BlockMap` says which of the
    tensor's axes each belongs to.
    """
    order = [sparsity.TraversalOrder(level) for level in range(sparsity.TraversalOrderLength())]
    levels = [quick(sparsity.DimMetadata(level)) for level in range(sparsity.DimMetadataLength())]
    require_tensor(info := TensorInfo(shapes.as_shape(shape), values.dtype))
    require_memory(24 * len(levels) * info.size, "making it dense")
    spend(info.nbytes, "making it dense")

    coordinates: list[Array] = []  # for each level read so far, every entry's index in that level
    entries = 1
    for level in levels:
        if level.Format() == tflite.DimensionType.DENSE:
            if entries * level.DenseSize() > math.prod(shape):
                raise FileError("its sparse form is larger than its shape")
            counts = np.full(entries, level.DenseSize())
            indices = np.tile(np.arange(level.DenseSize()), entries)
        else:
            counts, indices = np.diff(_vector(level, "ArraySegments")), _vector(level, "ArrayIndices")
            if counts.sum() != len(indices):
                raise FileError("the segments of its sparse form do not add up")
        if len(counts) != entries:
            raise FileError("the segments of its sparse form do not add up")
        coordinates, entries = [*(earlier.repeat(counts) for earlier in coordinates), indices], len(indices)

    places = [coordinates[order.index(axis)] for axis in range(len(shape))]
    for block in range(sparsity.BlockMapLength()):
        level, axis = order.index(len(shape) + block), sparsity.BlockMap(block)
        places[axis] = places[axis] * levels[level].DenseSize() + coordinates[level]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(places)] = values
    return dense


def _vector(level: Any, field: str) -> Array:
    table, vector = getattr(level, field)(), getattr(tflite, VECTORS[getattr(level, f"{field}Type")()])()
    vector.Init(table.Bytes, table.Pos)
    quick(vector)
    return vector.ValuesAsNumpy().astype(np.int64) if vector.ValuesLength() else np.zeros(0, np.int64)
