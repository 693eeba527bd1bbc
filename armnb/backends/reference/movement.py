"""Layers that rearrange or pick elements."""

import numpy as np

from armnb.backends.reference.table import moving_elements, on_stored_values, recode
from armnb.errors import InputError
from armnb.graph import Array, Node
from armnb.layers import Concat, Constant, Gather, GatherNd, Input, Output, Pad, Splitter, StridedSlice, Transpose
from armnb.layers.movement import ShapeChange


@on_stored_values(Input, Constant, Output, ShapeChange)
def copy(node: Node, x: Array) -> Array:
    return recode(x.reshape(node.output.sizes), node.inputs[0], node.output)


@moving_elements(Transpose)
def transpose(layer: Transpose, x: Array) -> Array:
    return x.transpose(layer.permutation)


@moving_elements(StridedSlice)
def strided_slice(layer: StridedSlice, x: Array) -> Array:
    return x[layer.slices]


@on_stored_values(Concat)
def concat(node: Node, *parts: Array) -> Array:
    assert isinstance(node.layer, Concat)
    recoded = [recode(part, source, node.output) for part, source in zip(parts, node.inputs, strict=True)]
    return np.concatenate(recoded, node.layer.axis)


@on_stored_values(Splitter)
def split(node: Node, x: Array) -> list[Array]:
    assert isinstance(node.layer, Splitter)
    ends = np.cumsum([part.sizes[node.layer.axis] for part in node.outputs])
    return np.split(recode(x, node.inputs[0], node.output), ends[:-1], node.layer.axis)


@on_stored_values(Pad)
def pad(node: Node, x: Array) -> Array:
    layer, x = node.layer, recode(x, node.inputs[0], node.output)
    assert isinstance(layer, Pad)
    if not layer.pairs:
        return x
    if layer.mode == "Constant":
        return np.pad(x, layer.pairs, constant_values=node.output.quantize(layer.value))
    return np.pad(x, layer.pairs, "reflect" if layer.mode == "Reflect" else "symmetric")


def checked(indices: Array, size: int) -> Array:
    if (outside := indices[(indices < -size) | (indices >= size)]).size:
        raise InputError(f"index {outside[0]} is out of range for an axis of size {size}")
    return indices


@moving_elements(Gather)
def gather(layer: Gather, x: Array, indices: Array) -> Array:
    return x.take(checked(indices, x.shape[layer.axis]), layer.axis)


@moving_elements(GatherNd)
def gather_nd(layer: GatherNd, x: Array, indices: Array) -> Array:
    return x[tuple(checked(indices[..., axis], x.shape[axis]) for axis in range(indices.shape[-1]))]
