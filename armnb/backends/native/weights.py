"""This module arranges a weighted layer's constants with a row for each output channel."""

from dataclasses import dataclass

import numpy as np

from armnb.backends.native.kernels import unsupported_encoding
from armnb.graph import Array, Layer, Node
from armnb.layers import DepthwiseConvolution2d
from armnb.layers.weighted import WeightedLayer, sum_scales

LARGEST_STEP = 255


@dataclass(frozen=True)
class Filters:
    """This class holds the constants of a layer with weights, arranged by output channel."""

    weights: Array
    """The weights as [channels, depth]: float32, or for a quantized layer int8 or int16, less their zero point."""
    bias: Array
    """The bias of each channel: float32, or for a quantized layer int64."""
    multipliers: Array
    """The factor for each channel that converts a quantized sum to steps of the output."""

    @classmethod
    def of(cls, layer: WeightedLayer, node: Node) -> "Filters":
        """Read the constants of this layer."""
        _, weights, *bias = node.inputs
        assert weights.value is not None
        axis = layer.output_axis
        channels = weights.sizes[axis]
        rows = (np.moveaxis(weights.value, axis, 0) if axis else weights.value).reshape(channels, -1)
        biases = np.zeros(channels) if not bias or bias[0].value is None else bias[0].value
        if weights.quantization is None or node.output.quantization is None:
            return cls(rows.astype(np.float32, copy=False), biases.astype(np.float32), np.ones(channels, np.float32))
        zero_points = weights.quantization.zero_points()
        if rows.dtype != np.int8 or np.count_nonzero(zero_points):
            rows = rows.astype(np.int16)
            rows -= zero_points.astype(np.int16).reshape(-1, 1)
        return cls(rows, biases.astype(np.int64), np.full(channels, _multipliers(node)))

    def absolute_sums(self) -> Array:
        """Return the sum of the magnitudes of each channel's quantized weights."""
        return np.abs(self.weights, dtype=np.int16).sum(axis=1, dtype=np.int64)


def unsupported_weights(layer: WeightedLayer, node: Node, sum_limit: int) -> str | None:
    """Return why the kernels cannot run this layer, or None. They hold quantized sums exactly below `sum_limit`."""
    x, *constants = node.inputs
    if reason := unsupported_encoding(x, node.output):
        return reason
    if any(tensor.value is None for tensor in constants):
        return "it packs weights and bias when compiling, but these are computed at run time"
    if x.quantization is None:
        return None
    if constants[0].dtype.itemsize > 1:
        return f"it takes 8-bit weights, not {constants[0].dtype}"
    weights, *bias = constants
    largest_bias = float(np.abs(np.asarray(bias[0].value, np.float64)).max()) if bias else 0
    largest_sum = LARGEST_STEP**2 * (weights.size // weights.sizes[layer.output_axis])
    if largest_sum >= sum_limit or largest_sum + largest_bias >= 2**31:  # only then do the real weights matter
        filters = Filters.of(layer, node)
        largest_sums = LARGEST_STEP * filters.absolute_sums()  # before the bias
        if largest_sums.max() >= sum_limit or (largest_sums + np.abs(filters.bias * 1.0)).max() >= 2**31:
            return "its sums could overflow with these weights and bias"
    return None if np.isfinite(_multipliers(node)).all() else "the ratio of the scales overflows float32"


def _multipliers(node: Node) -> Array:
    """Return the factors that convert a quantized layer's sums to steps of its output."""
    assert node.output.quantization
    with np.errstate(over="ignore"):
        return sum_scales(*node.inputs[:2]) / node.output.quantization.scales()


def is_depthwise(layer: Layer, node: Node) -> bool:
    """Return whether each output channel reads one input channel."""
    has_groups_of_one = getattr(layer, "groups", 1) > 1 and node.inputs[1].shape[-1] == 1
    return isinstance(layer, DepthwiseConvolution2d) or has_groups_of_one
