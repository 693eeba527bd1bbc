"""This module builds elementwise layers. Any function from one 8-bit tensor to another is a table of 256 entries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnb.backends import reference
from armnb.backends.base import Workload
from armnb.backends.native.kernels import (
    TYPES,
    dense_strides,
    format_of,
    kernels_for,
    label,
    merge_axes,
    unsupported_real,
)
from armnb.backends.native.parts import constant
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import View, all_bytes, copy_step
from armnb.backends.steps import Step, Struct
from armnb.graph import Layer, Node, Tensor, dtypes
from armnb.layers import Activation, BatchNormalization, Cast, Dequantize, Quantize, checks
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.normalization import scale_and_shift

ELEMENTS_PER_CYCLE = 2
LARGEST_SCALE = 1e15
DOUBLE_SOURCES = "float64", "float32", "int32", "int64"
POWERS = {2: "square", 3: "cube"}


def _name(layer: Layer) -> str:
    return (layer.variant or layer.type).lower()


def _operation(layer: Layer, node: Node) -> str:
    only_stores = isinstance(layer, Quantize | Dequantize | Cast) or (isinstance(layer, Activation) and layer.bounds)
    name = "copy" if only_stores else _name(layer)
    tensors = *node.inputs, node.output
    if not any(map(checks.is_real, tensors)):
        return f"integer_{name}"
    if any(tensor.dtype == "float64" for tensor in tensors):
        return f"double_{name}"
    if _is_on_bytes(node) and f"byte_{name}" in kernels_for("generic"):
        return f"byte_{name}"
    if name == "power" and (exponent := node.inputs[1]).value is not None and exponent.size == 1:
        name = POWERS.get(exponent.dequantize(exponent.value).item(), name)
    return f"elementwise_{name}"


def _is_on_bytes(node: Node) -> bool:
    """Return whether a binary layer suits the byte kernels.

    It must have one 8-bit type throughout, broadcast at most its second operand, and have scales that cannot overflow.
    """
    output = node.output
    return (
        len(node.inputs) == 2
        and output.dtype.itemsize == 1
        and node.inputs[0].size == output.size
        and all(
            x.dtype == output.dtype and x.quantization and x.quantization.scales().max() < LARGEST_SCALE
            for x in node.inputs
        )
    )


def _is_table(node: Node) -> bool:
    return len(node.inputs) == 1 and all(
        t.dtype.itemsize == 1 and t.quantization for t in (node.inputs[0], node.output)
    )


def _unsupported(layer: Layer, node: Node) -> str | None:
    x, output = node.inputs[0], node.output
    if unknown := [tensor.dtype for tensor in (*node.inputs, output) if dtypes.name_of(tensor.dtype) not in TYPES]:
        return f"it does not compute in {unknown[0]}"
    if isinstance(layer, Activation) and not checks.is_real(x):
        return f"it computes activations in {x.dtype} only if that is quantized"
    if isinstance(layer, Cast) and dtypes.is_float(x.dtype) and layer.dtype in dtypes.QUANTIZABLE:
        return "its kernel casts a float to a narrow integer only by way of int32"
    operation = _operation(layer, node)
    if operation.startswith("double_"):
        is_plain = (
            output.dtype in ("float64", "float32") and x.dtype in DOUBLE_SOURCES and not isinstance(layer, Activation)
        )
        if not is_plain or operation not in kernels_for("generic"):
            return "it does not compute this in float64"
    assert operation in kernels_for("generic"), layer
    return unsupported_real(*(tensor for tensor in (*node.inputs, output) if tensor.quantization))


@builds(ElementwiseLayer, unless=_unsupported)
def elementwise(layer: Layer, request: Request) -> Workload:
    """Build one step: a table lookup for a function of one 8-bit tensor, and else the operation's own kernel."""
    if _is_table(request.node):
        return _look_up(request)
    coefficients = layer.coefficients if isinstance(layer, Activation) else (0, 0)
    return _apply(request, _operation(layer, request.node), request.node.inputs, *coefficients)


def follower_steps(request: Request) -> tuple[Step, ...]:
    """Return the steps of the elementwise layers that are fused after the main layer.

    Each works in place, on the workload's output.
    """
    inner, steps = {node.output for node in request.nodes}, []
    for node in request.fused.followers:
        build = batch_normalization if isinstance(node.layer, BatchNormalization) else elementwise
        (step,) = build(node.layer, request.for_part(node)).steps
        inputs = tuple(request.output if tensor in inner else tensor for tensor in step.inputs)
        steps.append(replace(step, inputs=inputs, output=request.output))
    return tuple(steps)


def _unsupported_statistics(layer: BatchNormalization, node: Node) -> str | None:
    if any(tensor.value is None for tensor in node.inputs[1:]):
        return "it combines the statistics when compiling, but these are computed at run time"
    if not (np.abs(scale_and_shift(layer, node.inputs[1:])) <= np.finfo(np.float32).max).all():
        return "its statistics do not combine into a finite scale and shift"
    return unsupported_real(node.inputs[0], node.output)


@builds(BatchNormalization, unless=_unsupported_statistics)
def batch_normalization(layer: BatchNormalization, request: Request) -> Workload:
    """Build one multiply-add, with the statistics combined into a scale and a shift."""
    x, *statistics = request.node.inputs
    shape = -1, *[1] * (x.rank - 1 - layer.axis % x.rank)
    scale, shift = (constant(part.astype(np.float32).reshape(shape)) for part in scale_and_shift(layer, statistics))
    return _apply(request, "elementwise_scale_shift", (x, scale, shift))


def _apply(request: Request, operation: str, inputs: Sequence[Tensor], a: float = 0, b: float = 0) -> Workload:
    kernel, output = request.kernel(operation), request.output
    shape, strides = merge_axes(output.sizes, *(_broadcast_strides(tensor, output.rank) for tensor in inputs))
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
    cycles = output.size // ELEMENTS_PER_CYCLE
    step = Step(
        kernel,
        Struct("armnb_elementwise *", params),
        tuple(inputs),
        output,
        output.size,
        cycles,
        followers=follower_steps(request),
    )
    return request.workload(
        label(kernel, inputs[0] if output.dtype == bool else output, _name(request.node.layer)), step
    )


def _broadcast_strides(tensor: Tensor, rank: int) -> tuple[int, ...]:
    shape = (1,) * (rank - tensor.rank) + tensor.sizes
    return tuple(0 if size == 1 else stride for size, stride in zip(shape, dense_strides(shape), strict=True))


def _look_up(request: Request) -> Workload:
    x, output = (replace(tensor, shape=(256,)) for tensor in (request.x, request.output))
    (table,) = reference.evaluate(replace(request.node, inputs=(x,), outputs=(output,)), [all_bytes(x)])
    step = copy_step(request, View.of(request.x), View.of(request.output), table.view(np.uint8))
    return request.workload(label(step.kernel, request.output, "lookup"), step)
