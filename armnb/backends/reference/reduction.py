"""This module has CpuRef's functions for layers that work along whole axes."""

import math
from collections.abc import Callable

import numpy as np

from armnb.backends.reference.elementwise import truncating_divide
from armnb.backends.reference.table import on_real_values, on_stored_values, real_values, rescale
from armnb.graph import Array, Node, TensorInfo, dtypes
from armnb.layers import ArgMinMax, CumProd, CumSum, LogSoftmax, Reduce, Softmax, TopK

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

    if not x.size and layer.operation not in ("Sum", "Prod"):
        return np.full(node.output.sizes, _over_nothing(layer, node.output))

    def total(values: Array) -> Array:
        return REDUCTIONS[layer.operation](values, axis=axes, keepdims=layer.keep_dims)

    if source.quantization and layer.operation != "Prod":
        return rescale(node.output, total(source.steps(x)), source.quantization.scales(), count)
    if (values := real_values(source, x)).dtype.kind == "f":
        return node.output.quantize(total(values.astype(np.float64)) / count)
    return node.output.quantize(total(values) if count == 1 else truncating_divide(total(values), np.array(count)))


def _over_nothing(layer: Reduce, output: TensorInfo) -> Array:
    """Return the stored value of a Mean, Max or Min over an empty axis."""
    is_float = dtypes.is_float(output.dtype)
    if layer.of_nothing is not None:
        return output.quantize(layer.of_nothing)
    if layer.operation == "Mean":
        return output.quantize(np.nan if is_float else 0)
    lowest, highest = (-np.inf, np.inf) if is_float else (np.iinfo(output.dtype).min, np.iinfo(output.dtype).max)
    return np.array(lowest if layer.operation == "Max" else highest, output.dtype)


@on_real_values(ArgMinMax)
def arg_min_max(layer: ArgMinMax, x: Array) -> Array:
    return x.argmax(layer.axis) if layer.function == "Max" else x.argmin(layer.axis)


@on_real_values(TopK)
def top_k(layer: TopK, x: Array) -> tuple[Array, Array]:
    if layer.largest:  # sort the reversed axis and reverse the result, so that equal values keep their order
        order = x.shape[layer.axis] - 1 - np.flip(np.flip(x, layer.axis).argsort(layer.axis, "stable"), layer.axis)
    else:
        order = x.argsort(layer.axis, "stable")
    best = order.take(np.arange(layer.k), layer.axis)
    return np.take_along_axis(x, best, layer.axis), best


@on_real_values(CumSum, CumProd)
def cumulative(layer: CumSum | CumProd, x: Array) -> Array:
    operation = np.add if isinstance(layer, CumSum) else np.multiply
    x = np.moveaxis(x, layer.axis, 0)[:: -1 if layer.reverse else 1]
    if layer.exclusive:
        x = np.concatenate([np.full_like(x[:1], operation.identity), x[:-1]])
    return np.moveaxis(operation.accumulate(x)[:: -1 if layer.reverse else 1], 0, layer.axis)


@on_real_values(Softmax, LogSoftmax)
def softmax(layer: Softmax | LogSoftmax, x: Array) -> Array:
    x = x * layer.beta
    x = x - x.max(layer.axis, keepdims=True, initial=-np.inf)
    total = np.exp(x).sum(layer.axis, keepdims=True)
    return np.exp(x) / total if isinstance(layer, Softmax) else x - np.log(total)
