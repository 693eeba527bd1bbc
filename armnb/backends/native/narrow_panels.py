"""This module packs quantized weights into panels, as native/ops/scaled.h and native/ops/dequantized.c describe."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.native.kernels import Kernel, c_array, packing_room
from armnb.backends.native.panels import panels
from armnb.graph import Array, Node
from armnb.layers import QuantizedFullyConnected
from armnb.layers.quantized_weights import unpack_bits

CHUNK_TERMS = 32
WEIGHTS_AT_ONCE = 2**20  # so that unpacking a large matrix takes little memory beside it


@dataclass(frozen=True)
class NarrowWeights:
    """This class holds the constants of a QuantizedFullyConnected."""

    layer: QuantizedFullyConnected
    packed: Array
    scales: Array
    zero_points: Array
    bias: Array

    @classmethod
    def of(cls, layer: QuantizedFullyConnected, node: Node) -> "NarrowWeights":
        """Return the layer's constants, with a scale and a zero point for every block."""
        packed, scales, zero_points, *bias = (np.asarray(tensor.value) for tensor in node.inputs[1:])
        shape = len(packed), layer.blocks
        biases = bias[0].astype(np.float32) if bias else np.zeros(len(packed), np.float32)
        return cls(layer, packed, np.broadcast_to(scales, shape), np.broadcast_to(zero_points, shape), biases)

    @classmethod
    def symmetric(cls, weights: Array, scales: Array, bias: Array | None = None) -> "NarrowWeights":
        """Return the constants for int8 weights [channels, ...] with a scale for each channel and no zero point."""
        matrix, channels = weights.reshape(len(weights), -1), len(weights)
        biases = np.zeros(channels, np.float32) if bias is None else bias.astype(np.float32)
        layer = QuantizedFullyConnected(matrix.shape[1], rounding="Row")
        return cls(layer, matrix, scales.reshape(channels, 1), np.zeros((channels, 1), np.int8), biases)

    @property
    def common_zero_point(self) -> int | None:
        """The zero point of every block, or None if they differ."""
        return int(self.zero_points[0, 0]) if self.zero_points.min() == self.zero_points.max() else None

    @property
    def has_half_scales(self) -> bool:
        """Whether 4-bit panels can hold the scales as float16.

        The conversion must be exact, and the panels must not need zero points between the scales.
        """
        with np.errstate(over="ignore", under="ignore"):
            return self.common_zero_point is not None and np.array_equal(self.scales.astype(np.float16), self.scales)

    def by_panel(self, columns: int, block_room: int) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Yield a few panels at a time: their slice, and their codes, scales and zero points.

        Each array has the axes [panel, column, block, ...].

        Zeros fill each block up to `block_room` codes, and the last panel up to its columns.
        """
        layer, count = self.layer, max(1, WEIGHTS_AT_ONCE // (columns * self.layer.width))
        for first in range(0, -(-len(self.packed) // columns), count):
            rows = slice(first * columns, (first + count) * columns)
            codes = unpack_bits(self.packed[rows], layer.bits, layer.width)
            codes = _filled(codes, 1, layer.block_width).reshape(len(codes), layer.blocks, layer.block_width)
            parts = _filled(codes, 2, block_room), self.scales[rows], self.zero_points[rows]
            codes, scales, zero_points = (_filled(x, 0, columns).reshape(-1, columns, *x.shape[1:]) for x in parts)
            yield slice(first, first + count), codes, scales, zero_points


def _filled(array: Array, axis: int, multiple: int) -> Array:
    widths = [(0, -size % multiple if each == axis else 0) for each, size in enumerate(array.shape)]
    return np.pad(array, widths) if widths[axis][1] else array


def _by_column(values: Array, columns: int, dtype: str, c_type: str = "char[]") -> Any:
    return c_array(_filled(values.astype(dtype), 0, columns), c_type)


def _side_by_side(*parts: Array) -> Array:
    """Join arrays with the axes [panel, block, ...] into one array of bytes with the axes [panel, block, byte]."""
    return np.concatenate([np.ascontiguousarray(x).reshape(*x.shape[:2], -1).view(np.uint8) for x in parts], axis=2)


def _room(weights: NarrowWeights, columns: int, blocks: int, bytes_of_a_column: int) -> Array:
    shape = -(-len(weights.packed) // columns), blocks, columns * bytes_of_a_column
    return packing_room(shape[0] * shape[1] * shape[2]).reshape(shape)


def pack_bytes(weights: NarrowWeights, kernel: Kernel) -> dict[str, Any]:
    """Return the fields of an `armnb_scaled_product` for 8-bit weights with one block in a row."""
    codes, zero_points, columns = weights.packed, weights.zero_points[:, 0].astype(np.int32), kernel.columns
    sums = codes.sum(axis=1, dtype=np.int32) - zero_points * weights.layer.width
    if codes.dtype == np.uint8:
        codes, zero_points = (codes ^ 0x80).view(np.int8), zero_points - 128
    product = {
        "weights": ffi.from_buffer(panels(_filled(codes, 1, CHUNK_TERMS), kernel)),
        "scales": _by_column(weights.scales[:, 0], columns, "float32", "float[]"),
        "weight_zero_points": _by_column(zero_points, columns, "int32", "int32_t[]"),
        "bias": _by_column(weights.bias, columns, "float32"),
    }
    return {
        "product": product,
        "has_zero_points": bool(zero_points.any()),
        "column_sums": _by_column(sums, columns, "int32"),
    }


def pack_nibbles(weights: NarrowWeights, kernel: Kernel) -> dict[str, Any]:
    """Return the fields of an `armnb_scaled_product` for weights of 4 bits or fewer."""
    layer, columns, common = weights.layer, kernel.columns, weights.common_zero_point
    chunks = -(-layer.block_width // CHUNK_TERMS)  # in each block
    scale_type = np.dtype(np.float16 if weights.has_half_scales else np.float32)
    room = _room(weights, columns, layer.blocks * chunks, scale_type.itemsize + (common is None) + CHUNK_TERMS // 2)
    real_sums = np.zeros((len(room), columns), np.float32)
    terms = np.diff(np.arange(0, layer.width, layer.block_width), append=layer.width)
    for part, codes, scales, zero_points in weights.by_panel(columns, chunks * CHUNK_TERMS):
        if layer.rounding != "Block":  # blocks are rounded without a zero point
            real_sums[part] = ((codes.sum(axis=3, dtype=np.int64) - zero_points * terms) * scales).sum(axis=2)
        halves = codes.reshape(len(codes), columns, layer.blocks * chunks, -1, 2, kernel.group)
        both = (halves[..., 0, :] | halves[..., 1, :] << 4).transpose(0, 2, 3, 1, 4)
        tables = (scales, zero_points) if common is None else (scales.astype(scale_type),)
        room[part] = _side_by_side(*(table.repeat(chunks, axis=2).transpose(0, 2, 1) for table in tables), both)
    fields = {"bits": 4, "column_sums": c_array(real_sums), "has_half_scales": scale_type == np.float16}
    return _fields(weights, room, columns, common) | fields


def pack_for_floats(weights: NarrowWeights, kernel: Kernel) -> dict[str, Any]:
    """Return the fields of an `armnb_scaled_product` for the kernel that decodes its weights to floats.

    All codes are stored unsigned.
    """
    layer, columns, common = weights.layer, kernel.columns, weights.common_zero_point
    bits, shift = max(layer.bits, 4), 128 if weights.packed.dtype == np.int8 else 0
    code_rows = -(-layer.block_width * bits // 8)
    room = _room(weights, columns, layer.blocks, (8 if common is None else 4) + code_rows)
    for part, codes, scales, zero_points in weights.by_panel(columns, code_rows * 8 // bits):
        stored = codes.view(np.uint8) ^ shift if bits == 8 else codes[..., ::2] | codes[..., 1::2] << 4
        tables = (scales, zero_points.astype(np.float32) + shift) if common is None else (scales,)
        room[part] = _side_by_side(*(table.transpose(0, 2, 1) for table in tables), stored.transpose(0, 2, 3, 1))
    return _fields(weights, room, columns, None if common is None else common + shift) | {"bits": bits}


def _fields(weights: NarrowWeights, room: Array, columns: int, zero_point: int | None) -> dict[str, Any]:
    product = {"weights": ffi.from_buffer(room), "bias": _by_column(weights.bias, columns, "float32")}
    return {"product": product, "has_zero_points": zero_point is None, "zero_point": zero_point or 0}
