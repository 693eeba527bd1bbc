"""Pooling2d, and Mean or Max over neighbouring axes, which is pooling with one window."""

import math

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import format_of, label, sweep_of, unsupported_encoding
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import LARGEST_STEP
from armnb.graph import Node
from armnb.layers import Pooling2d, Reduce
from armnb.layers.window import Sweep, Window

REDUCTIONS = {"Mean": "Average", "Max": "Max"}
CELLS_PER_CYCLE = 4


def _unsupported_window(node: Node, algorithm: str, cells: int) -> str | None:
    largest_term = {"Max": 0, "Average": LARGEST_STEP, "L2": LARGEST_STEP**2}[algorithm]
    if node.output.quantization and cells * largest_term >= 2**31:
        return f"a sum over {cells} cells could overflow"
    return unsupported_encoding(*node.inputs, node.output)


def _unsupported_pooling(layer: Pooling2d, node: Node) -> str | None:
    down, across = layer.window(node.inputs[0].sizes).sweeps(node.inputs[0].sizes)
    return _unsupported_window(node, layer.algorithm, down.kernel * across.kernel)


def _unsupported_reduction(layer: Reduce, node: Node) -> str | None:
    if layer.operation not in REDUCTIONS:
        return f"it has no kernel for {layer.operation}"
    axes = layer.resolve_axes(node.inputs[0].rank)
    if not axes or axes[-1] - axes[0] >= len(axes):
        return "it reduces only over neighbouring axes"
    return _unsupported_window(node, REDUCTIONS[layer.operation], math.prod(node.inputs[0].sizes[a] for a in axes))


@builds(Pooling2d, unless=_unsupported_pooling)
def pooling(layer: Pooling2d, request: Request) -> Workload:
    image = request.x.sizes
    down, across = layer.window(image).sweeps(image)
    return _pool(request, layer.algorithm, down, across, image[3], layer.padding_method == "IgnoreValue")


@builds(Reduce, unless=_unsupported_reduction)
def reduction(layer: Reduce, request: Request) -> Workload:
    sizes, axes = request.x.sizes, layer.resolve_axes(request.x.rank)
    height, width = sizes[axes[0]], math.prod(sizes[axis] for axis in axes[1:])
    down, across = Window((height, width), 1, 1, "valid").sweeps((1, height, width))
    return _pool(request, REDUCTIONS[layer.operation], down, across, math.prod(sizes[axes[-1] + 1 :]), False)


def _pool(request: Request, algorithm: str, down: Sweep, across: Sweep, channels: int, count_padding: bool) -> Workload:
    kernel, output = request.kernel(f"pool_{algorithm}"), request.output
    params = {
        "input": format_of(request.x),
        "output": format_of(output, request.bounds),
        "y": sweep_of(down),
        "x": sweep_of(across),
        "channels": channels,
        "count_padding": count_padding,
    }
    cycles = output.size * down.kernel * across.kernel / CELLS_PER_CYCLE
    step = Step(kernel, ffi.new("armnb_pooling *", params), (request.x,), output, output.size // channels, cycles)
    return request.workload(label(kernel, output), step)
