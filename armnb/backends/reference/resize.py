"""Resize: across, then down."""

from armnb.backends.reference.table import on_stored_values, real_values, recode
from armnb.graph import Array, Node
from armnb.layers import Resize


@on_stored_values(Resize)
def resize(node: Node, x: Array) -> Array:
    layer = node.layer
    assert isinstance(layer, Resize)
    top, bottom, down = layer.samples(0, x.shape[1])
    left, right, across = layer.samples(1, x.shape[2])
    if layer.method == "NearestNeighbor":
        return recode(x[:, top][:, :, left], node.inputs[0], node.output)
    x = real_values(node.inputs[0], x)
    x = x[:, :, left] + (x[:, :, right] - x[:, :, left]) * across[:, None]
    return node.output.quantize(x[:, top] + (x[:, bottom] - x[:, top]) * down[:, None, None])
