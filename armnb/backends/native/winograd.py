"""This module runs float 3x3 convolutions by Winograd's method. native/ops/winograd.c explains how."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Workload
from armnb.backends.native.caches import L2_BYTES
from armnb.backends.native.elementwise import follower_steps
from armnb.backends.native.gemm import suits_dot_products
from armnb.backends.native.kernels import Kernel, c_array, format_of, label, packing_room, sweep_of
from armnb.backends.native.methods import Method, Problem
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel
from armnb.backends.native.weights import Filters
from armnb.backends.steps import Step, Struct
from armnb.graph import Array
from armnb.graph.sizes import at_least, choose, divide_up, maximum, minimum, typical

POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
LEAST_CHANNELS = 8
# The bytes of transformed input patches in a block. They stay in L2, with a panel of weights and its products.
BLOCK_BYTES = L2_BYTES // 2
LEAST_BLOCK = 24  # tiles; with fewer, the weights cannot arrive as fast as they are used

# Cycles, as measured on Zen 3.
PER_POINT_AND_CHANNEL = 0.6  # for one tile, to transform an input channel or an output channel
PER_WEIGHT = 0.8  # to read one weight from memory
TILE_OVERHEAD = 6  # a matrix tile's start and end, in steps of its depth
LEAST_GAIN = 1.15


def method(tile: int) -> Method:
    """Return the table's row for output tiles of this side."""
    fewer = 9 * tile**2 / (tile + 2) ** 2
    merit = f"it needs {fewer:g} times fewer multiplies, and is estimated to be fastest"
    return Method(f"winograd_{tile}", _cannot, partial(_should_not, tile), partial(_build, tile), merit)


def unsuitable_window(problem: Problem) -> str | None:
    """Return why Winograd's method does not apply to the layer's window, or None if it does."""
    is_plain = all((s.kernel, s.stride, s.dilation) == (3, 1, 1) for s in (problem.down, problem.across))
    return None if is_plain else "it takes only a 3x3 window, with a stride and a dilation of 1"


def _cannot(problem: Problem) -> str | None:
    if reason := unsuitable_window(problem):
        return reason
    if problem.request.x.dtype != "float32":
        return "it computes only in float32"
    if problem.groups > 1 or problem.in_channels < LEAST_CHANNELS:
        return f"each output must read all input channels, and at least {LEAST_CHANNELS}"
    return None


def _should_not(tile: int, problem: Problem) -> str | None:
    if not problem.request.may_use_winograd:
        return "CpuAcc(winograd=False) turns it off"
    if suits_dot_products(problem):
        return "with so few output channels, a dot product for each is faster"
    weights = np.asarray(problem.request.node.inputs[1].value)
    if float(weights.flat[0]).is_integer() and np.array_equal(weights, np.rint(weights)):
        return "its weights are whole numbers, whose plain product is exact"
    inputs, outputs, speed = problem.in_channels, problem.out_channels, 2 * problem.request.kernel("gemm_float").lanes

    def cycles(tile: int) -> float:
        tiles, points = typical(tile_count(problem, tile)), (tile + 2) ** 2
        products = max(tiles * (inputs + TILE_OVERHEAD) / speed, inputs * PER_WEIGHT) * max(outputs, speed / 2)
        return points * (products + tiles * (inputs + outputs) * PER_POINT_AND_CHANNEL * 16 / speed)

    plain = 9 * inputs * max(outputs, speed / 2) * max(typical(problem.pixels) / speed, PER_WEIGHT)
    if (best := min(POINTS, key=cycles)) != tile:
        return f"winograd_{best} is estimated at {cycles(best):,.0f} cycles, against {cycles(tile):,.0f}"
    if cycles(tile) * LEAST_GAIN >= plain:
        return f"its estimate of {cycles(tile):,.0f} cycles is no clear gain over a plain product's {plain:,.0f}"
    return None


def tile_count(problem: Problem, tile: int) -> int:
    """Return how many tiles of this side cover the output."""
    return problem.batch * divide_up(problem.down.count, tile) * divide_up(problem.across.count, tile)


def _build(tile: int, problem: Problem) -> Workload:
    request, inputs = problem.request, problem.in_channels
    kernels = [kernel for kernel in request.kernels("gemm_float") if kernel.lanes <= inputs]
    gemm = choose_kernel(kernels, tile_count(problem, tile), problem.out_channels, inputs)
    kernel = next(kernel for kernel in request.kernels(f"winograd_{tile}") if kernel.lanes == gemm.lanes)
    form = f"{label(gemm, request.x)}, for winograd_{tile}"
    packed = request.packed(form, lambda: _pack(Filters.of(problem.layer, request.node), gemm, tile))
    return tiled_workload(problem, tile, kernel, gemm, packed)


