"""Convolution2d and FullyConnected: both are a matrix product of pixels by output channels."""

import math
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native import depthwise, direct, winograd
from armnb.backends.native.elementwise import fused_step
from armnb.backends.native.kernels import ONE_CELL, Kernel, down_and_across, format_of, label, sweep_of
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel, pack_filters
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import Filters, unsupported_weights
from armnb.graph import Node, Tensor
from armnb.graph.limits import require_count
from armnb.layers import Convolution1d, Convolution2d, FullyConnected
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import Sweep

# Packed input rows are read once for each panel of weights, and all the weights once for each block of rows.
# While the weights fit in L2, a block is kept to half of L1. Larger weights come from far away: then a block
# takes a part of L2, so that they are fetched less often.
SMALL_WEIGHTS = 128 * 1024
SMALL_BLOCK = 16 * 1024
LARGE_BLOCK = 192 * 1024
LEAST_ROW_TILES = 6  # fewer do not divide evenly enough among threads


def _unsupported(layer: WeightedLayer, node: Node) -> str | None:
    return depthwise.unsupported(layer, node) if is_depthwise(layer, node) else unsupported_weights(layer, node, 2**31)


def is_depthwise(layer: WeightedLayer, node: Node) -> bool:
    return isinstance(layer, Convolution1d | Convolution2d) and layer.groups > 1 and node.inputs[1].shape[-1] == 1


@builds(Convolution1d, Convolution2d, unless=_unsupported)
def convolution(layer: Convolution1d | Convolution2d, request: Request) -> Workload:
    if is_depthwise(layer, request.node):
        return depthwise.depthwise(layer, request)
    down, across = down_and_across(layer.window(request.node.inputs[1].sizes).sweeps(request.x.sizes))
    if layer.groups == 1 and (tile := winograd.best_tile(request, down, across)):
        return winograd.convolution(layer, request, down, across, tile)
    return _product(layer, request, request.x.sizes[0], down, across, layer.groups)


@builds(FullyConnected, unless=_unsupported)
def fully_connected(layer: FullyConnected, request: Request) -> Workload:
    return _product(layer, request, math.prod(request.output.sizes[:-1]), ONE_CELL, ONE_CELL, groups=1)


def _product(layer: WeightedLayer, request: Request, batch: int, down: Sweep, across: Sweep, groups: int) -> Workload:
    require_count(groups, "groups")
    x, output = request.x, request.output
    pixels, channels = batch * down.count * across.count, output.sizes[-1] // groups
    depth = request.node.inputs[1].size // output.sizes[-1]
    in_channels = depth // (down.kernel * across.kernel)

    gemm = choose_kernel(request.kernels("gemm_quantized" if x.quantization else "gemm_float"), pixels, channels, depth)
    packed = request.shared(label(gemm, x), lambda: _pack_groups(Filters.of(layer, request.node), groups, gemm, x))
    tiles, panels = math.ceil(pixels / gemm.rows), math.ceil(channels / gemm.columns)
    has_small_weights = depth * channels * gemm.weight_size <= SMALL_WEIGHTS
    block = SMALL_BLOCK if has_small_weights else LARGE_BLOCK
    block_tiles = max(1, block // (gemm.rows * depth * gemm.input_size))
    # Threads share the smaller operand and divide the other. Small weights are cheap to share, though, and dividing
    # the rows leaves each thread the results that it reads next.
    split_columns = channels > pixels and panels > 1 and not (has_small_weights and tiles >= LEAST_ROW_TILES)

    is_direct = direct.suits(request, down, across, groups)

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
        packing = Step(
            request.kernel("convolution"),
            ffi.new("armnb_convolution *", params | packed[group]),
            (x, *request.residual),
            output,
            items=panels if split_columns else tiles,
            cycles=pixels * channels * depth / MULTIPLY_ADDS_PER_CYCLE,
            pieces_per_thread=1 if split_columns else 4,  # each piece of columns packs all the rows again
            keep_alive=packed,
            then=fused_step(request),
        )
        return direct.in_place(packing, params | packed[group], request, down, across) if is_direct else packing

    return request.workload(
        label(gemm, x).replace("gemm", "direct" if is_direct else "gemm"), *map(step, range(groups))
    )


def _pack_groups(filters: Filters, groups: int, gemm: Kernel, x: Tensor) -> list[dict[str, Any]]:
    parts = zip(*(np.split(array, groups) for array in vars(filters).values()), strict=True)
    return [pack_filters(Filters(*part), gemm, x) for part in parts]
