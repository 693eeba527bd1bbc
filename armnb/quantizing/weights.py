"""This module has the modes that quantize only weights. They need no samples, since each run rounds its own inputs."""

from collections.abc import Collection

import numpy as np

from armnb.graph import Array, Network, Node, Tensor
from armnb.layers import FullyConnected, Gather, QuantizedFullyConnected, QuantizedGather, Reshape, RotaryEmbedding
from armnb.layers.quantized_weights import pack_bits
from armnb.layers.reshaping import ShapeChange
from armnb.optimizer.editor import Editor

BLOCK_SIZE = 32
LEAST_TABLE = 2**14  # the fewest elements for which quantizing an embedding is worth the error


def in_bytes(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the weights, scales and zero points of a matrix in int8, with a scale for each row."""
    scales = np.abs(matrix).max(axis=1, keepdims=True) / np.float32(127)
    steps = np.rint(matrix / np.where(scales == 0, 1, scales)).clip(-127, 127)
    return steps.astype(np.int8), scales, np.zeros((1, 1), np.int8)


def in_nibbles(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the weights, scales and zero points of a matrix in 4 bits, with a scale for each block.

    The levels run from -8 to 7, so the value with the largest magnitude in a block becomes -8.
    """
    rows, width = matrix.shape
    block_width = min(BLOCK_SIZE, width)
    blocks = np.pad(matrix, [(0, 0), (0, -width % block_width)]).reshape(rows, -1, block_width)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=2, keepdims=True), axis=2) / np.float32(-8)
    codes = np.rint(blocks / np.where(scales == 0, 1, scales)).clip(-8, 7) + 8
    return pack_bits(codes.reshape(rows, -1)[:, :width], 4), scales[..., 0], np.full((1, 1), 8, np.uint8)


def with_quantized_weights(net: Network, mode: str, kept: Collection[str]) -> tuple[Network, int]:
    """Return the network with its dense layers and embeddings quantized, and how many layers that is.

    An embedding gets 8 bits in both modes, since only a few of its rows are read in a run.
    """
    graph, angles, count = Editor(net), _angle_tables(net), 0
    for node in graph.walk(FullyConnected | Gather):
        is_dense = isinstance(node.layer, FullyConnected)
        weights = node.inputs[1 if is_dense else 0]
        if node.name in kept or node.output.dtype != "float32" or weights.value is None or weights.rank != 2:
            continue
        if not np.isfinite(weights.value).all():
            continue
        if isinstance(node.layer, FullyConnected):
            matrix = weights.value if node.layer.transpose_weights else weights.value.T
            _quantize_dense(graph, node, matrix, node.layer.keep_dims, mode)
        elif node.layer in (Gather(0), Gather(-2)) and weights.size >= LEAST_TABLE and weights not in angles:
            table, *tables = _constants(graph, node, in_bytes(weights.value))
            graph.replace(node, QuantizedGather(weights.sizes[1]), [table, node.inputs[1], *tables])
        else:
            continue
        count += 1
    return graph.network(), count


def _quantize_dense(graph: Editor, node: Node, matrix: Array, keeps_axes: bool, mode: str) -> None:
    (x, _, *bias), matrix = node.inputs, matrix.astype(np.float32, copy=False)
    width = matrix.shape[1]
    if mode == "int4":
        layer, arrays = QuantizedFullyConnected(width, 4, BLOCK_SIZE, "Block"), in_nibbles(matrix)
    else:
        layer, arrays = QuantizedFullyConnected(width, rounding="Row"), in_bytes(matrix)
    if not keeps_axes and x.shape[1:] != (width,):
        x = graph.add(Reshape((-1, width)), [x], f"{node.name}:rows")
    graph.replace(node, layer, [x, *_constants(graph, node, arrays), *bias])


def _constants(graph: Editor, node: Node, arrays: tuple[Array, ...]) -> list[Tensor]:
    roles = "weights", "scales", "zero_points"
    return [graph.constant(array, f"{node.name}:{role}") for role, array in zip(roles, arrays, strict=True)]


def _angle_tables(net: Network) -> set[Tensor]:
    """Return the tables of rotary cosines and sines. They are looked up like embeddings, but must stay exact."""
    angles: set[Tensor] = set()
    for node in reversed(net.nodes):
        if isinstance(node.layer, RotaryEmbedding):
            angles.update(node.inputs[1:])
        elif isinstance(node.layer, ShapeChange | Gather) and node.output in angles:
            angles.add(node.inputs[0])
    return angles
