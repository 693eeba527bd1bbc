"""Layers that work along whole axes."""

import math
from collections.abc import Callable

import numpy as np

from armnb.backends.reference.elementwise import truncating_divide
from armnb.backends.reference.table import on_real_values, on_stored_values, real_values, rescale
from armnb.graph import Array, Node
from armnb.layers import ArgMinMax, Reduce, Softmax

REDUCTIONS: dict[str, Callable[..., Array]] = {
    "Sum": np.sum,
    "Mean": np.sum,
    "Max": np.max,
    "Min": np.min,
    "Prod": np.prod,
}


@on_stored_values(Reduce)
def reduce(node: Node, x: Array) -> Array:
    layer, source = node.layer, node.inputs[0]
    assert isinstance(layer, Reduce)
    axes = layer.resolve_axes(x.ndim)
    count = math.prod(x.shape[axis] for axis in axes) if layer.operation == "Mean" else 1

    def total(values: Array) -> Array:
        return REDUCTIONS[layer.operation](values, axis=axes, keepdims=layer.keep_dims)

    if source.quantization and layer.operation != "Prod":
        return rescale(node.output, total(source.steps(x)), source.quantization.scales(), count)
    if (values := real_values(source, x)).dtype.kind == "f":
        return node.output.quantize(total(values.astype(np.float64)) / count)
    return node.output.quantize(truncating_divide(total(values.astype(np.int64)), np.array(count)))


@on_real_values(ArgMinMax)
def arg_min_max(layer: ArgMinMax, x: Array) -> Array:
    return x.argmax(layer.axis) if layer.function == "Max" else x.argmin(layer.axis)


@on_real_values(Softmax)
def softmax(layer: Softmax, x: Array) -> Array:
    x = x * layer.beta
    powers = np.exp(x - x.max(layer.axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(layer.axis, keepdims=True)
