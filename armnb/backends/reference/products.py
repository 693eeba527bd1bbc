"""This module has CpuRef's functions for matrix products."""

import numpy as np

from armnb.backends.reference.table import on_stored_values, real_values, rescale, with_weights
from armnb.graph import Array, Node
from armnb.layers import BatchMatMul, Einsum, FullyConnected
from armnb.layers.weighted import sum_scales


@with_weights(FullyConnected)
def fully_connected(layer: FullyConnected, x: Array, weights: Array) -> Array:
    weights = weights.T if layer.transpose_weights else weights
    return x.reshape(-1, len(weights)) @ weights


@on_stored_values(BatchMatMul)
def batch_matmul(node: Node, x: Array, y: Array) -> Array:
    layer, (x_info, y_info) = node.layer, node.inputs
    assert isinstance(layer, BatchMatMul)
    x, y = x.mT if layer.transpose_x else x, y.mT if layer.transpose_y else y
    if x_info.quantization is None:
        return node.output.quantize(real_values(x_info, x) @ real_values(y_info, y))
    sums = x_info.steps(x).astype(np.float64) @ y_info.steps(y).astype(np.float64)
    return rescale(node.output, sums, sum_scales(x_info, y_info))


@on_stored_values(Einsum)
def einsum(node: Node, *arrays: Array) -> Array:
    assert isinstance(node.layer, Einsum)
    terms, result = node.layer.terms(node.inputs)
    values = map(real_values, node.inputs, arrays)
    return node.output.quantize(np.einsum(f"{','.join(terms)}->{result}", *values, optimize=True))
