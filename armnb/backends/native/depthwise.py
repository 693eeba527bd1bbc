"""This module builds depthwise convolutions, in which each output channel reads one input channel.

The kernel first stages the input rows: it copies them, with their padding, into a ring buffer.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.caches import L2_BYTES
from armnb.backends.native.elementwise import follower_steps
from armnb.backends.native.kernels import (
    ONE_CELL,
    Kernel,
    c_array,
    format_of,
    kernels_for,
    label,
    sweep_of,
)
from armnb.backends.native.methods import Method, Problem
from armnb.backends.native.table import Request
from armnb.backends.native.weights import Filters, is_depthwise, unsupported_weights
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.graph.sizes import maximum, minimum
from armnb.layers.convolution import SlidingLayer
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import Sweep

RING_BYTES = L2_BYTES // 4  # the staged rows stay in L2; on Zen 3, keeping them in L1 gains nothing
LEAST_BLOCK_BYTES = 64  # a pass over fewer channels would use only part of each cache line that it fetches
MULTIPLY_ADDS_PER_CYCLE = 8
STAGING = 3  # staging an element costs as much as this many multiply-adds
MOST_STAGED = 4096  # the most cells in a padded row, for each cell of the row itself
BIAS_LOW_PART = 256  # an int32 without its low 8 bits is exact in float32


def unsupported(layer: WeightedLayer, node: Node) -> str | None:
    """Return why the depthwise kernels cannot run the layer, or None if they can."""
    weights = node.inputs[1].value
    if weights is not None and weights.dtype.kind not in "iu" and not np.isfinite(weights).all():
        return "its weights are not finite, and its kernel would skip their products with the padding"
    assert isinstance(layer, SlidingLayer)
    sweeps = layer.window(node.inputs[1].sizes).sweeps(node.inputs[0].sizes)
    if any(sweep.reach > MOST_STAGED * maximum(maximum(sweep.size, sweep.count), sweep.kernel) for sweep in sweeps):
        return "it stages rows with their padding, and these would be almost all padding"
    return unsupported_weights(layer, node, sum_limit=2**24 - BIAS_LOW_PART)


def _cannot(problem: Problem) -> str | None:
    return None if is_depthwise(problem.layer, problem.request.node) else "an output channel reads several inputs"


def _should_not(problem: Problem) -> str | None:
    has_one_channel = problem.request.x.sizes[-1] == 1 and problem.request.x.dtype == "float32"
    return "with one input channel, a plain convolution does the same faster" if has_one_channel else None


def _build(problem: Problem) -> Workload:
    layer, request, down, across = problem.layer, problem.request, problem.down, problem.across
    x, output = request.x, request.output
    if across == replace(ONE_CELL, stride=across.stride):  # a column lies in memory as a row does, which is faster
        down, across = ONE_CELL, down
    channels = output.sizes[-1]
    kernel = _for_whole_input(problem) or _choose_kernel(across, channels, request)
    lanes = kernel.lanes
    weights = request.packed(f"depthwise, in vectors of {lanes}", lambda: _pack(Filters.of(layer, request.node), lanes))

    vectors = math.ceil(channels / lanes)
    plane_bytes = minimum(down.span, down.size) * across.reach * lanes * 4
    least = math.ceil(LEAST_BLOCK_BYTES / (lanes * x.dtype.itemsize))
    params = {
        "input": format_of(x),
        "output": format_of(output, request.bounds),
        "y": sweep_of(down),
        "x": sweep_of(across),
        "channels": channels,
        "multiplier": channels // x.sizes[-1],
        "block_vectors": minimum(vectors, least * maximum(1, RING_BYTES // (plane_bytes * least))),
        "weights": weights,
    }
    step = Step(
        kernel,
        Struct("armnb_depthwise *", params),
        (x,),
        output,
        items=x.sizes[0] * down.count,
        cycles=(output.size * down.kernel * across.kernel + x.size * STAGING) // MULTIPLY_ADDS_PER_CYCLE,
        pieces_per_thread=1,  # each piece stages the rows at its edges again
        followers=follower_steps(request),
    )
    return request.workload(label(kernel, x), step)


def _for_whole_input(problem: Problem) -> Kernel | None:
    """Return the kernel for a window that covers exactly its whole input, if the layer has one and fills a vector."""
    request, channels = problem.request, problem.request.output.sizes[-1]
    sweeps = problem.down, problem.across
    covers_input = all((s.size, s.span, s.count, s.before) == (s.kernel, s.kernel, 1, 0) for s in sweeps)
    if not covers_input or request.x.sizes[-1] != channels:
        return None
    return next((kernel for kernel in reversed(request.kernels("depthwise_whole")) if kernel.lanes <= channels), None)


def _choose_kernel(across: Sweep, channels: int, request: Request) -> Kernel:
    """Return the kernel that is most specific to the window, with the widest vectors that the channels fill."""
    names = [f"depthwise_w{across.kernel}s{across.stride}"] if across.dilation == 1 else []
    names += [f"depthwise_s{across.stride}", "depthwise"]
    kernels = request.kernels(next(name for name in names if name in kernels_for(request.isa)))
    return next((kernel for kernel in reversed(kernels) if kernel.lanes <= channels), kernels[0])


def _pack(filters: Filters, lanes: int) -> Any:
    """Pack the weights as [vector][bias, taps, the bias's high part, multiplier][lane].

    The last vector overlaps the one before.
    """
    channels = len(filters.bias)
    low = filters.bias % BIAS_LOW_PART if filters.bias.dtype.kind == "i" else filters.bias
    high = filters.bias - low if filters.bias.dtype.kind == "i" else np.zeros(channels)
    table = np.column_stack([low, filters.weights, high, filters.multipliers]).astype(np.float32)
    firsts = np.minimum(np.arange(0, channels, lanes), max(0, channels - lanes))
    return c_array(table[np.minimum(firsts[:, None] + np.arange(lanes), channels - 1)].transpose(0, 2, 1), "float[]")


METHOD = Method("depthwise", _cannot, _should_not, _build, "each output channel reads one input channel")
