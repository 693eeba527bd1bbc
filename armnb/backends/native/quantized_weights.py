"""This module builds the layers that have float inputs and outputs, but keep their weights quantized.

native/ops/scaled.h and native/ops/dequantized.c explain the kernels.
"""

import math
from dataclasses import replace

import numpy as np

from armnb._native import ffi, lib
from armnb.backends.base import Workload
from armnb.backends.native.elementwise import follower_steps
from armnb.backends.native.kernels import c_array, format_of, label, sweep_of
from armnb.backends.native.narrow_panels import NarrowWeights
from armnb.backends.native.narrow_products import NarrowProduct, could_overflow
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import BYTES_PER_CYCLE
from armnb.backends.steps import Step, Struct
from armnb.graph import Node, Tensor
from armnb.layers import QuantizedConvolution2d, QuantizedFullyConnected, QuantizedGather

ROUNDING_OVERRUN = 4 * lib.ARMNB_WIDEST_VECTOR  # bytes
NEEDS_CONSTANTS = "it packs weights, scales and bias when compiling, but these are computed at run time"


def _unsupported(layer: QuantizedFullyConnected, node: Node) -> str | None:
    x, _, scales, *_ = node.inputs
    if x.dtype != "float32":
        return f"its kernel does not compute in {x.dtype}"
    if any(tensor.value is None for tensor in node.inputs[1:]):
        return NEEDS_CONSTANTS
    if not np.isfinite(np.asarray(scales.value)).all():
        return "its scales are not finite, and would spoil the padding that it adds"
    if layer.bits == 8 and layer.rounding != "Float":
        if layer.blocks > 1 or layer.rounding == "Block":
            return "its integer kernel for 8-bit weights takes neither weights nor inputs that are quantized in blocks"
        if could_overflow(layer.width):
            return "its sums could overflow"
    return None


@builds(QuantizedFullyConnected, unless=_unsupported)
def fully_connected(layer: QuantizedFullyConnected, request: Request) -> Workload:
    """Build one step: on integers if the layer rounds its input, and else on weights that are decoded in cache."""
    output = request.output
    rows = math.prod(output.sizes[:-1])
    product = NarrowProduct.of(layer, output.sizes[-1], request, lambda: NarrowWeights.of(layer, request.node))
    blocking, items = product.blocking(rows)
    fields = product.fields(output=format_of(output, request.bounds), batch=rows, **blocking)
    step = Step(
        product.kernel,
        Struct("armnb_scaled_product *", fields),
        (request.x, *request.residual),
        output,
        items=items,
        cycles=product.cycles(rows) + request.node.inputs[1].nbytes // BYTES_PER_CYCLE,
        pieces_per_thread=1,  # each piece rounds all the rows again, or reads all the weights again
        followers=follower_steps(request),
    )
    saved_bytes = request.node.inputs[2].nbytes // 2 if fields.get("has_half_scales") else 0
    return replace(request.workload(product.name, step), saved_bytes=saved_bytes)


def _unsupported_convolution(layer: QuantizedConvolution2d, node: Node) -> str | None:
    return _unsupported(_as_dense(node), node)


def _as_dense(convolution: Node) -> QuantizedFullyConnected:
    """Return the dense layer whose rows are the windows of a QuantizedConvolution2d."""
    return QuantizedFullyConnected(math.prod(convolution.inputs[1].sizes[1:]), rounding="Row")


@builds(QuantizedConvolution2d, unless=_unsupported_convolution)
def convolution(layer: QuantizedConvolution2d, request: Request) -> Workload:
    """Build two steps. The first rounds the images to bytes, and the second multiplies their windows."""
    x, output, dense = request.x, request.output, _as_dense(request.node)
    batch, channels = x.sizes[0], x.sizes[-1]
    images = Tensor((x.size + ROUNDING_OVERRUN,), np.dtype("uint8"), name=f"{request.node.name}:images")
    encodings = Tensor((batch, 2), np.dtype("int32"), name=f"{request.node.name}:encodings")
    sizes = Struct("armnb_rounded_images *", {"images": batch, "image_size": math.prod(x.sizes[1:])})
    rounding = Step(request.kernel("round_images"), sizes, (x,), images, 1, x.size // 2, more_outputs=(encodings,))

    def read() -> NarrowWeights:
        return NarrowWeights.symmetric(*(np.asarray(tensor.value) for tensor in request.node.inputs[1:]))

    pixels = math.prod(output.sizes[:-1])
    product = NarrowProduct.of(dense, output.sizes[-1], request, read)
    blocking, items = product.blocking(pixels)
    down, across = layer.window(request.node.inputs[1].sizes).sweeps(x.sizes)
    image = {"batch": batch, "y": sweep_of(down), "x": sweep_of(across), "in_channels": channels, "in_stride": channels}
    fields = product.fields(output=format_of(output, request.bounds), **image, **blocking)
    multiplying = Step(
        product.kernel,
        Struct("armnb_scaled_product *", fields | {"rounding": lib.ARMNB_BY_IMAGE}),
        (images, encodings, *request.residual),
        output,
        items=items,
        cycles=product.cycles(pixels),
        pieces_per_thread=1,
        followers=follower_steps(request),
        input_places=(0, 2, 1) if request.residual else (0, 2),
    )
    workload = request.workload(product.name, rounding, multiplying)
    read_from_outside = tuple(tensor for tensor in workload.inputs if tensor not in (images, encodings))
    return replace(workload, inputs=read_from_outside, temporaries=(images, encodings))


def _unsupported_gather(layer: QuantizedGather, node: Node) -> str | None:
    return NEEDS_CONSTANTS if any(tensor.value is None for tensor in node.inputs[2:]) else None


@builds(QuantizedGather, unless=_unsupported_gather)
def gather(layer: QuantizedGather, request: Request) -> Workload:
    """Build one step, which decodes a row for each index."""
    weights, indices, scales, zero_points = request.node.inputs

    def strides(shape: tuple[int, ...]) -> tuple[int, int]:
        return shape[1] if shape[0] > 1 else 0, 1 if shape[1] > 1 else 0

    params = {
        "rows": weights.sizes[0],
        "width": layer.width,
        "row_bytes": weights.sizes[1],
        "bits": layer.bits,
        "block_size": layer.block_width,
        "index_size": indices.dtype.itemsize,
        "is_signed": weights.dtype == "int8",
        "scales": ffi.from_buffer("float[]", np.asarray(scales.value)),
        "zero_points": request.packed("zero points", lambda: c_array(np.asarray(zero_points.value, "f"), "float[]")),
        "scale_strides": strides(scales.sizes),
        "zero_point_strides": strides(zero_points.sizes),
    }
    kernel, output = request.kernel("dequantized_gather"), request.output
    step = Step(
        kernel, Struct("armnb_scaled_gather *", params), (weights, indices), output, indices.size, 2 * output.size
    )
    return request.workload(label(kernel, output), step)
