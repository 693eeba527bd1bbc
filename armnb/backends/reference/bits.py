"""This module has CpuRef's functions for layers that work on the bits of their elements."""

import numpy as np

from armnb.backends.reference.table import on_real_values, on_stored_values
from armnb.graph import Array, Node
from armnb.layers import Bitcast, Bitwise

COMBINATIONS = {"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor}


@on_real_values(Bitwise)
def bitwise(layer: Bitwise, a: Array, b: Array) -> Array:
    if layer.operation in COMBINATIONS:
        return COMBINATIONS[layer.operation](a, b)
    is_inside = (b >= 0) & (b < 8 * a.itemsize)
    count = np.where(is_inside, b, 0)
    if layer.operation == "ShiftLeft":
        return np.where(is_inside, a << count, 0)
    return np.where(is_inside, a >> count, -(a < 0).astype(a.dtype))


@on_stored_values(Bitcast)
def bitcast(node: Node, x: Array) -> Array:
    data = x.flatten().view(np.uint8)
    result = data != 0 if node.output.dtype == bool else data.view(node.output.dtype)  # a bool is stored as 0 or 1
    return result.reshape(node.output.sizes)
