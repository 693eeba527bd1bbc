"""This module runs quantized 3x3 convolutions by Winograd's method. native/ops/byte_winograd.c explains how."""

from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Workload
from armnb.backends.native import gemm, winograd
from armnb.backends.native.kernels import Kernel, c_array, label
from armnb.backends.native.methods import Method, Problem
from armnb.backends.native.panels import choose_kernel, panels
from armnb.backends.native.weights import LARGEST_STEP, Filters
from armnb.graph.sizes import typical

TILE, POINTS = 2, 16
LEAST_CHANNELS = 16  # the kernel widens this many channels to 16 bits at a time
MOST_CHANNELS = (2**31 - 1) // (4 * 9 * LARGEST_STEP**2)  # four times the largest sum has to fit int32

# The costs for one point of one tile, counted in multiply-adds.
TO_EVALUATE_AN_INPUT = 3
TO_INTERPOLATE_AN_OUTPUT = 9
LEAST_TILES = 8  # with fewer tiles, reading the enlarged weights takes most of the time


def _cannot(problem: Problem) -> str | None:
    if reason := winograd.unsuitable_window(problem):
        return reason
    if not problem.request.x.quantization:
        return "it computes only in int8 and uint8"
    if gemm.cannot(problem) or problem.groups > 1 or not LEAST_CHANNELS <= problem.in_channels <= MOST_CHANNELS:
        return f"each output must read all input channels, and those must number {LEAST_CHANNELS} to {MOST_CHANNELS}"
    return None


def _should_not(problem: Problem) -> str | None:
    if not problem.request.may_use_winograd:
        return "CpuAcc(winograd=False) turns it off"
    if gemm.tile_for(problem).input_size == 1:
        return "this CPU multiplies bytes at least twice as fast as the 16-bit values that the method needs"
    inputs, outputs, tiles = problem.in_channels, problem.out_channels, typical(winograd.tile_count(problem, TILE))
    for_a_point = inputs * outputs + inputs * TO_EVALUATE_AN_INPUT + outputs * TO_INTERPOLATE_AN_OUTPUT
    share = POINTS * max(tiles, LEAST_TILES) * for_a_point / (9 * inputs * outputs * typical(problem.pixels))
    return None if share * winograd.LEAST_GAIN < 1 else f"it is estimated at {share:.2f} of a plain product's time"


def _build(problem: Problem) -> Workload:
    request = problem.request
    wide = [tile for tile in request.kernels("gemm_quantized") if tile.input_size == tile.weight_size == 2]
    tile = choose_kernel(wide, 2, problem.out_channels, problem.in_channels)
    form = f"{label(tile, request.x)}, for winograd_integer"
    packed = request.packed(form, lambda: _pack(Filters.of(problem.layer, request.node), tile))
    return winograd.tiled_workload(problem, TILE, request.kernel("winograd_integer"), tile, packed)


def _pack(filters: Filters, tile: Kernel) -> dict[str, Any]:
    """Apply Winograd's transform to the filters, and pack them as [panel][point] matrices of inputs by columns."""
    line, channels = 2 * winograd.filter_matrix(TILE), len(filters.bias)
    matrix = np.einsum("iy,jx->jiyx", line, line).reshape(POINTS, 9).astype(np.float32)  # the kernel goes by columns
    by_tap = filters.weights.reshape(channels, 9, -1).astype(np.float32)
    evaluated = np.pad((matrix @ by_tap).astype(np.int16), [(0, 0), (0, 0), (0, -by_tap.shape[2] % tile.group)])
    room = (0, -channels % tile.columns)
    bias = np.pad(filters.bias.astype(np.int32), room)
    weights = ffi.from_buffer(panels(evaluated.reshape(channels, -1), tile))
    return {
        "image": {"bias": c_array(bias), "scales": c_array(np.pad(filters.multipliers, room), "float[]")},
        "product": {"weights": weights, "bias": c_array(np.zeros_like(bias))},
    }


MERIT = "it needs 2.25 times fewer multiplies, and gives exactly the same results"
METHOD = Method("winograd_integer", _cannot, _should_not, _build, MERIT)