def tiled_workload(problem: Problem, tile: int, kernel: Kernel, gemm: Kernel, packed: dict[str, Any]) -> Workload:
    """Cut the tiles into blocks, and return the workload. `packed` has the constant fields of `armnb_winograd`."""
    request, inputs, outputs = problem.request, problem.in_channels, problem.out_channels
    tiles, points = tile_count(problem, tile), (tile + 2) ** 2
    weights_stay = points * inputs * outputs * gemm.weight_size <= BLOCK_BYTES
    most = max(BLOCK_BYTES // (points * inputs * gemm.input_size), 1 if weights_stay else LEAST_BLOCK)
    wanted = min(most, LEAST_BLOCK if weights_stay else 2 * LEAST_BLOCK)
    blocks = maximum(1, (tiles + wanted // 2) // wanted)
    # Threads divide the weights if those are the larger part. Each thread then evaluates all the patches.
    split_columns = at_least(outputs - 1, tiles) if outputs >= 4 * gemm.columns and not weights_stay else 0
    image = {
        "input": format_of(request.x),
        "output": format_of(request.output, request.bounds),
        "y": sweep_of(problem.down),
        "x": sweep_of(problem.across),
        "batch": problem.batch,
        "in_channels": inputs,
        "out_channels": outputs,
        "out_stride": outputs,
        "block_rows": minimum(tiles, gemm.rows * divide_up(tiles, blocks * gemm.rows)),
        "split_columns": split_columns,
    }
    product = {
        "gemm": gemm,
        "output": format_of(request.output),
        "out_channels": outputs + -outputs % gemm.lanes,
        "out_stride": gemm.columns,
    }
    params = packed | {"image": image | packed["image"], "product": product | packed["product"], "tile": tile}
    step = Step(
        kernel,
        Struct("armnb_winograd *", params),
        (request.x, *request.residual),
        request.output,
        items=choose(split_columns, divide_up(outputs, gemm.columns), divide_up(tiles, gemm.rows)),
        cycles=tiles * points * inputs * outputs // MULTIPLY_ADDS_PER_CYCLE,
        pieces_per_thread=choose(split_columns, 1, maximum(1, minimum(4, blocks // 2))),
        followers=follower_steps(request),
    )
    saved = request.node.operations - 2 * tiles * points * inputs * outputs
    return replace(request.workload(label(kernel, request.x), step), saved_operations=saved)


def filter_matrix(tile: int) -> Array:
    """Return the matrix [point, tap] of Winograd's transform for filters.

    Each row evaluates a filter at one point, and divides by the product of that point's distances to the other points.
    """
    points = POINTS[tile]
    rows = [np.power(p, range(3)) / math.prod(p - other for other in points if other != p) for p in points]
    return np.array([*rows, (0, 0, 1)])


def _pack(filters: Filters, gemm: Kernel, tile: int) -> dict[str, Any]:
    line = filter_matrix(tile)
    matrix = np.einsum("iy,jx->jiyx", line, line).reshape(-1, 9).astype(np.float32)  # the kernel goes by columns
    (channels, depth), columns = filters.weights.shape, gemm.columns
    shape = divide_up(channels, columns), len(matrix), depth // 9 * columns
    evaluated = packing_room(4 * math.prod(shape)).view(np.float32).reshape(shape)
    by_tap = np.empty((depth, columns), np.float32)  # one panel at a time, which stays in the cache
    for number, panel in enumerate(evaluated):
        rows = filters.weights[number * columns : (number + 1) * columns]
        by_tap[:, : len(rows)], by_tap[:, len(rows) :] = rows.T, 0
        with np.errstate(all="ignore"):
            np.matmul(matrix, by_tap.reshape(9, -1), out=panel)
    bias = np.pad(filters.bias, (0, -len(filters.bias) % gemm.columns))
    return {
        "image": {"bias": c_array(bias)},
        "product": {"weights": ffi.from_buffer(evaluated), "bias": c_array(np.zeros_like(bias))},
        "filters": ffi.from_buffer("float[]", filters.weights),
        "has_finite_filters": bool(np.isfinite(filters.weights).all()),
    }
