"""This module has CpuRef's functions for normalizations."""

from typing import Any

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.backends.reference.windowed import pooled
from armnb.graph import Array
from armnb.layers import BatchNormalization, InstanceNormalization, L2Normalization, LayerNormalization, Normalization
from armnb.layers.window import Window


def standardized(x: Array, axes: tuple[int, ...], epsilon: float, center: bool = True) -> Array:
    if not x.size:
        return x
    x = x - x.mean(axes, np.float64, keepdims=True) if center else x.astype(np.float64)
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)


@on_real_values(BatchNormalization)
def batch_normalization(layer: BatchNormalization, x: Array, *statistics: Array) -> Array:
    mean, variance, beta, gamma = statistics
    return np.moveaxis(
        (np.moveaxis(x, layer.axis, -1) - mean) / np.sqrt(variance + layer.epsilon) * gamma + beta, -1, layer.axis
    )


@on_real_values(LayerNormalization)
def layer_normalization(layer: LayerNormalization, x: Array, gamma: Any = 1, beta: Any = 0) -> Array:
    return standardized(x, tuple(range(layer.axis % x.ndim, x.ndim)), layer.epsilon, layer.center) * gamma + beta


@on_real_values(InstanceNormalization)
def instance_normalization(layer: InstanceNormalization, x: Array, gamma: Any = 1, beta: Any = 0) -> Array:
    return standardized(x, tuple(range(1, x.ndim - 1)), layer.epsilon) * gamma + beta


@on_real_values(L2Normalization)
def l2_normalization(layer: L2Normalization, x: Array) -> Array:
    x = x.astype(np.float64)  # the squares could overflow float32
    return x / np.sqrt(np.maximum((x * x).sum(layer.axis, keepdims=True), layer.epsilon))


@on_real_values(Normalization)
def local_response(layer: Normalization, x: Array) -> Array:
    if not x.size:
        return x
    squares = (x * x).reshape(-1, x.shape[3], 1) if layer.channel == "Across" else x * x
    window = Window((layer.size,) * (squares.ndim - 2), 1, 1, "same")
    sums = pooled(squares, window, np.add).reshape(x.shape)
    return x * (layer.k + layer.alpha * sums) ** -layer.beta
