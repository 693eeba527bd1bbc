"""Layers that change how values are stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnb.errors import GraphError
from armnb.graph import TensorInfo, dtypes
from armnb.layers import checks
from armnb.layers.elementwise import ElementwiseLayer


@dataclass(frozen=True)
class Quantize(ElementwiseLayer):
    """Stores float or quantized values as `dtype`, with the `quantization=` given to `Network.add`."""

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
    """The float32 values of a quantized or 16-bit float tensor."""

    per_channel_operands = (0,)

    def infer(self, x: TensorInfo) -> TensorInfo:
        if not x.quantization:
            checks.require_real(x)
        return TensorInfo(x.shape, np.dtype(np.float32))


@dataclass(frozen=True)
class Cast(ElementwiseLayer):
    """Converts a tensor that is not quantized to `dtype`, as numpy's `astype` does."""

    dtype: str

    def __post_init__(self) -> None:
        self._set(dtype=dtypes.as_dtype(self.dtype).name)

    def infer(self, x: TensorInfo) -> TensorInfo:
        if x.quantization:
            raise GraphError("its operand is quantized; use Dequantize or Quantize")
        return TensorInfo(x.shape, dtypes.as_dtype(self.dtype))
