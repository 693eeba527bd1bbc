"""This module has the table of CpuRef's functions, and the wrappers that dequantize and quantize around them."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from armnb.backends.base import as_results, checked_results, entry_for
from armnb.errors import Error, blaming
from armnb.graph import Array, Layer, Node, TensorInfo, dtypes, shapes
from armnb.graph.limits import require_memory, require_operations, spend
from armnb.layers.sources import MeasuringLayer
from armnb.layers.weighted import sum_scales

Function = Callable[..., Any]

FUNCTIONS: dict[type[Layer], Function] = {}
WORKING_BYTES = 16  # the working memory for each element that a layer reads or writes


def evaluate(node: Node, arrays: Sequence[Array]) -> list[Array]:
    """Compute one layer and return its outputs. The inputs and outputs are stored values, not dequantized."""
    function = entry_for(node.layer, FUNCTIONS)
    assert function is not None
    if node.layer.is_built_in and all(0 in t.shape and shapes.is_fixed(t.shape) for t in node.outputs):
        return [np.empty(tensor.sizes, tensor.dtype) for tensor in node.outputs]  # no operand is read, as on CpuAcc
    with blaming(node), np.errstate(all="ignore"):
        results = function(node, *arrays)
    return checked_results(node, results)


def fold(node: Node, arrays: Sequence[Array]) -> list[Array]:
    """Evaluate a layer while loading or compiling.

    The results will be kept, so they are checked against the limits first.
    """
    with blaming(node):
        if not isinstance(node.layer, MeasuringLayer):
            require_operations(node.operations)
            require_room(node)
        spend(sum(tensor.nbytes for tensor in node.outputs), "computing it in advance")
    return evaluate(node, arrays)


def require_room(node: Node) -> None:
    """Raise a LimitError if computing the layer would need too much memory.

    Unless the layer only moves elements, several temporary arrays of 64-bit numbers can exist at once.
    """
    tensors = *node.inputs, *node.outputs
    if not all(shapes.is_fixed(tensor.shape) for tensor in tensors):  # the sizes are known only at run time
        return
    if node.layer.operations(node.inputs, node.outputs) or not all(map(node.output.same_encoding, tensors)):
        require_memory(WORKING_BYTES * sum(tensor.size for tensor in tensors), "running it on CpuRef")
    else:
        require_memory(sum(tensor.nbytes for tensor in node.outputs), "running it on CpuRef")


def real_values(tensor: TensorInfo, stored: Array) -> Array:
    """Return a quantized or 16-bit float tensor's values as float32, and any other values as they are."""
    is_narrow = dtypes.is_float(tensor.dtype) and tensor.dtype.itemsize < 4
    return tensor.dequantize(stored) if tensor.quantization or is_narrow else stored


def recode(stored: Array, source: TensorInfo, target: TensorInfo) -> Array:
    """Convert stored values from the type and quantization of `source` to those of `target`."""
    return stored if source.same_encoding(target) else target.quantize(real_values(source, stored))


def rescale(output: TensorInfo, sums: Array, scale: Array, divisor: Any = 1) -> Array:
    """Convert exact integer sums with this `scale` to `output`'s stored form.

    It takes one float32 multiplication, and halves round to even.
    """
    assert output.quantization
    multiplier = scale / output.quantization.scales() / np.asarray(divisor, np.float32)
    return output.round_steps(np.asarray(sums).astype(np.float32) * multiplier)


def on_stored_values(*layer_types: type[Layer]) -> Callable[[Function], Function]:
    """Return a decorator that registers `function(node, *arrays)`, which takes and returns stored values."""

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(layer_types, function))
        return function

    return register


def _adapted(adapt: Function) -> Callable[..., Callable[[Function], Function]]:
    """Make a decorator that registers `function(layer, *arrays)` to be called through `adapt`."""

    def decorator(*layer_types: type[Layer]) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            on_stored_values(*layer_types)(update_wrapper(partial(adapt, function), function))
            return function

        return register

    return decorator


@_adapted
def on_real_values(function: Function, node: Node, *arrays: Array) -> list[Array]:
    """Wrap a function of real values, so that its operands are dequantized and its results are quantized."""
    results = as_results(node, function(node.layer, *map(real_values, node.inputs, arrays)))
    return [tensor.quantize(result) for tensor, result in zip(node.outputs, results, strict=True)]


def computes(layer_type: type[Layer]) -> Callable[[Function], Function]:
    """Return a decorator that makes `function(layer, *operands)` the definition of a layer, which CpuRef then runs.

    Quantized and 16-bit float operands arrive as float32. The function's results are converted to the outputs' type and
    quantization.
    """
    if not (isinstance(layer_type, type) and issubclass(layer_type, Layer)):
        raise Error(f"write @armnb.computes(MyLayer), with a subclass of armnb.Layer, not {layer_type!r}")
    return on_real_values(layer_type)


@_adapted
def moving_elements(function: Function, node: Node, *arrays: Array) -> Array:
    """Wrap a function that only rearranges the elements of its first operand."""
    return recode(function(node.layer, *arrays), node.inputs[0], node.output)


@_adapted
def with_weights(function: Function, node: Node, x: Array, weights: Array, bias: Any = 0) -> Array:
    """Wrap `function(layer, x, weights)`, which is linear in both. The bias is added here."""
    x_info, weights_info = node.inputs[:2]
    if x_info.quantization is None:
        sums = function(node.layer, real_values(x_info, x), real_values(weights_info, weights))
        return node.output.quantize(sums + np.asarray(bias).astype(sums.dtype)).reshape(node.output.sizes)
    # float64 adds integers exactly up to 2**53, and numpy multiplies float64 matrices far faster than int64 ones.
    sums = function(node.layer, x_info.steps(x).astype(np.float64), weights_info.steps(weights).astype(np.float64))
    return rescale(node.output, sums + bias, sum_scales(x_info, weights_info)).reshape(node.output.sizes)
