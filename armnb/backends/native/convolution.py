"""Convolution2d and FullyConnected: both are a matrix product of pixels by output channels."""

import math
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import Kernel, c_array, format_of, label, sweep_of
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import Filters, unsupported_weights
from armnb.graph import Array, Node, Tensor
from armnb.layers import Convolution2d, FullyConnected
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import Sweep

# Packed input rows are read once for each panel of weights, and all the weights once for each block of rows.
# While the weights fit in L2, a block is kept to half of L1. Larger weights come from far away: then a block
# takes a part of L2, so that they are fetched less often.
SMALL_WEIGHTS = 128 * 1024
SMALL_BLOCK = 16 * 1024
LARGE_BLOCK = 128 * 1024
MULTIPLY_ADDS_PER_CYCLE = 16
SUMS_IN_FLIGHT = 8  # two multiply-adds a cycle, four cycles each: a tile with fewer sums takes as long

ONE_CELL = Sweep(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, count=1)


def _unsupported(layer: WeightedLayer, node: Node) -> str | None:
    return unsupported_weights(layer, node, sum_limit=2**31)


@builds(Convolution2d, unless=_unsupported)
def convolution(layer: Convolution2d, request: Request) -> Workload:
    down, across = layer.window(request.node.inputs[1].sizes).sweeps(request.x.sizes)
    return _product(layer, request, request.x.sizes[0], down, across, layer.groups)


@builds(FullyConnected, unless=_unsupported)
def fully_connected(layer: FullyConnected, request: Request) -> Workload:
    return _product(layer, request, math.prod(request.output.sizes[:-1]), ONE_CELL, ONE_CELL, groups=1)


def _product(layer: WeightedLayer, request: Request, batch: int, down: Sweep, across: Sweep, groups: int) -> Workload:
    x, output = request.x, request.output
    pixels, channels = batch * down.count * across.count, output.sizes[-1] // groups
    depth = request.node.inputs[1].size // output.sizes[-1]
    in_channels = depth // (down.kernel * across.kernel)

    gemm = _choose_kernel(request.kernels("gemm_quantized" if x.quantization else "gemm_float"), pixels, channels)
    packed = request.shared(label(gemm, x), lambda: _pack_groups(Filters.of(layer, request.node), groups, gemm, x))
    tiles, panels = math.ceil(pixels / gemm.rows), math.ceil(channels / gemm.columns)
    block = SMALL_BLOCK if depth * channels * gemm.weight_size <= SMALL_WEIGHTS else LARGE_BLOCK
    block_tiles = max(1, block // (gemm.rows * depth * gemm.input_size))
    # Threads share whichever operand is smaller and divide the other.
    split_columns = channels > pixels and panels > 1

    def step(group: int) -> Step:
        params = {
            "gemm": gemm,
            "input": format_of(x),
            "output": format_of(output, request.bounds),
            "y": sweep_of(down),
            "x": sweep_of(across),
            "batch": batch,
            "in_channels": in_channels,
            "in_first": group * in_channels,
            "in_stride": groups * in_channels,
            "out_channels": channels,
            "out_first": group * channels,
            "out_stride": groups * channels,
            "block_rows": gemm.rows * math.ceil(tiles / math.ceil(tiles / block_tiles)),
            "split_columns": split_columns,
        }
        return Step(
            request.kernel("convolution"),
            ffi.new("armnb_convolution *", params | packed[group]),
            (x, *request.residual),
            output,
            items=panels if split_columns else tiles,
            cycles=pixels * channels * depth / MULTIPLY_ADDS_PER_CYCLE,
            pieces_per_thread=1 if split_columns else 4,  # each piece of columns packs all the rows again
            keep_alive=packed,
        )

    return request.workload(label(gemm, x), *map(step, range(groups)))


def _choose_kernel(kernels: list[Kernel], pixels: int, channels: int) -> Kernel:
    """The kernel whose panels cover the channels with least waste. Plans that agree on it share packed weights."""

    def cost_of_a_pixel(kernel: Kernel) -> float:
        rows = 1 if pixels == 1 else kernel.rows
        widths = [min(kernel.columns, channels - first) for first in range(0, channels, kernel.columns)]
        return sum(max(rows * math.ceil(width / kernel.lanes), SUMS_IN_FLIGHT) for width in widths) / rows

    # A tile of one row loads a weight for each multiply-add, which only pays if there is no second row to share it.
    return min([kernel for kernel in kernels if kernel.rows > 1 or pixels == 1], key=cost_of_a_pixel)


def _pack_groups(filters: Filters, groups: int, gemm: Kernel, x: Tensor) -> list[dict[str, Any]]:
    parts = zip(*(np.split(array, groups) for array in vars(filters).values()), strict=True)
    return [_pack(Filters(*part), gemm, x) for part in parts]


def _pack(filters: Filters, gemm: Kernel, x: Tensor) -> dict[str, Any]:
    """The fields of an `armnb_convolution` that hold the weights, in the order in which `gemm` reads them."""

    def by_column(values: Array, dtype: str, c_type: str = "char[]") -> Any:
        return c_array(np.pad(values, (0, -len(values) % gemm.columns)).astype(dtype), c_type)

    if x.quantization is None:
        return {"weights": _panels(filters.weights, gemm), "bias": by_column(filters.bias, "float32")}

    weights, bias, fields = filters.weights, filters.bias, {}
    if gemm.input_size == 1:
        # The kernel multiplies signed bytes, not steps: their zero point times the weights leaves the bias.
        bias = bias - (x.quantization.zero_points() - 128 * (x.dtype.kind == "u")) * weights.sum(axis=1)
    if gemm.weight_size == 1:
        # Steps that do not fit a signed byte are shifted until they do, and the kernel corrects for the shift.
        shifts = np.clip(0, -128 - weights.min(axis=1), 127 - weights.max(axis=1))
        weights = (weights + shifts[:, None]).astype(np.int8)
        if shifts.any():
            fields["weight_zero_points"] = by_column(shifts, "int32", "int32_t[]")
    scales = by_column(filters.multipliers, "float32", "float[]")
    return fields | {"weights": _panels(weights, gemm), "bias": by_column(bias, "int32"), "scales": scales}


def _panels(weights: Array, gemm: Kernel) -> Any:
    """[channels, depth] as [panel, depth / group, columns, group], filled up with zeros."""
    channels, depth = weights.shape
    padded = np.pad(weights, [(0, -channels % gemm.columns), (0, -depth % gemm.group)])
    return c_array(padded.reshape(-1, gemm.columns, padded.shape[1] // gemm.group, gemm.group).transpose(0, 2, 1, 3))
