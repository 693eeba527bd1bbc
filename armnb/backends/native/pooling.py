"""This module builds pooling along one or two axes."""

import math
from collections.abc import Sequence

from armnb.backends.base import Workload
from armnb.backends.native.kernels import ONE_CELL, down_and_across, format_of, label, sweep_of, unsupported_encoding
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import LARGEST_STEP
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.layers import Pooling1d, Pooling2d
from armnb.layers.pooling import PoolingLayer
from armnb.layers.window import Sweep

CELLS_PER_CYCLE = 4
WIDEST_ON_BYTES = 1024  # the byte kernel also visits the padding, so it is slow on wider windows


def unsupported_window(node: Node, algorithm: str, cells: int) -> str | None:
    """Return why the kernels cannot combine this many cells of the layer's input, or None if they can."""
    largest_term = {"Max": 0, "Average": LARGEST_STEP, "L2": LARGEST_STEP**2}[algorithm]
    if node.output.quantization and cells * largest_term > 2**31 - 1:
        return f"a sum over {cells} cells could overflow"
    return unsupported_encoding(*node.inputs, node.output)


def _unsupported(layer: PoolingLayer, node: Node) -> str | None:
    sweeps = layer.window(node.inputs[0].sizes).sweeps(node.inputs[0].sizes)
    if any(sweep.dilation > 1 for sweep in sweeps):
        return "its kernel lacks dilation"
    return unsupported_window(node, layer.algorithm, math.prod(sweep.kernel for sweep in sweeps))


def _works_on_bytes(layer: PoolingLayer, request: Request, sweeps: Sequence[Sweep]) -> bool:
    """Return whether the layer only picks bytes, and no window lies all in the padding."""
    x = request.x
    picks_bytes = layer.algorithm == "Max" and x.quantization is not None and x.same_encoding(request.output)
    return picks_bytes and all(
        s.before < s.kernel and (s.count - 1) * s.stride < s.before + s.size and s.kernel <= WIDEST_ON_BYTES
        for s in sweeps
    )


@builds(Pooling1d, Pooling2d, unless=_unsupported)
def pooling(layer: PoolingLayer, request: Request) -> Workload:
    """Build one step. A quantized max pooling works directly on the stored bytes where it can."""
    image, output = request.x.sizes, request.output
    down, across = sweeps = down_and_across(layer.window(image).sweeps(image))
    on_bytes = _works_on_bytes(layer, request, sweeps)
    if on_bytes and (across.size, across.count) == (1, 1):  # a column lies in memory as a row does, which is faster
        down, across = ONE_CELL, down
    params = {
        "input": format_of(request.x),
        "output": format_of(output, request.bounds),
        "y": sweep_of(down),
        "x": sweep_of(across),
        "channels": image[-1],
        "count_padding": layer.padding_method == "IgnoreValue",
    }
    cycles = output.size * down.kernel * across.kernel // CELLS_PER_CYCLE
    if on_bytes:
        kernel, items, cycles = request.kernel("byte_pool_Max"), image[0] * down.count, cycles // 4
    else:
        kernel, items = request.kernel(f"pool_{layer.algorithm}"), output.size // image[-1]
    step = Step(kernel, Struct("armnb_pooling *", params), (request.x,), output, items, cycles)
    return request.workload(label(kernel, output), step)
