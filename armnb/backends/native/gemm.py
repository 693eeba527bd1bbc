"""This module runs a convolution as a matrix product. native/ops/convolution.c explains how.

The result has a row for each pixel, and a column for each output channel.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.caches import L1_BYTES, L2_BYTES
from armnb.backends.native.elementwise import follower_steps
from armnb.backends.native.kernels import Kernel, c_array, format_of, label, sweep_of
from armnb.backends.native.methods import Method, Problem
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel, pack_filters
from armnb.backends.native.table import Request
from armnb.backends.native.weights import Filters
from armnb.backends.steps import Step, Struct
from armnb.graph import Array
from armnb.graph.limits import require_count
from armnb.graph.sizes import Size, at_least, choose, divide_up, typical
from armnb.layers import Activation, DepthwiseConvolution2d, Prelu

# Packed input rows are read once for each panel of weights, and all the weights once for each block of rows.
# While the weights fit in L2, a block is kept to half of L1. Larger weights come from far away: then a block
# takes a part of L2, so that they are fetched less often.
SMALL_WEIGHTS = L2_BYTES // 4
SMALL_BLOCK = L1_BYTES // 2
LARGE_BLOCK = L2_BYTES * 3 // 8
# A very deep float product is summed in slices of its depth. A slice of one panel then has at most this size, and the
# same slice of the block's rows has at most LARGE_BLOCK.
PANEL_SLICE = L2_BYTES // 8
SLICED_BLOCK_ROWS = 96  # with this many rows, even weights from main memory arrive faster than they are used
FLOAT_BYTES = 4
COST_OF_A_TOTAL = 8  # adding up a vector's lanes and storing the total takes as long as this many multiply-adds
LEAST_ROW_TILES = 6  # fewer do not divide evenly enough among threads


def cannot(problem: Problem) -> str | None:
    """Return why the layer cannot be computed as a matrix product, or None if it can."""
    is_depthwise = isinstance(problem.layer, DepthwiseConvolution2d) and problem.request.x.sizes[-1] != 1
    return "the weights of a DepthwiseConvolution2d do not form a matrix" if is_depthwise else None


def suits_dot_products(problem: Problem) -> bool:
    """Return whether a float layer has so few output channels that a dot product for each is faster than a tile."""
    lanes, channels = problem.request.kernel("gemm_dots").lanes, typical(problem.out_channels)
    window_rows, depth = problem.down.kernel, typical(problem.depth)
    vectors = window_rows * divide_up(depth // window_rows, lanes)
    return not problem.request.x.quantization and channels < lanes and channels * (vectors + COST_OF_A_TOTAL) < depth


def _slopes(request: Request) -> Array | None:
    """Return each channel's slope if the first follower is a PReLU or a leaky ReLU that a tile can apply itself."""
    fused, channels = request.fused, request.output.sizes[-1]
    if fused.clamp or not fused.followers:
        return None
    layer, (_, *alpha) = fused.followers[0].layer, fused.followers[0].inputs
    if isinstance(layer, Activation) and layer.function == "LeakyReLu":
        return np.full(channels, layer.coefficients[0], np.float32)
    if not isinstance(layer, Prelu) or (slopes := alpha[0].value) is None or slopes.dtype != np.float32:
        return None
    is_by_channel = slopes.size == 1 or slopes.size == slopes.shape[-1]
    return np.broadcast_to(slopes.ravel(), channels) if is_by_channel else None


def remaining_followers(request: Request) -> tuple[Step, ...]:
    """Return the steps of the followers that the tile does not apply itself."""
    return follower_steps(request)[0 if _slopes(request) is None else 1 :]


def tile_for(problem: Problem) -> Kernel:
    """Return the kernel that multiplies one tile."""
    if suits_dot_products(problem):
        return problem.request.kernel("gemm_dots")
    kernels = problem.request.kernels("gemm_quantized" if problem.request.x.quantization else "gemm_float")
    return choose_kernel(kernels, problem.pixels, problem.out_channels, problem.depth)


