"""This module builds the layers that work along the last axis: Softmax, LayerNormalization, ArgMinMax and TopK."""

import math
from typing import Any

from armnb.backends.base import Workload
from armnb.backends.native.kernels import Kernel, format_of, kernels_for, label, unsupported_encoding, unsupported_real
from armnb.backends.native.table import Request, builds
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.layers import ArgMinMax, LayerNormalization, TopK
from armnb.layers.reduction import SoftmaxLayer

CYCLES_PER_ELEMENT = 2
CYCLES_PER_RANK = 100
LONGEST_RANKED = 2**31


def _unsupported(layer: SoftmaxLayer | ArgMinMax, node: Node) -> str | None:
    x = node.inputs[0]
    if math.prod(x.sizes[layer.axis % x.rank + 1 :]) != 1:
        return "it works only along the last axis"
    if isinstance(layer, SoftmaxLayer):
        return unsupported_real(x, node.output)
    longest = kernels_for("generic")[f"arg_{layer.function}"][0].columns
    return f"it searches at most {longest} values" if x.sizes[layer.axis] > longest else unsupported_encoding(x)


def _unsupported_normalization(layer: LayerNormalization, node: Node) -> str | None:
    if any(tensor.dtype != "float32" for tensor in node.inputs[1:]):
        return "it takes gamma and beta in float32"
    return unsupported_real(node.inputs[0], node.output)


@builds(SoftmaxLayer, unless=_unsupported)
def softmax(layer: SoftmaxLayer, request: Request) -> Workload:
    """Build one step, whose items are the rows."""
    return _by_rows(request, request.kernel(layer.type), layer.axis, beta=layer.beta, output=format_of(request.output))


@builds(LayerNormalization, unless=_unsupported_normalization)
def layer_normalization(layer: LayerNormalization, request: Request) -> Workload:
    """Build one step, in which the normalized axes make one row."""
    fields = {"epsilon": layer.epsilon, "center": bool(layer.center), "output": format_of(request.output)}
    return _by_rows(request, request.kernel(layer.type), layer.axis, **fields)


@builds(ArgMinMax, unless=_unsupported)
def arg_min_max(layer: ArgMinMax, request: Request) -> Workload:
    """Build one step, which finds an index in each row."""
    kernel = request.kernel(f"arg_{layer.function}")
    return _by_rows(request, kernel, layer.axis, index_size=request.output.dtype.itemsize)


def _unsupported_ranking(layer: TopK, node: Node) -> str | None:
    x = node.inputs[0]
    if math.prod(x.sizes[layer.axis % x.rank + 1 :]) != 1:
        return "it works only along the last axis"
    if not x.same_encoding(node.outputs[0]):
        return "its kernel cannot change the quantization"
    return (
        f"it ranks at most {LONGEST_RANKED} values" if x.sizes[layer.axis] > LONGEST_RANKED else unsupported_encoding(x)
    )


@builds(TopK, unless=_unsupported_ranking)
def top_k(layer: TopK, request: Request) -> Workload:
    """Build one step, which ranks each row."""
    x, (values, indices), kernel = request.x, request.node.outputs, request.kernel("top_k")
    fields = {"k": layer.k, "wants_largest": bool(layer.largest), "index_size": indices.dtype.itemsize}
    params = Struct("armnb_rows *", {"input": format_of(x), "length": x.sizes[layer.axis], **fields})
    rows, cycles = x.size // x.sizes[layer.axis], x.size + values.size * CYCLES_PER_RANK
    return request.workload(label(kernel, x), Step(kernel, params, (x,), values, rows, cycles, more_outputs=(indices,)))


def _by_rows(request: Request, kernel: Kernel, axis: int, **fields: Any) -> Workload:
    x, length = request.x, math.prod(request.x.sizes[axis:])
    params = Struct("armnb_rows *", {"input": format_of(x), "length": length, **fields})
    step = Step(kernel, params, request.node.inputs, request.output, x.size // length, x.size * CYCLES_PER_ELEMENT)
    return request.workload(label(kernel, x), step)
