"""Convolutions in which each output channel reads one input channel."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.elementwise import fused_step
from armnb.backends.native.kernels import (
    ONE_CELL,
    Kernel,
    c_array,
    down_and_across,
    format_of,
    kernels_for,
    label,
    sweep_of,
)
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import Filters, unsupported_weights
from armnb.graph import Node
from armnb.layers import DepthwiseConvolution2d
from armnb.layers.convolution import SlidingLayer
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import Sweep

RING_BYTES = 128 * 1024  # the staged rows stay in L2; on Zen 3, keeping them in L1 gains nothing
LEAST_BLOCK_BYTES = 64  # a pass over fewer channels would use only part of each cache line that it fetches
MULTIPLY_ADDS_PER_CYCLE = 8
STAGING = 3  # an element costs as much to stage as so many multiply-adds
MOST_STAGED = 4096  # cells of a padded row for each of its own
BIAS_LOW_PART = 256  # an int32 without its low 8 bits is exact in float32


def unsupported(layer: WeightedLayer, node: Node) -> str | None:
    weights = node.inputs[1].value
    if weights is not None and not np.isfinite(weights).all():
        return "its weights are not finite, and its kernel would skip their products with the padding"
    assert isinstance(layer, SlidingLayer)
    sweeps = layer.window(node.inputs[1].sizes).sweeps(node.inputs[0].sizes)
    if any(sweep.reach > MOST_STAGED * max(sweep.size, sweep.count, sweep.kernel) for sweep in sweeps):
        return "it stages rows with their padding, and these would be almost all padding"
    return unsupported_weights(layer, node, sum_limit=2**24 - BIAS_LOW_PART)


@builds(DepthwiseConvolution2d, unless=unsupported)
def depthwise(layer: SlidingLayer, request: Request) -> Workload:
    x, output = request.x, request.output
    down, across = down_and_across(layer.window(request.node.inputs[1].sizes).sweeps(x.sizes))
    if across == replace(ONE_CELL, stride=across.stride):  # a column lies in memory as a row does, which is faster
        down, across = ONE_CELL, down
    channels = output.sizes[-1]
    kernel = _choose_kernel(across, channels, request)
    lanes = kernel.lanes
    weights = request.shared(("depthwise", lanes), lambda: _pack(Filters.of(layer, request.node), lanes))

    vectors = math.ceil(channels / lanes)
    plane_bytes = min(down.span, down.size) * across.reach * lanes * 4
    least = math.ceil(LEAST_BLOCK_BYTES / (lanes * x.dtype.itemsize))
    params = {
        "input": format_of(x),
        "output": format_of(output, request.bounds),
        "y": sweep_of(down),
        "x": sweep_of(across),
        "channels": channels,
        "multiplier": channels // x.sizes[-1],
        "block_vectors": min(vectors, least * max(1, RING_BYTES // (plane_bytes * least))),
        "weights": weights,
    }
    step = Step(
        kernel,
        ffi.new("armnb_depthwise *", params),
        (x,),
        output,
        items=x.sizes[0] * down.count,
        cycles=(output.size * down.kernel * across.kernel + x.size * STAGING) / MULTIPLY_ADDS_PER_CYCLE,
        pieces_per_thread=1,  # each piece stages the rows at its edges again
        keep_alive=weights,
        then=fused_step(request),
    )
    return request.workload(label(kernel, x), step)


def _choose_kernel(across: Sweep, channels: int, request: Request) -> Kernel:
    """The kernel that has most of the window's width and stride compiled in, and the widest vectors that fill."""
    names = [f"depthwise_w{across.kernel}s{across.stride}"] if across.dilation == 1 else []
    names += [f"depthwise_s{across.stride}", "depthwise"]
    kernels = request.kernels(next(name for name in names if name in kernels_for(request.isa)))
    return next((kernel for kernel in reversed(kernels) if kernel.lanes <= channels), kernels[0])


def _pack(filters: Filters, lanes: int) -> Any:
    """[vector][bias, taps, the bias's high part, multiplier][lane]. The last vector overlaps the one before."""
    channels = len(filters.bias)
    low = filters.bias % BIAS_LOW_PART if filters.bias.dtype.kind == "i" else filters.bias
    high = filters.bias - low if filters.bias.dtype.kind == "i" else np.zeros(channels)
    table = np.column_stack([low, filters.weights, high, filters.multipliers]).astype(np.float32)
    firsts = np.minimum(np.arange(0, channels, lanes), max(0, channels - lanes))
    return c_array(table[np.minimum(firsts[:, None] + np.arange(lanes), channels - 1)].transpose(0, 2, 1), "float[]")
