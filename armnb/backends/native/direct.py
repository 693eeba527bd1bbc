"""This module builds float convolutions that read their windows in place. native/ops/direct.c explains how."""

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native import gemm
from armnb.backends.native.caches import L1_BYTES, L2_BYTES
from armnb.backends.native.kernels import c_table, label
from armnb.backends.native.methods import Method, Problem
from armnb.backends.steps import Step, Struct
from armnb.graph import Array
from armnb.graph.sizes import divide, divide_up, maximum, minimum, typical

FLOAT_BYTES = 4
MOST_CHANNELS = 64
LEAST_ROWS = 4  # threads divide the rows, and a band of few rows spends its time copying its neighbours' rows
LARGEST_BAND = L2_BYTES * 3 // 8
LARGEST_POSSIBLE_BAND = 2**28  # offsets into a band have 32 bits
OUTPUT_BYTES = L1_BYTES  # the output of one band, which then stays in cache from one panel of channels to the next
LEAST_PIXELS = 48


def _width(problem: Problem) -> int:
    across = problem.across
    return maximum(across.reach, across.before + across.size)


def _row_bytes(problem: Problem) -> int:
    return _width(problem) * problem.in_channels * FLOAT_BYTES


def _cannot(problem: Problem) -> str | None:
    if problem.request.x.dtype != "float32":
        return "it computes only in float32"
    if problem.down.span * _row_bytes(problem) > LARGEST_POSSIBLE_BAND:
        return "the rows under one window are too long for its offsets"
    return gemm.cannot(problem)


def _should_not(problem: Problem) -> str | None:
    if problem.down.kernel * problem.across.kernel == 1:
        return "a window of one cell needs no packing anyway"
    if typical(problem.down.count) < LEAST_ROWS:
        return f"an output of fewer than {LEAST_ROWS} rows does not divide well among threads"
    if problem.out_channels > MOST_CHANNELS:
        return f"packing the windows pays with more than {MOST_CHANNELS} output channels"
    if typical(problem.down.span * _row_bytes(problem)) > LARGEST_BAND:
        return "the rows under one window would not stay in the cache"
    return None


def _offsets(count_down: int, step_down: int, count_across: int, step_across: int) -> Array:
    return np.add.outer(np.arange(count_down) * step_down, np.arange(count_across) * step_across).astype(np.uint32)


def _build(problem: Problem) -> Workload:
    request, down, across, tile = problem.request, problem.down, problem.across, gemm.tile_for(problem)
    pixel, row = problem.in_channels * FLOAT_BYTES, _row_bytes(problem)
    in_cache = divide(OUTPUT_BYTES, across.count * problem.out_channels * FLOAT_BYTES)
    wanted = maximum(maximum(in_cache, divide_up(LEAST_PIXELS, across.count)), 2)
    fitting = (divide(LARGEST_BAND, row) - down.span) // down.stride + 1
    rows = maximum(1, minimum(minimum(wanted, down.count), fitting))
    taps = across.kernel if across.dilation == 1 else 1  # in one span
    spans = across.kernel // taps
    windows = {
        "starts": c_table("uint32_t[]", _offsets, rows, down.stride * row, across.count, across.stride * pixel),
        "spans": c_table("uint32_t[]", _offsets, down.kernel, down.dilation * row, spans, across.dilation * pixel),
        "span_count": down.kernel * spans,
    }
    shared = {"windows": windows, "span": taps * problem.in_channels, "width": _width(problem)}
    steps = [
        Step(
            request.kernel("direct"),
            Struct("armnb_direct *", {"image": fields | {"block_rows": rows}} | shared),
            (request.x, *request.residual),
            request.output,
            items=problem.batch * down.count,
            cycles=gemm.cycles_of_a_group(problem),
            pieces_per_thread=2,
            followers=gemm.remaining_followers(request),
        )
        for fields in gemm.fields_by_group(problem, tile)
    ]
    name = None if gemm.suits_dot_products(problem) else f"direct_{tile.rows}x{tile.columns}"
    return request.workload(label(tile, request.x, name), *steps)


METHOD = Method("direct", _cannot, _should_not, _build, "with few output channels, packing the windows does not pay")
