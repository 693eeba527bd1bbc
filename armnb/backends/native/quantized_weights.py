"""Layers on floats whose weights stay narrow. native/ops/scaled.h and native/ops/dequantized.c explain them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armnb._native import ffi, lib
from armnb.backends.base import Workload
from armnb.backends.native import gemm
from armnb.backends.native.elementwise import follower_steps
from armnb.backends.native.kernels import Kernel, c_array, format_of, label
from armnb.backends.native.narrow_panels import NarrowWeights, pack_bytes, pack_for_floats, pack_nibbles
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import BYTES_PER_CYCLE
from armnb.backends.native.weights import LARGEST_STEP
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.graph.sizes import at_least, choose, divide_up
from armnb.layers import QuantizedFullyConnected, QuantizedGather

ROUNDINGS = {"Tensor": lib.ARMNB_BY_TENSOR, "Row": lib.ARMNB_BY_ROW, "Block": lib.ARMNB_BY_BLOCK}
DECODED_BLOCK = 1024 * 1024  # bytes of rows; each block of rows decodes all the weights again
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
            return "its integer kernel for 8-bit weights takes neither those nor the input in blocks"
        if 2 * layer.width * LARGEST_STEP**2 >= 2**31:
            return "its sums could overflow"
    return None


@builds(QuantizedFullyConnected, unless=_unsupported)
def fully_connected(layer: QuantizedFullyConnected, request: Request) -> Workload:
    """Build one step: on integers if the layer rounds its input, and else on weights that are decoded in cache."""
    x, output = request.x, request.output
    rows, channels = math.prod(output.sizes[:-1]), output.sizes[-1]
    pack: Callable[[NarrowWeights, Kernel], dict[str, Any]]
    if layer.rounding == "Float":
        kernel, pack, rate = request.kernel("dequantized_product"), pack_for_floats, MULTIPLY_ADDS_PER_CYCLE
        tile = choose_kernel(request.kernels("gemm_float"), 2, channels, layer.width)
        name, block = label(tile, x, f"dequantized{layer.bits}_{tile.rows}x{tile.columns}"), DECODED_BLOCK
    else:
        kernel = tile = request.kernel("scaled_8" if layer.bits == 8 else "scaled_4")
        pack, rate = pack_bytes if layer.bits == 8 else pack_nibbles, 2 * MULTIPLY_ADDS_PER_CYCLE
        name, block = label(kernel, x), gemm.LARGE_BLOCK
    packed = request.packed(name, lambda: pack(NarrowWeights.of(layer, request.node), tile))

    tiles, panels = divide_up(rows, tile.rows), divide_up(channels, tile.columns)
    blocks = divide_up(tiles, max(1, block // (tile.rows * layer.width * tile.input_size)))
    # Threads that divide the columns each round all the rows, and threads that divide the rows each read all weights.
    split_columns = at_least(channels // (1 if layer.rounding == "Float" else 8), rows) if panels > 1 else 0
    product = {
        "gemm": tile,
        "output": format_of(output, request.bounds),
        "batch": rows,
        "in_channels": layer.width,
        "out_channels": channels,
        "out_stride": channels,
        "block_rows": tile.rows * divide_up(tiles, blocks),
        "split_columns": split_columns,
    }
    params = {"bits": layer.bits, "block_size": layer.block_width, "blocks": layer.blocks} | packed
    params |= {"product": product | packed["product"], "rounding": ROUNDINGS.get(layer.rounding, 0)}
    step = Step(
        kernel,
        Struct("armnb_scaled_product *", params),
        (x, *request.residual),
        output,
        items=choose(split_columns, panels, tiles),
        cycles=output.size * layer.width // rate + request.node.inputs[1].nbytes // BYTES_PER_CYCLE,
        pieces_per_thread=1,  # each piece does again what the comment above says
        followers=follower_steps(request),
    )
    return request.workload(name, step)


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
