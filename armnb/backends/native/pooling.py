"""Pooling along one or two axes."""

import math
from collections.abc import Sequence

from armnb.backends.base import Workload
from armnb.backends.native.kernels import down_and_across, format_of, label, sweep_of, unsupported_encoding
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import LARGEST_STEP
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.layers import Pooling1d, Pooling2d
from armnb.layers.pooling import PoolingLayer
from armnb.layers.window import Sweep

CELLS_PER_CYCLE = 4


def unsupported_window(node: Node, algorithm: str, cells: int) -> str | None:
    largest_term = {"Max": 0, "Average": LARGEST_STEP, "L2": LARGEST_STEP**2}[algorithm]
    if node.output.quantization and cells * largest_term > 2**31 - 1:
        return f"a sum over {cells} cells could overflow"
    return unsupported_encoding(*node.inputs, node.output)


def _unsupported(layer: PoolingLayer, node: Node) -> str | None:
    sweeps = layer.window(node.inputs[0].sizes).sweeps(node.inputs[0].sizes)
    if any(sweep.dilation > 1 for sweep in sweeps):
        return "its kernel lacks dilation"
    return unsupported_window(node, layer.algorithm, math.prod(sweep.kernel for sweep in sweeps))


@builds(Pooling1d, Pooling2d, unless=_unsupported)
def pooling(layer: PoolingLayer, request: Request) -> Workload:
    image, count_padding = request.x.sizes, layer.padding_method == "IgnoreValue"
    return pool(request, layer.algorithm, layer.window(image).sweeps(image), image[-1], count_padding=count_padding)


def pool(request: Request, algorithm: str, sweeps: Sequence[Sweep], channels: int, **options: bool) -> Workload:
    kernel, output, (down, across) = request.kernel(f"pool_{algorithm}"), request.output, down_and_across(sweeps)
    params = {
        "input": format_of(request.x),
        "output": format_of(output, request.bounds),
        "y": sweep_of(down),
        "x": sweep_of(across),
        "channels": channels,
        **options,
    }
    cycles = output.size * down.kernel * across.kernel // CELLS_PER_CYCLE
    step = Step(kernel, Struct("armnb_pooling *", params), (request.x,), output, output.size // channels, cycles)
    return request.workload(label(kernel, output), step)
