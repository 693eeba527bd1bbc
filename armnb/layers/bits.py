"""This module has layers that work on the bits of their elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, dtypes, shapes
from armnb.layers import checks

BitwiseOperation = Literal["And", "Or", "Xor", "ShiftLeft", "ShiftRight"]


@dataclass(frozen=True)
class Bitwise(Layer):
    """This layer does a bitwise operation on two integer tensors, which broadcast and are not quantized.

    ShiftRight keeps the sign. A shift that is negative, or at least the type's width, moves all bits out.
    """

    operation: BitwiseOperation

    def __post_init__(self) -> None:
        self._set(operation=checks.choice("the bitwise operation", self.operation, BitwiseOperation))

    @property
    def variant(self) -> str:
        return self.operation

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        checks.require_alike(a, b)
        if a.dtype.kind not in "iu" or a.quantization:
            raise GraphError(f"needs plain integers, not {a}; use LogicalBinary for bools, or Cast it")
        return TensorInfo(shapes.broadcast(a.shape, b.shape), a.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return outputs[0].size


@dataclass(frozen=True)
class Bitcast(Layer):
    """This layer reads the bytes of its operand as another type, `dtype`.

    A narrower type adds a last axis for the parts of each element, and a wider type removes such an axis. For example,
    float32 [n, 2] becomes complex64 [n], and the other way round.
    """

    takes_complex = True

    dtype: str

    def __post_init__(self) -> None:
        self._set(dtype=dtypes.as_dtype(self.dtype).name)

    def infer(self, x: TensorInfo) -> TensorInfo:
        dtype = dtypes.as_dtype(self.dtype)
        if x.quantization:
            raise GraphError("its operand is quantized; Reinterpret it as plain integers first")
        if dtype.itemsize == x.dtype.itemsize:
            return TensorInfo(x.shape, dtype)
        if dtype.itemsize < x.dtype.itemsize:
            return TensorInfo((*x.shape, x.dtype.itemsize // dtype.itemsize), dtype)
        checks.require_shape("its operand", x, (*x.shape[:-1], dtype.itemsize // x.dtype.itemsize))
        return TensorInfo(x.shape[:-1], dtype)
