"""Layers that work along the last axis: Softmax and ArgMinMax."""

import math
from typing import Any

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import Kernel, format_of, kernels_for, label, unsupported_encoding
from armnb.backends.native.table import Request, builds
from armnb.graph import Node
from armnb.layers import ArgMinMax, Softmax

CYCLES_PER_ELEMENT = 2


def _unsupported(layer: Softmax | ArgMinMax, node: Node) -> str | None:
    x = node.inputs[0]
    if math.prod(x.sizes[layer.axis % x.rank + 1 :]) > 1:
        return "it works only along the last axis"
    if isinstance(layer, Softmax):
        return unsupported_encoding(x, node.output)
    longest = kernels_for("generic")[f"arg_{layer.function}"][0].columns
    return f"it searches at most {longest} values" if x.sizes[layer.axis] > longest else unsupported_encoding(x)


@builds(Softmax, unless=_unsupported)
def softmax(layer: Softmax, request: Request) -> Workload:
    return _by_rows(request, request.kernel("softmax"), layer.axis, beta=layer.beta, output=format_of(request.output))


@builds(ArgMinMax, unless=_unsupported)
def arg_min_max(layer: ArgMinMax, request: Request) -> Workload:
    kernel = request.kernel(f"arg_{layer.function}")
    return _by_rows(request, kernel, layer.axis, index_size=request.output.dtype.itemsize)


def _by_rows(request: Request, kernel: Kernel, axis: int, **fields: Any) -> Workload:
    x = request.x
    params = ffi.new("armnb_rows *", {"input": format_of(x), "length": x.sizes[axis], **fields})
    step = Step(kernel, params, (x,), request.output, x.size // x.sizes[axis], x.size * CYCLES_PER_ELEMENT)
    return request.workload(label(kernel, x), step)
