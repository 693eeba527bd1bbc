"""Elementwise layers. Any function from one 8-bit tensor to another is a table of 256 entries."""

import numpy as np

from armnb._native import ffi
from armnb.backends import reference
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import dense_strides, format_of, kernels_for, label, merge_axes, unsupported_encoding
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import View, all_bytes, copy_step
from armnb.graph import Layer, Node, Tensor
from armnb.layers import Activation, Dequantize, ElementwiseBinary, ElementwiseUnary, Prelu, Quantize

CYCLES_PER_ELEMENT = 0.5


def _operation(layer: Layer) -> str:
    only_stores = isinstance(layer, Quantize | Dequantize) or (isinstance(layer, Activation) and layer.bounds)
    return "elementwise_copy" if only_stores else f"elementwise_{(layer.variant or layer.type).lower()}"


def _is_table(node: Node) -> bool:
    return len(node.inputs) == 1 and node.inputs[0].dtype.itemsize == node.output.dtype.itemsize == 1


def _unsupported(layer: Layer, node: Node) -> str | None:
    if not _is_table(node) and _operation(layer) not in kernels_for("generic"):
        return f"it has no {node.output.dtype} kernel for {layer.variant}"
    return unsupported_encoding(*node.inputs, node.output)


@builds(Activation, ElementwiseUnary, ElementwiseBinary, Prelu, Quantize, Dequantize, unless=_unsupported)
def elementwise(layer: Layer, request: Request) -> Workload:
    if _is_table(request.node):
        return _look_up(request)
    kernel, inputs, output = request.kernel(_operation(layer)), request.node.inputs, request.output
    shape, strides = merge_axes(output.sizes, *(_broadcast_strides(tensor, output.rank) for tensor in inputs))
    a, b = layer.coefficients if isinstance(layer, Activation) else (0, 0)
    params = {
        "inputs": [format_of(tensor) for tensor in inputs],
        "output": format_of(output, request.bounds),
        "a": a,
        "b": b,
        "rank": len(shape),
        "shape": shape,
        "strides": strides,
        "dense": [tensor.size == output.size for tensor in inputs],
    }
    cycles = output.size * CYCLES_PER_ELEMENT
    step = Step(kernel, ffi.new("armnb_elementwise *", params), inputs, output, output.size, cycles)
    name = (layer.variant or layer.type).lower()
    return request.workload(label(kernel, output, name), step)


def _broadcast_strides(tensor: Tensor, rank: int) -> tuple[int, ...]:
    shape = (1,) * (rank - tensor.rank) + tensor.sizes
    return tuple(0 if size == 1 else stride for size, stride in zip(shape, dense_strides(shape), strict=True))


def _look_up(request: Request) -> Workload:
    (table,) = reference.evaluate(request.node, [all_bytes(request.x)])
    step = copy_step(request, View.of(request.x), View.of(request.output), table.view(np.uint8))
    return request.workload(label(step.kernel, request.output, "lookup"), step)
