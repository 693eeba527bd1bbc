"""Layers that multiply their input by weights and add a bias."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Array, Layer, TensorInfo, dtypes, shapes
from armnb.layers import checks
from armnb.layers.movement import Reshape
from armnb.layers.window import Padding, Pair, Window, as_padding


@dataclass(frozen=True)
class WeightedLayer(Layer):
    """Operands: input, weights and an optional bias.

    With a quantized input the bias is int32 or int64, in steps of the input's scale times the weights'.
    """

    per_channel_operands = (1, 2)

    @property
    def output_axis(self) -> int:
        """The axis of the weights that runs over output channels."""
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
        if bias is not None and bias.dtype.name not in ("int32", "int64"):
            raise GraphError(f"a quantized input needs an int32 or int64 bias, not {bias}")
        if bias is not None and bias.quantization:
            scales_fit = np.allclose(bias.quantization.scales(), sum_scales(x, weights), rtol=1e-3, atol=0)
            if not scales_fit or bias.quantization.zero_points().any():
                raise GraphError("the bias's scale must be the input's times the weights', and its zero point 0")


def sum_scales(x: TensorInfo, weights: TensorInfo) -> Array:
    """The real value of one step of a quantized layer's sums: one scale, or one for each channel."""
    assert x.quantization
    assert weights.quantization
    return x.quantization.scales() * weights.quantization.scales()


@dataclass(frozen=True)
class SlidingLayer(WeightedLayer):
    """A weighted layer over an NHWC image. Pairs are (vertical, horizontal)."""

    stride: Pair = 1
    padding: Padding = "valid"
    dilation: Pair = 1

    def __post_init__(self) -> None:
        self._set(
            stride=checks.pair("stride", self.stride),
            padding=as_padding(self.padding),
            dilation=checks.pair("dilation", self.dilation),
        )

    def window(self, weights: tuple[int, ...]) -> Window:
        return Window((weights[1], weights[2]), self.stride, self.dilation, self.padding)

    def _output(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None) -> TensorInfo:
        channels, window = self._check_operands(x, weights, bias), self.window(weights.sizes)
        height, width = window.output_size(0, x.shape[1]), window.output_size(1, x.shape[2])
        return TensorInfo((x.shape[0], height, width, channels), x.dtype)


@dataclass(frozen=True)
class Convolution2d(SlidingLayer):
    """2-d convolution of an NHWC input with weights [out, height, width, in / groups].

    `padding` is "same", "valid", a number, or ((top, bottom), (left, right)).
    """

    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(groups=checks.integer("groups", self.groups, 1))

    @property
    def output_axis(self) -> int:
        return 0

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        checks.require_rank("the input", x, "batch", "height", "width", "channels")
        checks.require_rank("the weights", weights, "out", "height", "width", "in")
        if shapes.conflict(x.shape[3], expected := weights.sizes[3] * self.groups):
            raise GraphError(
                f"the input {x} has {x.shape[3]} channels, but the weights {weights} take {expected}; "
                "an input is [batch, height, width, channels] and weights are [out, height, width, in]"
            )
        if weights.sizes[0] % self.groups:
            raise GraphError(f"{weights.sizes[0]} output channels do not divide into {self.groups} groups")
        return self._output(x, weights, bias)


@dataclass(frozen=True)
class DepthwiseConvolution2d(SlidingLayer):
    """Filters each channel of an NHWC input by itself, with weights [1, height, width, in * multiplier].

    Output channel c reads input channel c // multiplier.
    """

    @property
    def output_axis(self) -> int:
        return 3

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        checks.require_rank("the input", x, "batch", "height", "width", "channels")
        checks.require_rank("the weights", weights, "1", "height", "width", "channels * multiplier")
        channels = x.shape[3]
        if weights.shape[0] != 1 or (isinstance(channels, int) and (not channels or weights.sizes[3] % channels)):
            raise GraphError(f"the weights must be [1, height, width, a multiple of {channels}], not {weights}")
        return self._output(x, weights, bias)


@dataclass(frozen=True)
class FullyConnected(WeightedLayer):
    """x @ weights + bias, with weights [in, out], or [out, in] if `transpose_weights`.

    The input's last axes are flattened to rows of `in` values, and the result is [rows, out]. With `keep_dims`,
    its last axis is `in` and the others stay.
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
        """Whether the last axes of an input of this shape can make up rows of `depth` values."""
        endings = [shape[axis:] for axis in range(len(shape))]
        return any(shapes.element_count(ending) in (depth, None) for ending in endings[-1 if self.keep_dims else 0 :])
