"""This module converts the fused operators that ONNX Runtime writes into a model that it has optimized.

They become separate layers, which armnb's optimizer fuses again.
"""

from collections.abc import Sequence
from typing import Any

from armnb.errors import UnsupportedError
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.products import gemm, product
from armnb.formats.onnx.windowed import convolution
from armnb.graph import Tensor
from armnb.layers import Activation

ACTIVATIONS: dict[str, Any] = {
    "Relu": "ReLu",
    "Tanh": "TanH",
    "Sigmoid": "Sigmoid",
    "Softplus": "SoftReLu",
    "HardSwish": "HardSwish",
}
WITH_PARAMETERS: dict[str, tuple[Any, int]] = {
    "LeakyRelu": ("LeakyReLu", 1),
    "Elu": ("Elu", 1),
    "HardSigmoid": ("HardSigmoid", 2),
}


def _activated(emit: OnnxEmitter, x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    if not name:
        return x
    if name == "Clip":
        return emit.add(Activation("BoundedReLu", parameters[1], parameters[0]), x)
    if name in WITH_PARAMETERS:
        function, count = WITH_PARAMETERS[name]
        return emit.add(Activation(function, *parameters[:count]), x)
    if name not in ACTIVATIONS:
        raise UnsupportedError(f"armnb does not know its activation {name!r}")
    return emit.add(Activation(ACTIVATIONS[name]), x)


@converts("com.microsoft.FusedConv")
def fused_convolution(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    y = convolution(op, emit)
    total = emit.binary("Add", y, op.operand(3)) if op.has(3) else y
    return _activated(emit, total, op.attribute("activation", ""), op.attribute("activation_params", []))


@converts("com.microsoft.FusedGemm")
def fused_gemm(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("activation_gamma")
    y = gemm(op, emit)
    emit.main = emit.main or next(reversed(emit.nodes), None)
    parameters = [op.attribute(f"activation_{name}", 0.0) for name in ("alpha", "beta")]
    return _activated(emit, y, op.attribute("activation", ""), parameters)


@converts("com.microsoft.FusedMatMul")
def fused_matmul(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    def operand(position: int, side: str) -> Tensor:
        x = op.operand(position)
        order = list(range(x.rank))
        if op.attribute(f"transBatch{side}", 0):  # the first axis holds the matrix's rows
            order = [*order[1:-1], 0, order[-1]]
        if op.attribute(f"trans{side}", 0):
            order[-2:] = reversed(order[-2:])
        return x if order == sorted(order) else emit.transpose(x, order)

    y, alpha = product(emit, operand(0, "A"), operand(1, "B")), op.attribute("alpha", 1.0)
    return y if alpha == 1 else emit.binary("Mul", y, alpha)
