"""Matrix products."""

from armnb import layers
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Tensor, TensorInfo
from armnb.layers import BatchMatMul, ExpandDims, FullyConnected, Squeeze, checks


def _is_weights(draft: Draft, tensor: Tensor) -> bool:
    is_constant = tensor.value is not None or draft.quantized_constant(tensor) is not None
    return is_constant and tensor.rank == 2 and tensor.size > 0 and checks.is_real(tensor)


def product(draft: Draft, a: Tensor, b: Tensor, like: TensorInfo | None = None) -> Tensor:
    """numpy's matmul, in which a vector counts as a row on the left and as a column on the right."""
    if _is_weights(draft, b):
        return draft.add(FullyConnected(keep_dims=True), a, b, like=like, is_main=True)
    left = draft.add(ExpandDims(0), a) if a.rank == 1 else a
    right = draft.add(ExpandDims(1), b) if b.rank == 1 else b
    y = draft.add(BatchMatMul(), left, right, like=like, is_main=True)
    added = (-2,) * (a.rank == 1) + (-1,) * (b.rank == 1)
    return draft.add(Squeeze(added), y) if added else y


@converts("MatMul")
def matmul(site: Site, draft: Draft) -> Tensor:
    return product(draft, site.operand(0), site.operand(1))


@converts("Gemm")
def gemm(site: Site, draft: Draft) -> Tensor:
    a, b, c = site.operand(0), site.operand(1), site.operand(2) if site.has(2) else None
    alpha, beta = site.attribute("alpha", 1.0), site.attribute("beta", 1.0)
    transposed = bool(site.attribute("transB", 0))
    a = draft.transpose(a, (1, 0)) if site.attribute("transA", 0) else a
    if not _is_weights(draft, b):
        y = product(draft, a, draft.transpose(b, (1, 0)) if transposed else b)
    elif c and (alpha, beta) == (1, 1) and c.shape == (b.shape[0 if transposed else 1],):
        return draft.add(FullyConnected(transposed, keep_dims=True), a, b, c)
    else:
        y = draft.add(FullyConnected(transposed, keep_dims=True), a, b, is_main=True)

    def scaled(x: Tensor, factor: float) -> Tensor:
        if factor == 1 or checks.is_real(x):
            return x if factor == 1 else draft.binary("Mul", x, factor)
        return draft.binary("Mul", draft.cast(x, "float64"), factor)

    terms = [scaled(y, alpha), *([scaled(c, beta)] if c and beta else [])]
    dtype = "float64" if any(term.dtype == "float64" for term in terms) else y.dtype
    total = draft.binary("Add", *(draft.cast(term, dtype) for term in terms)) if terms[1:] else terms[0]
    return draft.cast(total, y.dtype)


@converts("Einsum")
def einsum(site: Site, draft: Draft) -> Tensor:
    return draft.add(layers.Einsum(site.attribute("equation")), *site.operands())
