"""This module has CpuRef's functions for layers that rearrange or make elements."""

from typing import Any

import numpy as np

from armnb import layers
from armnb.backends.reference.table import moving_elements, on_stored_values, recode
from armnb.graph import Array, Node
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import Pattern, ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import Sizes


@on_stored_values(layers.Input, layers.Constant, layers.Output, ShapeChange)
def copy(node: Node, x: Array) -> Array:
    return recode(x.reshape(node.output.sizes), node.inputs[0], node.output)


@on_stored_values(layers.Reinterpret)
def reinterpret(node: Node, x: Array) -> Array:
    return x


def shuffled(x: Array, pattern: Pattern) -> Array:
    parts, order = pattern
    return x.reshape(parts).transpose(order)


@on_stored_values(ShuffleLayer)
def shuffle(node: Node, x: Array) -> Array:
    assert isinstance(node.layer, ShuffleLayer)
    return copy(node, shuffled(x, node.layer.pattern(x.shape)))


@on_stored_values(layers.SpaceToBatchNd)
def space_to_batch(node: Node, x: Array) -> Array:
    assert isinstance(node.layer, layers.SpaceToBatchNd)
    padded = np.pad(x, node.layer.pad(x.ndim).pairs, constant_values=node.inputs[0].quantize(0))
    return copy(node, shuffled(padded, node.layer.pattern(padded.shape)))


@moving_elements(layers.BatchToSpaceNd)
def batch_to_space(layer: layers.BatchToSpaceNd, x: Array) -> Array:
    uncropped: Any = layer.uncropped(x.shape)
    return shuffled(x, layer.pattern(x.shape)).reshape(uncropped)[layer.slices(x.ndim)]


@moving_elements(SlicingLayer)
def cut(layer: SlicingLayer, x: Array) -> Array:
    return x[layer.slices(x.ndim)]


@moving_elements(layers.Tile)
def tile(layer: layers.Tile, x: Array) -> Array:
    return np.tile(x, layer.multiples)


@moving_elements(layers.BroadcastTo)
def broadcast(layer: layers.BroadcastTo, x: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, layer.shape))


@on_stored_values(layers.Concat, layers.Stack)
def join(node: Node, *parts: Array) -> Array:
    assert isinstance(node.layer, layers.Concat | layers.Stack)
    recoded = [recode(part, source, node.output) for part, source in zip(parts, node.inputs, strict=True)]
    return (np.stack if isinstance(node.layer, layers.Stack) else np.concatenate)(recoded, node.layer.axis)


@on_stored_values(layers.Splitter)
def split(node: Node, x: Array) -> list[Array]:
    assert isinstance(node.layer, layers.Splitter)
    ends = np.cumsum([part.sizes[node.layer.axis] for part in node.outputs])
    parts = np.split(x, ends[:-1], node.layer.axis)
    return [recode(part, node.inputs[0], output) for part, output in zip(parts, node.outputs, strict=True)]


@on_stored_values(layers.Pad)
def pad(node: Node, x: Array) -> Array:
    layer, x = node.layer, recode(x, node.inputs[0], node.output)
    assert isinstance(layer, layers.Pad)
    if not layer.pairs:
        return x
    if layer.mode == "Constant":
        return np.pad(x, layer.pairs, constant_values=node.output.quantize(layer.value))
    mode: Any = layer.mode.lower()
    return np.pad(x, layer.pairs, mode)


@on_stored_values(layers.Fill)
def fill(node: Node) -> Array:
    assert isinstance(node.layer, layers.Fill)
    return np.full(node.layer.shape, node.layer.value, node.output.dtype)


@on_stored_values(layers.Range)
def count(node: Node) -> Array:
    assert isinstance(node.layer, layers.Range)
    start, step = node.layer.start, node.layer.step
    if node.output.dtype.kind in "iu" and step % 1 == 0:  # exact even where the span does not fit 64 bits
        return (int(start) % 2**64 + np.arange(node.output.size, dtype=np.uint64) * (int(step) % 2**64)).astype(
            node.output.dtype
        )
    return (float(start) + np.arange(node.output.size) * float(step)).astype(node.output.dtype)


@on_stored_values(Sizes)
def sizes(node: Node) -> Array:
    assert isinstance(node.layer, Sizes)
    return np.array(node.layer.values, node.output.dtype).reshape(node.layer.shape)


@on_stored_values(layers.Shape, layers.Rank)
def measure(node: Node, *unused: Array) -> Array:
    (x,) = node.inputs
    return np.array(x.sizes if isinstance(node.layer, layers.Shape) else x.rank, node.output.dtype)
