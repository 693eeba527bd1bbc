"""This module builds BatchMatMul, and the layers that can be rewritten as a BatchMatMul."""

import math
from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.kernels import c_array, format_of, label, merge_axes, unsupported_encoding
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel
from armnb.backends.native.parts import Parts, lowers
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import operand_views, output_view
from armnb.backends.native.weights import LARGEST_STEP
from armnb.backends.steps import Step, Struct
from armnb.graph import Node, Tensor
from armnb.graph.sizes import divide_up
from armnb.layers import BatchMatMul, Einsum, ElementwiseBinary, FullyConnected
from armnb.layers.weighted import sum_scales


def _multiplier(node: Node) -> float:
    with np.errstate(over="ignore"):
        return float(sum_scales(*node.inputs) / node.output.quantization.scales()) if node.output.quantization else 1.0


def _unsupported(layer: BatchMatMul, node: Node) -> str | None:
    x, y = node.inputs
    if layer.transpose_x or (y.value is not None and y.rank == 2):
        return "its kernel takes neither a transposed x nor a constant matrix y"
    if x.quantization and (x.sizes[-1] * LARGEST_STEP**2 > 2**31 - 1 or not math.isfinite(_multiplier(node))):
        return "its sums could overflow"
    return unsupported_encoding(x, y, node.output)


@lowers(BatchMatMul)
def rewritten(layer: BatchMatMul, parts: Parts, x: Tensor, y: Tensor) -> None:
    """Transpose x first if the layer asks for that, or run a product with a constant matrix as a dense layer."""
    if layer.transpose_x:
        x = parts.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))
        parts.finish(BatchMatMul(transpose_y=layer.transpose_y), x, y)
    elif y.value is not None and y.rank == 2:  # packed once, and not in every run
        parts.add(FullyConnected(layer.transpose_y, keep_dims=True), x, y, like=parts.node.output)


@lowers(FullyConnected)
def with_computed_weights(layer: FullyConnected, parts: Parts, x: Tensor, weights: Tensor, *bias: Tensor) -> None:
    """Run a dense layer whose weights are not constant as a BatchMatMul."""
    if x.dtype == weights.dtype == "float32" and any(tensor.value is None for tensor in (weights, *bias)):
        rows = parts.reshape(x, -1, weights.sizes[1 - layer.output_axis])
        y = parts.add(BatchMatMul(transpose_y=layer.transpose_weights), rows, weights)
        parts.reshape(parts.add(ElementwiseBinary("Add"), y, *bias) if bias else y, *parts.node.output.sizes)


@lowers(Einsum)
def as_product(layer: Einsum, parts: Parts, *operands: Tensor) -> None:
    """Rewrite an Einsum as Transposes around a BatchMatMul, if its equation is a matrix product."""
    terms, result = layer.terms(operands)
    sizes = {
        letter: size
        for term, x in zip(terms, operands, strict=True)
        for letter, size in zip(term, x.sizes, strict=True)
    }
    if len(terms) != 2 or not set(terms[0]) ^ set(terms[1]) <= set(result):
        return
    if any(
        len(set(term)) < len(term) or tuple(map(sizes.get, term)) != x.shape
        for term, x in zip(terms, operands, strict=True)
    ):
        return
    left, right = terms
    batch, depth = ([c for c in left if c in right and (c in result) == kept] for kept in (True, False))
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def matrices(x: Tensor, term: str, *groups: list[str]) -> Tensor:
        moved = parts.transpose(x, [term.index(letter) for group in groups for letter in group])
        return parts.reshape(moved, *(math.prod(sizes[letter] for letter in group) for group in groups))

    y = parts.add(
        BatchMatMul(),
        matrices(operands[0], left, batch, rows, depth),
        matrices(operands[1], right, batch, depth, columns),
    )
    letters = [*batch, *rows, *columns]
    parts.transpose(parts.reshape(y, *(sizes[letter] for letter in letters)), [letters.index(c) for c in result])


@builds(BatchMatMul, unless=_unsupported)
def batch_matmul(layer: BatchMatMul, request: Request) -> Workload:
    """Build one step, whose items are the panels of columns of each product."""
    (x, y), output = operand_views(request), output_view(request)
    if layer.transpose_y:
        y = y.transposed((*range(len(y.shape) - 2), -1, -2))
    (rows, depth), columns, batch = x.shape[-2:], y.shape[-1], output.shape[:-2]
    size, tensor = x.tensor.dtype.itemsize, x.tensor

    if tensor.quantization:  # both operands are packed as 16-bit steps
        kernels = [kernel for kernel in request.kernels("gemm_quantized") if kernel.weight_size == 2]
        gemm = choose_kernel(kernels, rows, columns, depth)
    else:
        gemm = choose_kernel(request.kernels("gemm_float"), rows, columns, depth)
    panels = divide_up(columns, gemm.columns)
    strides = [part.repeated((*batch, *part.shape[-2:])).strides[:-2] for part in (x, y, output)]
    sizes, steps = merge_axes(batch, *(tuple(stride // size for stride in each) for each in strides))
    arrays = {
        "bias": c_array(np.zeros(gemm.columns, np.int32)),
        "scales": c_array(np.full(gemm.columns, _multiplier(request.node), np.float32), "float[]"),
    }
    product = {"gemm": gemm, "input": format_of(tensor), "output": format_of(output.tensor, request.bounds)}
    params: dict[str, Any] = {
        "product": product | arrays | {"out_channels": columns, "out_stride": output.strides[-2] // size},
        "y": format_of(y.tensor),
        "rows": rows,
        "depth": depth,
        "x_row_stride": x.strides[-2] // size,
        "y_depth_stride": y.strides[-2] // size,
        "y_column_stride": y.strides[-1] // size,
        "batch_rank": len(sizes),
        "batch": [
            dict(zip(("size", "x", "y", "output"), axis, strict=True)) for axis in zip(sizes, *steps, strict=True)
        ],
    }
    step = Step(
        request.kernel("matmul"),
        Struct("armnb_matmul *", params),
        (x.tensor, y.tensor),
        output.tensor,
        items=math.prod(batch) * panels,
        cycles=output.tensor.size * depth // MULTIPLY_ADDS_PER_CYCLE,
    )
    return request.workload(label(gemm, tensor), step)
