"""A convolution as a matrix product of pixels by output channels. native/ops/convolution.c explains it."""

from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.elementwise import fused_step
from armnb.backends.native.kernels import Kernel, format_of, label, sweep_of
from armnb.backends.native.methods import Method, Problem
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel, pack_filters
from armnb.backends.native.weights import Filters
from armnb.backends.steps import Step, Struct
from armnb.graph.limits import require_count
from armnb.graph.sizes import at_least, choose, divide_up
from armnb.layers import DepthwiseConvolution2d

# Packed input rows are read once for each panel of weights, and all the weights once for each block of rows.
# While the weights fit in L2, a block is kept to half of L1. Larger weights come from far away: then a block
# takes a part of L2, so that they are fetched less often.
SMALL_WEIGHTS = 128 * 1024
SMALL_BLOCK = 16 * 1024
LARGE_BLOCK = 192 * 1024
LEAST_ROW_TILES = 6  # fewer do not divide evenly enough among threads


def cannot(problem: Problem) -> str | None:
    """Return why the layer is no matrix product."""
    is_depthwise = isinstance(problem.layer, DepthwiseConvolution2d)
    return "the weights of a DepthwiseConvolution2d do not form a matrix" if is_depthwise else None


def tile_for(problem: Problem) -> Kernel:
    """Return the kernel that multiplies one tile."""
    kernels = problem.request.kernels("gemm_quantized" if problem.request.x.quantization else "gemm_float")
    return choose_kernel(kernels, problem.pixels, problem.out_channels, problem.depth)


def fields_by_group(problem: Problem, tile: Kernel) -> list[dict[str, Any]]:
    """Return, for each group, the fields of an `armnb_convolution` other than those that say how it is blocked."""
    request, groups = problem.request, problem.groups
    require_count(groups, "groups")

    def pack_groups() -> list[dict[str, Any]]:
        filters = Filters.of(problem.layer, request.node)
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
    return [
        shared | weights | {"in_first": group * problem.in_channels, "out_first": group * problem.out_channels}
        for group, weights in enumerate(request.packed(label(tile, request.x), pack_groups))
    ]


def cycles_of_a_group(problem: Problem) -> int:
    """Estimate the time of one group's product."""
    return problem.pixels * problem.out_channels * problem.depth // MULTIPLY_ADDS_PER_CYCLE


def _build(problem: Problem) -> Workload:
    request, tile, channels, depth = problem.request, tile_for(problem), problem.out_channels, problem.depth
    tiles, panels = divide_up(problem.pixels, tile.rows), divide_up(channels, tile.columns)
    has_small_weights = depth * channels * tile.weight_size <= SMALL_WEIGHTS
    block = SMALL_BLOCK if has_small_weights else LARGE_BLOCK
    blocks = divide_up(tiles, max(1, block // (tile.rows * depth * tile.input_size)))
    # Threads share the smaller operand and divide the other. Small weights are cheap to share, though, and dividing
    # the rows leaves each thread the results that it reads next.
    split_columns = at_least(channels - 1, problem.pixels) if panels > 1 else 0
    if has_small_weights:
        split_columns *= 1 - at_least(tiles, LEAST_ROW_TILES)
    blocking = {"block_rows": tile.rows * divide_up(tiles, blocks), "split_columns": split_columns}
    steps = [
        Step(
            request.kernel("convolution"),
            Struct("armnb_convolution *", fields | blocking),
            (request.x, *request.residual),
            request.output,
            items=choose(split_columns, panels, tiles),
            cycles=cycles_of_a_group(problem),
            pieces_per_thread=choose(split_columns, 1, 4),  # each piece of columns packs all the rows again
            then=fused_step(request),
        )
        for fields in fields_by_group(problem, tile)
    ]
    return request.workload(label(tile, request.x), *steps)


METHOD = Method("gemm", cannot, lambda problem: None, _build, "a packed matrix product suits any shape")
