"""This module builds float depthwise layers that read their input in place.

native/ops/wide_depthwise.c explains how.
"""

import math
from typing import Any

import numpy as np

from armnb._native import lib
from armnb.backends.base import Workload
from armnb.backends.native.caches import L1_BYTES
from armnb.backends.native.depthwise import MULTIPLY_ADDS_PER_CYCLE
from armnb.backends.native.elementwise import follower_steps
from armnb.backends.native.kernels import Kernel, c_array, format_of, kernels_for, label, sweep_of
from armnb.backends.native.methods import Method, Problem
from armnb.backends.native.weights import Filters, is_depthwise
from armnb.backends.steps import Step, Struct
from armnb.graph.sizes import typical

# The shortest rows for each kernel, in output pixels. A tile has at least 7, and a shorter flat row is mostly border.
LEAST_TILED_WIDTH, LEAST_FLAT_WIDTH = 7, 24
TILE_PIXELS = 8
FLOAT_BYTES = 4
L1_WAY_BYTES = 4096  # addresses that are this far apart fall into the same set


def _kernel(problem: Problem) -> Kernel | None:
    """Return the tiled kernel with the widest vectors that the channels fill, or else the one for flat rows."""
    request, across, channels = problem.request, problem.across, problem.request.output.sizes[-1]
    tiled = f"depthwise_in_place_w{across.kernel}s{across.stride}"
    if across.dilation == 1 and tiled in kernels_for(request.isa):
        for kernel in reversed(request.kernels(tiled)):
            if kernel.lanes <= channels:
                return kernel
    flat = request.kernel("depthwise_flat")
    return flat if across.stride == 1 and channels < flat.lanes else None


def _cannot(problem: Problem) -> str | None:
    request = problem.request
    if not is_depthwise(problem.layer, request.node) or request.x.sizes[-1] != request.output.sizes[-1]:
        return "each output channel must read its own input channel"
    if request.x.dtype != "float32":
        return "it computes only in float32"
    kernel = _kernel(problem)
    return "it has no loop for this window" if kernel is None or problem.down.kernel > kernel.rows else None


def _should_not(problem: Problem) -> str | None:
    down, across = problem.down, problem.across
    is_flat = _kernel(problem) == problem.request.kernel("depthwise_flat")
    if typical(across.count) < (least := LEAST_FLAT_WIDTH if is_flat else LEAST_TILED_WIDTH):
        return f"rows of fewer than {least} pixels are mostly border"
    # A line can go into only one set of L1, which its address picks. If a pixel's size is a multiple of a large power
    # of two, then the lines that a tile reads all fall into a few sets, and push each other out.
    lines = down.kernel * ((TILE_PIXELS - 1) * across.stride + across.kernel)
    usable_lines = L1_BYTES // math.gcd(problem.request.x.sizes[-1] * FLOAT_BYTES, L1_WAY_BYTES)
    if not is_flat and lines > usable_lines:
        return f"with these channels, a tile's {lines} cache lines would compete for {usable_lines} places in L1"
    return None


def _build(problem: Problem) -> Workload:
    request, kernel, down, across = problem.request, _kernel(problem), problem.down, problem.across
    x, output = request.x, request.output
    params = {
        "output": format_of(output, request.bounds),
        "y": sweep_of(down),
        "x": sweep_of(across),
        "channels": output.sizes[-1],
        "weights": request.packed("depthwise, by tap", lambda: _pack(Filters.of(problem.layer, request.node))),
    }
    cycles = output.size * down.kernel * across.kernel // MULTIPLY_ADDS_PER_CYCLE
    struct, items = Struct("armnb_wide_depthwise *", params), problem.batch * down.count
    return request.workload(
        label(kernel, x), Step(kernel, struct, (x,), output, items, cycles, followers=follower_steps(request))
    )


def _pack(filters: Filters) -> Any:
    """Pack the weights as [bias and taps][channel].

    The channels are repeated from the first, to fill whole vectors and one vector more.
    """
    channels, vector = len(filters.bias), lib.ARMNB_WIDEST_VECTOR
    table = np.column_stack([filters.bias, filters.weights]).astype(np.float32)
    return c_array(table[np.arange(channels + -channels % vector + vector) % channels].T, "float[]")


METHOD = Method("depthwise_in_place", _cannot, _should_not, _build, "on floats, copying the rows does not pay")
