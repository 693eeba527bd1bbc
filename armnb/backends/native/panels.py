"""This module chooses a matrix product's kernel, and packs weights into the panels that it reads."""

import math
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.native.kernels import Kernel, c_array, packing_room
from armnb.backends.native.weights import Filters
from armnb.graph import Array, Tensor
from armnb.graph.sizes import typical

MULTIPLY_ADDS_PER_CYCLE = 16
# A core starts two multiply-adds a cycle, and each takes four cycles. So a tile with fewer sums is no faster.
SUMS_IN_FLIGHT = 8


def choose_kernel(kernels: list[Kernel], pixels: int, channels: int, depth: int) -> Kernel:
    """Return the kernel that needs the fewest instructions. A symbolic number of pixels counts as many."""
    channels, depth = typical(channels), typical(depth)

    def cost_of_a_pixel(kernel: Kernel) -> float:
        rows, (full, rest) = 1 if pixels == 1 else kernel.rows, divmod(channels, kernel.columns)
        whole, ragged = (max(rows * math.ceil(n / kernel.lanes), SUMS_IN_FLIGHT) for n in (kernel.columns, rest))
        return (full * whole + bool(rest) * ragged) / rows * math.ceil(depth / kernel.group)

    # A tile of one row loads a weight for each multiply-add, which only pays if there is no second row to share it.
    return min([kernel for kernel in kernels if kernel.rows > 1 or pixels == 1], key=cost_of_a_pixel)


def pack_filters(filters: Filters, gemm: Kernel, x: Tensor) -> dict[str, Any]:
    """Return the fields of an `armnb_convolution` that hold the weights, in the order in which `gemm` reads them."""

    def by_column(values: Array, dtype: str, c_type: str = "char[]") -> Any:
        padded = np.zeros(len(values) + -len(values) % gemm.columns, dtype)
        padded[: len(values)] = values
        return c_array(padded, c_type)

    if x.quantization is None:
        return {"weights": ffi.from_buffer(panels(filters.weights, gemm)), "bias": by_column(filters.bias, "float32")}

    weights, bias, fields = filters.weights, filters.bias, {}
    if gemm.input_size == 1:
        # The kernel multiplies the stored bytes, so the zero point times the weights is subtracted from the bias.
        shift = 128 * (gemm.unsigned_input - (x.dtype.kind == "u"))
        if zero_point := x.quantization.zero_points() + shift:
            bias = bias - zero_point * weights.sum(axis=1, dtype=np.int32)
    if gemm.weight_size == 2:
        weights = weights.astype(np.int16, copy=False)
    elif weights.dtype != np.int8:
        # Steps that do not fit a signed byte are shifted until they do, and the kernel corrects for the shift.
        shifts = np.clip(0, -128 - weights.min(axis=1), 127 - weights.max(axis=1))
        weights = (weights + shifts[:, None]).astype(np.int8)
        if shifts.any():
            fields["weight_zero_points"] = by_column(shifts, "int32", "int32_t[]")
    scales = by_column(filters.multipliers, "float32", "float[]")
    return fields | {
        "weights": ffi.from_buffer(panels(weights, gemm)),
        "bias": by_column(bias, "int32"),
        "scales": scales,
    }


def panels(weights: Array, gemm: Kernel) -> Array:
    """Return weights [channels, depth] as [panel, depth / group, columns, group], filled up with zeros and starting on
    a cache line.
    """
    channels, depth = weights.shape
    if depth % gemm.group:
        weights = np.pad(weights, [(0, 0), (0, -depth % gemm.group)])
    full, rest = divmod(channels, gemm.columns)
    shape = full + bool(rest), weights.shape[1] // gemm.group, gemm.columns
    packed = packing_room(math.prod(shape) * gemm.group * weights.itemsize)
    # A group moves as one wider number, which numpy copies several times faster.
    groups = weights if gemm.group == 1 else np.ascontiguousarray(weights).view(f"u{gemm.group * weights.itemsize}")
    by_channel = packed.view(groups.dtype).reshape(shape).transpose(0, 2, 1)
    by_channel[:full] = groups[: channels - rest].reshape(full, *by_channel.shape[1:])
    by_channel[full:] = 0
    by_channel[full:, :rest] = groups[channels - rest :]
    return packed.view(weights.dtype).reshape(*shape, gemm.group)
