"""This module converts ONNX's matrix products."""

from armnb import layers
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Tensor, TensorInfo
from armnb.layers import BatchMatMul, ExpandDims, FullyConnected, Squeeze, checks


def _is_weights(emit: OnnxEmitter, tensor: Tensor) -> bool:
    is_constant = tensor.value is not None or emit.quantized_constant(tensor) is not None
    return is_constant and tensor.rank == 2 and tensor.size > 0 and checks.is_real(tensor)


def product(emit: OnnxEmitter, a: Tensor, b: Tensor, like: TensorInfo | None = None) -> Tensor:
    """Add the layers of numpy's matmul, in which a vector counts as a row on the left and as a column on the right."""
    if _is_weights(emit, b):
        return emit.add(FullyConnected(keep_dims=True), a, b, like=like, is_main=True)
    left = emit.add(ExpandDims(0), a) if a.rank == 1 else a
    right = emit.add(ExpandDims(1), b) if b.rank == 1 else b
    y = emit.add(BatchMatMul(), left, right, like=like, is_main=True)
    added = tuple(axis for axis, operand in ((-2, a), (-1, b)) if operand.rank == 1)
    return emit.add(Squeeze(added), y) if added else y


@converts("MatMul")
def matmul(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return product(emit, op.operand(0), op.operand(1))


@converts("Gemm")
def gemm(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    a, b, c = op.operand(0), op.operand(1), op.operand(2) if op.has(2) else None
    alpha, beta = op.attribute("alpha", 1.0), op.attribute("beta", 1.0)
    transposed = bool(op.attribute("transB", 0))
    a = emit.transpose(a, (1, 0)) if op.attribute("transA", 0) else a
    if not _is_weights(emit, b):
        y = product(emit, a, emit.transpose(b, (1, 0)) if transposed else b)
    elif c and (alpha, beta) == (1, 1) and c.shape == (b.shape[0 if transposed else 1],):
        return emit.add(FullyConnected(transposed, keep_dims=True), a, b, c)
    else:
        y = emit.add(FullyConnected(transposed, keep_dims=True), a, b, is_main=True)

    def scaled(x: Tensor, factor: float) -> Tensor:
        if factor == 1 or checks.is_real(x):
            return x if factor == 1 else emit.binary("Mul", x, factor)
        return emit.binary("Mul", emit.cast(x, "float64"), factor)

    terms = [scaled(y, alpha), *([scaled(c, beta)] if c and beta else [])]
    dtype = "float64" if any(term.dtype == "float64" for term in terms) else y.dtype
    total = emit.binary("Add", *(emit.cast(term, dtype) for term in terms)) if terms[1:] else terms[0]
    return emit.cast(total, y.dtype)


@converts("Einsum")
def einsum(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.add(layers.Einsum(op.attribute("equation")), *op.operands())
