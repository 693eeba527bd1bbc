"""This module has layers that multiply their input by weights and add a bias."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Array, Layer, TensorInfo, dtypes, shapes
from armnb.layers import checks
from armnb.layers.reshaping import Reshape


@dataclass(frozen=True)
class WeightedLayer(Layer):
    """This is the base of the layers whose operands are an input, weights and an optional bias.

    With a quantized input the bias is int32 or int64, and its scale is the input's scale times the weights' scale.
    """

    per_channel_operands = (1, 2)

    @property
    def output_axis(self) -> int:
        """Return the axis of the weights that runs over output channels."""
        raise NotImplementedError

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        weights = inputs[1]
        return 2 * outputs[0].size * weights.size // weights.sizes[self.output_axis]

    def _check_operands(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None) -> int:
        """Check the types and the bias, and return the number of output channels."""
        checks.require_real(x)
        channels = weights.sizes[self.output_axis]
        if not weights.size:
            raise GraphError(f"the weights are empty: {weights}")
        if bias is not None and bias.shape != (channels,):
            raise GraphError(f"the bias must have shape [{channels}], a value for each output channel, not {bias}")
        if x.quantization:
            self._check_quantized(x, weights, bias)
        elif any(not dtypes.is_float(tensor.dtype) for tensor in (weights, bias) if tensor is not None):
            raise GraphError("a float input needs float weights and bias; Dequantize or Cast them")
        return channels

    def _check_quantized(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None) -> None:
        if weights.quantization is None or weights.dtype.itemsize > 2:
            raise GraphError(f"a quantized input needs quantized 8-bit or 16-bit weights, not {weights}")
        if weights.quantization.axis not in (None, self.output_axis):
            raise GraphError(f"the weights' scales must run along axis {self.output_axis}, the output channels")
        if bias is not None and bias.dtype not in ("int32", "int64"):
            raise GraphError(f"a quantized input needs an int32 or int64 bias, not {bias}")
        if bias is not None and bias.quantization:
            scales_fit = np.allclose(bias.quantization.scales(), sum_scales(x, weights), rtol=1e-3, atol=0)
            if not scales_fit or bias.quantization.zero_points().any():
                raise GraphError("the bias's scale must be the input's times the weights', and its zero point 0")


def sum_scales(x: TensorInfo, weights: TensorInfo) -> Array:
    """Return the scale of a quantized layer's integer sums: one scale, or one for each output channel."""
    assert x.quantization
    assert weights.quantization
    return x.quantization.scales() * weights.quantization.scales()


@dataclass(frozen=True)
class FullyConnected(WeightedLayer):
    """This layer computes x @ weights + bias, with weights [in, out], or [out, in] if `transpose_weights`.

    The input's last axes are flattened to rows of `in` values, and the result is [rows, out]. With `keep_dims`, the
    input's last axis must have size `in`, and its other axes are kept in the result.
    """

    transpose_weights: bool = False
    keep_dims: bool = False

    @property
    def output_axis(self) -> int:
        return 0 if self.transpose_weights else 1

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        checks.require_rank("the weights", weights, *(("out", "in") if self.transpose_weights else ("in", "out")))
        channels, depth = self._check_operands(x, weights, bias), weights.sizes[1 - self.output_axis]
        if not self.takes(x.shape, depth):
            raise GraphError(
                f"the weights {weights} take rows of {depth} values, which the input {x} does not have; "
                "weights are [in, out], or [out, in] with transpose_weights=True"
            )
        if self.keep_dims:
            return TensorInfo((*x.shape[:-1], channels), x.dtype)
        return TensorInfo((Reshape((-1, depth)).infer(x).shape[0], channels), x.dtype)

    def takes(self, shape: shapes.Shape, depth: int) -> bool:
        """Return whether the last axes of an input of this shape can make up rows of `depth` values."""
        endings = [shape[axis:] for axis in range(len(shape))]
        counts = [shapes.element_count(ending) for ending in endings[-1 if self.keep_dims else 0 :]]
        return depth in counts or any(not shapes.conflict(count, depth) for count in reversed(counts))
