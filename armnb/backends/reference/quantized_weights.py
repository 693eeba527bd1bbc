"""This module has CpuRef's functions for layers whose weights are quantized in blocks."""

from typing import Any

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.backends.reference.windowed import taps
from armnb.errors import InputError
from armnb.graph import Array
from armnb.graph.limits import require_memory
from armnb.layers import QuantizedConvolution2d, QuantizedFullyConnected, QuantizedGather

SMALLEST_BLOCK = 2.0**-100
"""A block whose magnitudes are all below this counts as zeros, since 127 divided by them could overflow."""


def rounded_in_range(x: Array, axis: int | tuple[int, ...] | None) -> Array:
    """Return float32 x rounded to 256 levels that cover 0 and its values, as DynamicQuantizeLinear does."""
    low, high = x.min(axis, keepdims=True, initial=0), x.max(axis, keepdims=True, initial=0)
    scale = (high - low) / np.float32(255)
    scale = np.where(scale == 0, np.float32(1), np.where(np.isfinite(scale), scale, np.float32(np.nan)))
    zero_point = np.rint(np.minimum(-low / scale, 255))
    return np.rint(x / scale).clip(-zero_point, 255 - zero_point) * scale.astype(np.float64)


def rounded_in_blocks(x: Array, block_width: int) -> Array:
    """Return float32 rows rounded block by block to the levels -127 to 127, where 127 is the largest magnitude."""
    blocks = np.pad(x, [(0, 0), (0, -x.shape[1] % block_width)]).reshape(len(x), -1, block_width)
    largest = np.abs(blocks).max(axis=2, keepdims=True)
    values = np.rint(blocks * (np.float32(127) / largest)) * (largest / np.float32(127)).astype(np.float64)
    return np.where(largest < SMALLEST_BLOCK, 0, values).reshape(len(x), -1)[:, : x.shape[1]]


@on_real_values(QuantizedFullyConnected)
def fully_connected(
    layer: QuantizedFullyConnected, x: Array, weights: Array, scales: Array, zero_points: Array, bias: Any = 0
) -> Array:
    require_memory(16 * len(weights) * layer.width, "its weights as floats, on CpuRef")
    rows = x.reshape(-1, layer.width)
    if layer.rounding == "Block":
        rows = rounded_in_blocks(rows.astype(np.float32), layer.block_width)
    elif layer.rounding != "Float":
        rows = rounded_in_range(rows.astype(np.float32), 1 if layer.rounding == "Row" else None)
    return (rows @ layer.dequantized(weights, scales, zero_points).T + bias).reshape(*x.shape[:-1], len(weights))


@on_real_values(QuantizedConvolution2d)
def convolution(layer: QuantizedConvolution2d, x: Array, weights: Array, scales: Array, bias: Any = 0) -> Array:
    images = rounded_in_range(x.astype(np.float32), (1, 2, 3))
    by_tap = np.moveaxis(weights, 0, -1)
    sums = sum(cells @ by_tap[tap] for tap, cells in taps(images, layer.window(weights.shape)))
    is_spoiled = np.isnan(images).any(axis=(1, 2, 3), keepdims=True)  # even where a window covers only padding
    return np.where(is_spoiled, np.nan, sums * scales + bias)


@on_real_values(QuantizedGather)
def gather(layer: QuantizedGather, weights: Array, indices: Array, scales: Array, zero_points: Array) -> Array:
    rows = indices.ravel()
    if (wrong := rows[(rows < -len(weights)) | (rows >= len(weights))]).size:
        raise InputError(f"index {wrong[0]} is out of range for an axis of size {len(weights)}")
    scales, zero_points = (table if len(table) == 1 else table[rows] for table in (scales, zero_points))
    return layer.dequantized(weights[rows], scales, zero_points).reshape(*indices.shape, layer.width)
