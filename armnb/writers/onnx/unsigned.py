"""This module converts int8 networks to uint8, for the cases that ONNX Runtime would otherwise compute wrongly.

On an x86 CPU without VNNI, ONNX Runtime adds pairs of products with int8 weights in 16 bits, which can saturate. With
uint8 weights it does not. But uint8 weights need uint8 activations to use its integer kernels, on both x86 and Arm.
"""

from dataclasses import replace

import numpy as np

from armnb.graph import Array, Network, Quantization, Tensor
from armnb.layers.weighted import WeightedLayer

LARGEST_SAFE_WEIGHT = 64  # two products of this weight and 255 add up within 16 bits


def could_saturate(weights: Array | None) -> bool:
    """Return whether the weights are int8, and large enough to saturate ONNX Runtime's 16-bit sums."""
    if weights is None or weights.dtype != np.int8:
        return False
    return bool(weights.min() < -LARGEST_SAFE_WEIGHT or weights.max() > LARGEST_SAFE_WEIGHT)


def needs_unsigned(net: Network) -> bool:
    """Return whether any quantized layer has weights that `could_saturate`.

    Explicit Dequantize layers, as from a QDQ file, do not count.
    """
    return any(isinstance(node.layer, WeightedLayer) and could_saturate(node.inputs[1].value) for node in net.nodes)


def plus_128(values: Array) -> Array:
    """Return int8 values plus 128, as uint8."""
    return np.asarray(values.view(np.uint8) ^ np.uint8(0x80))


def as_unsigned(x: Tensor) -> Tensor:
    """Describe the uint8 form of a quantized int8 tensor."""
    assert x.quantization
    shifted = Quantization(x.quantization.scale, x.quantization.zero_points() + 128, x.quantization.axis)
    value = None if x.value is None else plus_128(x.value)
    return replace(x, dtype=np.dtype("uint8"), quantization=shifted, value=value)
