"""A convolution as a matrix product of pixels by output channels. native/ops/convolution.c explains it."""

from dataclasses import replace
from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.caches import L1_BYTES, L2_BYTES
from armnb.backends.native.elementwise import follower_steps
from armnb.backends.native.kernels import Kernel, format_of, label, sweep_of
from armnb.backends.native.methods import Method, Problem
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel, pack_filters
from armnb.backends.native.weights import Filters
from armnb.backends.steps import Step, Struct
from armnb.graph.limits import require_count
from armnb.graph.sizes import Size, at_least, choose, divide_up, typical
from armnb.layers import DepthwiseConvolution2d

# Packed input rows are read once for each panel of weights, and all the weights once for each block of rows.
# While the weights fit in L2, a block is kept to half of L1. Larger weights come from far away: then a block
# takes a part of L2, so that they are fetched less often.
SMALL_WEIGHTS = L2_BYTES // 4
SMALL_BLOCK = L1_BYTES // 2
LARGE_BLOCK = L2_BYTES * 3 // 8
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
    return [
        shared | weights | {"in_first": group * problem.in_channels, "out_first": group * problem.out_channels}
        for group, weights in enumerate(request.packed(label(tile, request.x), pack_groups))
    ]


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


def _steps(problem: Problem, tile: Kernel) -> list[Step]:
    request, channels, depth = problem.request, problem.out_channels, problem.depth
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
    return [
        Step(
            request.kernel("convolution"),
            Struct("armnb_convolution *", fields | blocking),
            (request.x, *request.residual),
            request.output,
            items=choose(split_columns, panels, tiles),
            cycles=cycles_of_a_group(problem),
            pieces_per_thread=choose(split_columns, 1, 4),  # each piece of columns packs all the rows again
            followers=follower_steps(request),
        )
        for fields in fields_by_group(problem, tile)
    ]


METHOD = Method("gemm", cannot, lambda problem: None, _build, "a packed matrix product suits any shape")
