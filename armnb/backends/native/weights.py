"""A weighted layer's constants, as a row for each output channel."""

from dataclasses import dataclass

import numpy as np

from armnb.backends.native.kernels import unsupported_encoding
from armnb.graph import Array, Layer, Node
from armnb.layers import DepthwiseConvolution2d
from armnb.layers.weighted import WeightedLayer, sum_scales

LARGEST_STEP = 255


@dataclass(frozen=True)
class Filters:
    weights: Array
    """[channels, depth]: float32, or int16 steps."""
    bias: Array
    """float32, or int64."""
    multipliers: Array
    """What takes a quantized sum to the output's steps."""

    @classmethod
    def of(cls, layer: WeightedLayer, node: Node) -> "Filters":
        x, weights, *bias = node.inputs
        assert weights.value is not None
        channels = weights.sizes[layer.output_axis]
        rows = np.moveaxis(weights.value, layer.output_axis, 0).reshape(channels, -1)
        biases = np.zeros(channels) if not bias or bias[0].value is None else bias[0].value
        if weights.quantization is None or node.output.quantization is None:
            return cls(rows.astype(np.float32, copy=False), biases.astype(np.float32), np.ones(channels, np.float32))
        with np.errstate(over="ignore"):
            multipliers = np.broadcast_to(sum_scales(x, weights) / node.output.quantization.scales(), channels)
        zero_points = np.broadcast_to(weights.quantization.zero_points(), channels).astype(np.int16)
        return cls(rows - zero_points[:, None], biases.astype(np.int64), multipliers)


def unsupported_weights(layer: WeightedLayer, node: Node, sum_limit: int) -> str | None:
    """Why the kernels cannot run this layer, whose quantized sums they hold exactly below `sum_limit`."""
    x, *constants = node.inputs
    if reason := unsupported_encoding(x, node.output):
        return reason
    if any(tensor.value is None for tensor in constants):
        return "it packs weights and bias when compiling, but these are computed at run time"
    if x.quantization is None:
        return None
    if constants[0].dtype.itemsize > 1:
        return f"it takes 8-bit weights, not {constants[0].dtype}"
    filters = Filters.of(layer, node)
    largest_sums = LARGEST_STEP * np.abs(filters.weights).sum(axis=1, dtype=np.float64)  # before the bias
    if largest_sums.max() >= sum_limit or (largest_sums + np.abs(filters.bias * 1.0)).max() >= 2**31:
        return "its sums could overflow with these weights and bias"
    return None if np.isfinite(filters.multipliers).all() else "the ratio of the scales overflows float32"


def is_depthwise(layer: Layer, node: Node) -> bool:
    """Whether each output channel reads one input channel."""
    has_groups_of_one = getattr(layer, "groups", 1) > 1 and node.inputs[1].shape[-1] == 1
    return isinstance(layer, DepthwiseConvolution2d) or has_groups_of_one
