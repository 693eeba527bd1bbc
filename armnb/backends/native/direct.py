"""This module builds convolutions that read their windows in place. native/ops/direct.c explains how."""

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native import gemm
from armnb.backends.native.caches import L1_BYTES, L2_BYTES
from armnb.backends.native.kernels import c_table, label
from armnb.backends.native.methods import Method, Problem
from armnb.backends.steps import Step, Struct
from armnb.graph import Array
from armnb.graph.sizes import divide, divide_up, maximum, minimum, typical

MOST_CHANNELS = 64
LEAST_ROWS = 4  # threads divide the rows, and a band of few rows spends its time copying its neighbours' rows
LARGEST_BAND = L2_BYTES * 3 // 8
LARGEST_POSSIBLE_BAND = 2**28  # offsets into a band have 32 bits
OUTPUT_BYTES = L1_BYTES  # the output of one band, which then stays in cache from one panel of channels to the next
LEAST_PIXELS = 48
MOST_FILLING = 1 / 3  # the share of terms with the weight 0 that short spans may add to an integer product


def _width(problem: Problem) -> int:
    across = problem.across
    return maximum(across.reach, across.before + across.size)


def _pixel_bytes(problem: Problem) -> int:
    return problem.in_channels * gemm.tile_for(problem).input_size


def _row_bytes(problem: Problem) -> int:
    return _width(problem) * _pixel_bytes(problem)


def _taps_in_a_span(problem: Problem) -> int:
    return problem.across.kernel if problem.across.dilation == 1 else 1


def _span(problem: Problem) -> int:
    """Return the number of terms in a span, filled up to whole groups."""
    group = gemm.tile_for(problem).group
    return group * divide_up(_taps_in_a_span(problem) * problem.in_channels, group)


def _has_shifted_weights(problem: Problem) -> bool:
    """Return whether the weights, less their zero point, might not fit the kernel's signed bytes."""
    weights = problem.request.node.inputs[1]
    if weights.quantization is None or gemm.tile_for(problem).weight_size > 1:
        return False
    return bool(np.any(weights.quantization.zero_points() != (128 if weights.dtype == "uint8" else 0)))


def _cannot(problem: Problem) -> str | None:
    if _has_shifted_weights(problem):
        return "the zero point of its weights needs the sum of each window, which only packing gives"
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
    if _span(problem) > (1 + MOST_FILLING) * _taps_in_a_span(problem) * problem.in_channels:
        return "the rows of its window are too short to fill the groups of terms that the kernel multiplies"
    if typical(problem.down.span * _row_bytes(problem)) > LARGEST_BAND:
        return "the rows under one window would not stay in the cache"
    return None


def _offsets(count_down: int, step_down: int, count_across: int, step_across: int) -> Array:
    return np.add.outer(np.arange(count_down) * step_down, np.arange(count_across) * step_across).astype(np.uint32)


def _build(problem: Problem) -> Workload:
    request, down, across, tile = problem.request, problem.down, problem.across, gemm.tile_for(problem)
    pixel, row = _pixel_bytes(problem), _row_bytes(problem)
    in_cache = divide(OUTPUT_BYTES, across.count * problem.out_channels * request.output.dtype.itemsize)
    wanted = maximum(maximum(in_cache, divide_up(LEAST_PIXELS, across.count)), 2)
    fitting = (divide(LARGEST_BAND, row) - down.span) // down.stride + 1
    rows = maximum(1, minimum(minimum(wanted, down.count), fitting))
    spans = across.kernel // _taps_in_a_span(problem)  # in one row of a window
    windows = {
        "starts": c_table("uint32_t[]", _offsets, rows, down.stride * row, across.count, across.stride * pixel),
        "spans": c_table("uint32_t[]", _offsets, down.kernel, down.dilation * row, spans, across.dilation * pixel),
        "span_count": down.kernel * spans,
    }
    shared = {"windows": windows, "span": _span(problem), "width": _width(problem)}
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
        for fields in gemm.fields_by_group(problem, tile, down.kernel * spans)
    ]
    return request.workload(label(tile, request.x).replace("_gemm_", "_direct_"), *steps)


METHOD = Method("direct", _cannot, _should_not, _build, "with few output channels, packing the windows does not pay")
