"""This module has layers that change how values are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Quantization, TensorInfo, dtypes
from armnb.graph.quantization import as_quantization
from armnb.layers import checks
from armnb.layers.elementwise import ElementwiseLayer


@dataclass(frozen=True)
class Quantize(ElementwiseLayer):
    """This layer stores float or quantized values as `dtype`, with the `quantization=` given to `Network.add`."""

    dtype: str = "int8"

    def __post_init__(self) -> None:
        self._set(dtype=dtypes.as_dtype(self.dtype).name)
        if self.dtype not in dtypes.QUANTIZABLE:
            raise GraphError(f"Quantize writes one of {', '.join(dtypes.QUANTIZABLE)}, not {self.dtype}")

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        return True

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_real(x)
        return TensorInfo(x.shape, np.dtype(self.dtype))


@dataclass(frozen=True)
class Dequantize(ElementwiseLayer):
    """This layer gives the float32 values of a quantized or 16-bit float tensor."""

    per_channel_operands = (0,)

    def infer(self, x: TensorInfo) -> TensorInfo:
        if not x.quantization:
            checks.require_real(x)
        return TensorInfo(x.shape, np.dtype(np.float32))


@dataclass(frozen=True)
class Cast(ElementwiseLayer):
    """This layer converts a tensor that is not quantized to `dtype`, as numpy's `astype` does.

    A float that is cast to an integer is truncated and clamped to the range of int32 or int64. NaN becomes 0.
    """

    dtype: str

    def __post_init__(self) -> None:
        self._set(dtype=dtypes.as_dtype(self.dtype).name)

    def infer(self, x: TensorInfo) -> TensorInfo:
        if x.quantization:
            raise GraphError("its operand is quantized; use Dequantize or Quantize")
        return TensorInfo(x.shape, dtypes.as_dtype(self.dtype))


@dataclass(frozen=True)
class ConvertFp16ToFp32(Cast):
    """This layer widens float16 to float32."""

    dtype: str = field(default="float32", init=False, repr=False)

    def infer(self, x: TensorInfo) -> TensorInfo:
        return super().infer(_of_type(x, "float16"))


@dataclass(frozen=True)
class ConvertFp32ToFp16(Cast):
    """This layer rounds float32 to float16."""

    dtype: str = field(default="float16", init=False, repr=False)

    def infer(self, x: TensorInfo) -> TensorInfo:
        return super().infer(_of_type(x, "float32"))


def _of_type(x: TensorInfo, dtype: str) -> TensorInfo:
    if x.dtype != dtype:
        raise GraphError(f"needs a {dtype} operand, not {x}; use Cast for other types")
    return x


@dataclass(frozen=True)
class Reinterpret(ElementwiseLayer):
    """This layer gives the same stored integers under another `quantization`, or under none. Nothing is computed."""

    takes_complex = True
    per_channel_operands = (0,)

    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        self._set(quantization=as_quantization(self.quantization))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 0

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        return False

    def infer(self, x: TensorInfo) -> TensorInfo:
        return TensorInfo(x.shape, x.dtype, self.quantization)