def fields_by_group(problem: Problem, tile: Kernel, spans: int = 1) -> list[dict[str, Any]]:
    """Return, for each group, the fields of an `armnb_convolution` other than those that say how it is blocked.

    If the kernel reads a window as several `spans`, the weights of each span are filled up to whole groups of terms.
    """
    request, groups = problem.request, problem.groups
    require_count(groups, "groups")
    filling = -(problem.depth // spans) % tile.group if spans > 1 else 0
    form = label(tile, request.x) + (f", in {spans} spans" if filling else "")

    def pack_groups() -> list[dict[str, Any]]:
        filters = Filters.of(problem.layer, request.node)
        if filling:
            by_span = filters.weights.reshape(len(filters.weights), spans, -1)
            filters = replace(
                filters, weights=np.pad(by_span, [(0, 0), (0, 0), (0, filling)]).reshape(len(by_span), -1)
            )
        if groups == 1:
            return [pack_filters(filters, tile, request.x)]
        parts = zip(*(np.split(array, groups) for array in vars(filters).values()), strict=True)
        return [pack_filters(Filters(*part), tile, request.x) for part in parts]

    shared = {
        "gemm": tile,
        "input": format_of(request.x),
        "output": format_of(request.output, request.bounds),
        "y": sweep_of(problem.down),
        "x": sweep_of(problem.across),
        "batch": problem.batch,
        "in_channels": problem.in_channels,
        "in_stride": groups * problem.in_channels,
        "out_channels": problem.out_channels,
        "out_stride": groups * problem.out_channels,
    }
    by_group = [
        shared | weights | {"in_first": group * problem.in_channels, "out_first": group * problem.out_channels}
        for group, weights in enumerate(request.packed(form, pack_groups))
    ]
    if (slopes := _slopes(request)) is not None:
        for fields, own in zip(by_group, np.split(slopes, groups), strict=True):
            fields["slopes"] = c_array(np.pad(own, (0, -len(own) % tile.columns)), "float[]")
    return by_group


def cycles_of_a_group(problem: Problem) -> int:
    """Estimate the time of one group's product."""
    return problem.pixels * problem.out_channels * problem.depth // MULTIPLY_ADDS_PER_CYCLE


def _build(problem: Problem) -> Workload:
    request, tile, pixels = problem.request, tile_for(problem), problem.pixels
    steps = _steps(problem, tile)
    # Floats that are packed for many rows also serve one row well, but integers do not. So if a free batch is usually
    # one row, each call runs one of two kernels, and the other has no items.
    if request.x.quantization and isinstance(pixels, Size) and typical(pixels) == 1:
        for_one = choose_kernel(request.kernels("gemm_quantized"), 1, problem.out_channels, problem.depth)
        if for_one != tile:
            is_many, tile = at_least(pixels, 2), for_one
            steps = [replace(step, items=step.items * is_many) for step in steps]
            steps += [replace(step, items=step.items * (1 - is_many)) for step in _steps(problem, for_one)]
    return request.workload(label(tile, request.x), *steps)


def _slice_depth(tile: Kernel, depth: int) -> int:
    """Return the number of terms in each slice of a deep float product, or 0 if the product needs no slices."""
    if tile.input_size != FLOAT_BYTES or tile.rows == 1 or tile.columns == 1:
        return 0
    most = min(PANEL_SLICE // tile.columns, LARGE_BLOCK // SLICED_BLOCK_ROWS) // FLOAT_BYTES
    slices = divide_up(depth, most)
    # For only two slices, the gain is less than the cost of storing the sums in between.
    return tile.lanes * divide_up(depth, slices * tile.lanes) if slices > 2 else 0


def _steps(problem: Problem, tile: Kernel) -> list[Step]:
    request, channels, depth = problem.request, problem.out_channels, problem.depth
    tiles, panels = divide_up(problem.pixels, tile.rows), divide_up(channels, tile.columns)
    has_small_weights = depth * channels * tile.weight_size <= SMALL_WEIGHTS
    block = SMALL_BLOCK if has_small_weights else LARGE_BLOCK
    slice_depth = _slice_depth(tile, depth)
    block_rows = SLICED_BLOCK_ROWS if slice_depth else block // (depth * tile.input_size)
    blocks = divide_up(tiles, max(1, block_rows // tile.rows))
    # Threads share the smaller operand and divide the other. Small weights are cheap to share, though, and dividing
    # the rows leaves each thread the results that it reads next.
    split_columns = at_least(channels - 1, problem.pixels) if panels > 1 else 0
    if has_small_weights:
        split_columns *= 1 - at_least(tiles, LEAST_ROW_TILES)
    blocking = {
        "block_rows": tile.rows * divide_up(tiles, blocks),
        "block_depth": slice_depth,
        "split_columns": split_columns,
    }
    return [
        Step(
            request.kernel("convolution"),
            Struct("armnb_convolution *", fields | blocking),
            (request.x, *request.residual),
            request.output,
            items=choose(split_columns, panels, tiles),
            cycles=cycles_of_a_group(problem),
            pieces_per_thread=choose(split_columns, 1, 4),  # each piece of columns packs all the rows again
            followers=remaining_followers(request),
        )
        for fields in fields_by_group(problem, tile)
    ]


METHOD = Method("gemm", cannot, lambda problem: None, _build, "a packed matrix product suits any shape")
