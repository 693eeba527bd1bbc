"""This module builds Reduce over neighbouring axes."""

import math

from armnb.backends.base import Workload
from armnb.backends.native.kernels import format_of, label, unsupported_encoding
from armnb.backends.native.pooling import CELLS_PER_CYCLE, unsupported_window
from armnb.backends.native.table import Request, builds
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.graph.sizes import divide_up
from armnb.layers import Reduce

AS_POOLING = {"Mean": "Average", "Sum": "Average", "Max": "Max", "Min": "Max"}
"""For each quantized reduction, the kind of pooling that has the same risk of overflow."""


def _unsupported(layer: Reduce, node: Node) -> str | None:
    x, axes = node.inputs[0], layer.resolve_axes(node.inputs[0].rank)
    if not axes or axes[-1] - axes[0] >= len(axes):
        return "it reduces only over neighbouring axes"
    if not x.quantization:
        is_of_integers = x.dtype in ("int32", "int64") and layer.operation != "Mean"
        is_of_doubles = x.dtype == "float64" and layer.operation in ("Sum", "Mean", "Max")
        return None if is_of_integers or is_of_doubles else unsupported_encoding(x)
    if layer.operation not in AS_POOLING:
        return f"it has no quantized kernel for {layer.operation}"
    return unsupported_window(node, AS_POOLING[layer.operation], math.prod(x.sizes[axis] for axis in axes))


@builds(Reduce, unless=_unsupported)
def reduction(layer: Reduce, request: Request) -> Workload:
    """Build one step, which sees its input as [outer, length, inner] and reduces the middle axis."""
    x, axes = request.x, layer.resolve_axes(request.x.rank)
    length, inner = math.prod(x.sizes[axis] for axis in axes), math.prod(x.sizes[axes[-1] + 1 :])
    prefix = "byte_" if x.quantization else {"float32": "", "float64": "double_"}.get(x.dtype.name, "integer_")
    kernel = request.kernel(f"{prefix}reduce_{layer.operation.replace('Mean', 'Sum')}")
    params = {
        "length": length,
        "inner": inner,
        "divisor": length if layer.operation == "Mean" else 1,
        "element_size": x.dtype.itemsize,
        "input": format_of(x),
        "output": format_of(request.output),
    }
    items = request.output.size // inner * divide_up(inner, kernel.columns)
    step = Step(kernel, Struct("armnb_reduction *", params), (x,), request.output, items, x.size // CELLS_PER_CYCLE)
    return request.workload(label(kernel, x), step)
