"""Float 3x3 convolutions by Winograd's method, where it pays. native/ops/winograd.c explains it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.elementwise import fused_step
from armnb.backends.native.kernels import Kernel, c_array, format_of, label, packing_room, sweep_of
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel, panels
from armnb.backends.native.table import Request
from armnb.backends.native.weights import Filters
from armnb.graph import Array
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import Sweep

POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
LEAST_CHANNELS = 8
BLOCK_BYTES = 256 * 1024  # of evaluated patches: with a panel of weights and its products, they stay in L2
LEAST_BLOCK = 24  # tiles; with fewer, the weights cannot arrive as fast as they are used

# Cycles, as measured on Zen 3.
PER_POINT_AND_CHANNEL = 0.6  # of a tile, to evaluate an input channel or to interpolate an output one
PER_WEIGHT = 0.8  # to read it from memory
TILE_OVERHEAD = 6  # a matrix tile's start and end, in steps of its depth
LEAST_GAIN = 1.15


def best_tile(request: Request, down: Sweep, across: Sweep) -> int | None:
    """The side of the output tile, or None if the direct product is about as fast."""
    x, outputs = request.x, request.output.sizes[-1]
    is_plain = all((sweep.kernel, sweep.stride, sweep.dilation) == (3, 1, 1) for sweep in (down, across))
    if not (is_plain and request.may_use_winograd and x.dtype == "float32" and x.sizes[-1] >= LEAST_CHANNELS):
        return None
    weights = np.asarray(request.node.inputs[1].value)
    if float(weights.flat[0]).is_integer() and np.array_equal(weights, np.rint(weights)):
        return None  # a direct product of whole numbers is exact, and ONNX's ConvInteger relies on that
    inputs, speed = x.sizes[-1], 2 * request.kernel("gemm_float").lanes

    def cycles(tile: int) -> float:
        tiles, points = _count(x.sizes[0], down, across, tile), (tile + 2) ** 2
        products = max(tiles * (inputs + TILE_OVERHEAD) / speed, inputs * PER_WEIGHT) * max(outputs, speed / 2)
        return points * (products + tiles * (inputs + outputs) * PER_POINT_AND_CHANNEL * 16 / speed)

    pixels, tile = x.sizes[0] * down.count * across.count, min(POINTS, key=cycles)
    direct = 9 * inputs * max(outputs, speed / 2) * max(pixels / speed, PER_WEIGHT)
    return tile if cycles(tile) * LEAST_GAIN < direct else None


def _count(batch: int, down: Sweep, across: Sweep, tile: int) -> int:
    return batch * math.ceil(down.count / tile) * math.ceil(across.count / tile)


def convolution(layer: WeightedLayer, request: Request, down: Sweep, across: Sweep, tile: int) -> Workload:
    x, output = request.x, request.output
    (batch, *_, inputs), outputs, points = x.sizes, output.sizes[-1], (tile + 2) ** 2
    tiles = _count(batch, down, across, tile)
    gemm = choose_kernel([k for k in request.kernels("gemm_float") if k.lanes <= inputs], tiles, outputs, inputs)
    kernel = next(kernel for kernel in request.kernels(f"winograd_{tile}") if kernel.lanes == gemm.lanes)
    packed = request.shared((label(gemm, x), tile), lambda: _pack(Filters.of(layer, request.node), gemm, tile))

    weights_stay = points * inputs * outputs * 4 <= BLOCK_BYTES
    most = max(BLOCK_BYTES // (points * inputs * 4), 1 if weights_stay else LEAST_BLOCK)
    blocks = max(1, round(tiles / min(most, LEAST_BLOCK if weights_stay else 2 * LEAST_BLOCK)))
    block = min(tiles, gemm.rows * math.ceil(tiles / blocks / gemm.rows))
    # Threads divide the weights if those are the larger part. Each then evaluates all the patches.
    split_columns = outputs >= 4 * gemm.columns and outputs > tiles and not weights_stay
    params = {
        "image": {
            "output": format_of(output, request.bounds),
            "y": sweep_of(down),
            "x": sweep_of(across),
            "batch": batch,
            "in_channels": inputs,
            "out_channels": outputs,
            "out_stride": outputs,
            "block_rows": block,
            "split_columns": split_columns,
            "bias": packed["bias"],
        },
        "product": {
            "gemm": gemm,
            "output": format_of(output),
            "out_channels": outputs + -outputs % gemm.lanes,
            "out_stride": gemm.columns,
            "weights": packed["weights"],
            "bias": packed["zeros"],
        },
        "tile": tile,
        "filters": packed["filters"],
        "has_finite_filters": packed["has_finite_filters"],
    }
    step = Step(
        kernel,
        ffi.new("armnb_winograd *", params),
        (x, *request.residual),
        output,
        items=math.ceil(outputs / gemm.columns if split_columns else tiles / gemm.rows),
        cycles=tiles * points * inputs * outputs / MULTIPLY_ADDS_PER_CYCLE,
        pieces_per_thread=1 if split_columns else max(1, min(4, blocks // 2)),
        keep_alive=packed,
        then=fused_step(request),
    )
    saved = request.node.operations - 2 * tiles * points * inputs * outputs
    return replace(request.workload(label(kernel, x), step), saved_operations=saved)


def _filter_matrix(tile: int) -> Array:
    """[point, tap]: a filter's value at each point, over the product of that point's distances to the others."""
    points = POINTS[tile]
    rows = [np.power(p, range(3)) / math.prod(p - other for other in points if other != p) for p in points]
    return np.array([*rows, (0, 0, 1)])


def _pack(filters: Filters, gemm: Kernel, tile: int) -> dict[str, Any]:
    line = _filter_matrix(tile)
    matrix = np.einsum("iy,jx->jiyx", line, line).reshape(-1, 9).astype(np.float32)  # the kernel goes by columns
    by_tap = panels(filters.weights, gemm)
    evaluated = packing_room(by_tap.nbytes // 9 * len(matrix)).view(np.float32).reshape(len(by_tap), len(matrix), -1)
    with np.errstate(all="ignore"):
        np.matmul(matrix, by_tap.reshape(len(by_tap), 9, -1), out=evaluated)
    bias = np.pad(filters.bias, (0, -len(filters.bias) % gemm.columns))
    return {
        "weights": ffi.from_buffer(evaluated),
        "filters": ffi.from_buffer("float[]", filters.weights),
        "has_finite_filters": bool(np.isfinite(filters.weights).all()),
        "bias": c_array(bias),
        "zeros": c_array(np.zeros_like(bias)),
    }
