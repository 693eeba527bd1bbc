"""Writes int8 networks in uint8, where ONNX Runtime would get them wrong otherwise.

On an x86 CPU without VNNI, it adds each two products of int8 weights in 16 bits, which saturate. With uint8 weights it
does not. Those need uint8 activations to stay on its integer kernels, on x86 and on Arm alike.
"""

from dataclasses import replace

import numpy as np

from armnb.graph import Array, Network, Quantization, Tensor
from armnb.layers.weighted import WeightedLayer

LARGEST_SAFE_WEIGHT = 64  # two products of this and 255 fit 16 bits


def could_saturate(weights: Array | None) -> bool:
    """Return whether they are int8 weights of more than 7 bits."""
    if weights is None or weights.dtype != np.int8:
        return False
    return bool(weights.min() < -LARGEST_SAFE_WEIGHT or weights.max() > LARGEST_SAFE_WEIGHT)


def needs_unsigned(net: Network) -> bool:
    """Return whether a quantized layer has such weights.

    Explicit Dequantize layers, as from a QDQ file, do not count.
    """
    return any(isinstance(node.layer, WeightedLayer) and could_saturate(node.inputs[1].value) for node in net.nodes)


def plus_128(values: Array) -> Array:
    """Return int8 values as uint8."""
    return np.asarray(values.view(np.uint8) ^ np.uint8(0x80))


def as_unsigned(x: Tensor) -> Tensor:
    """Describe the uint8 form of a quantized int8 tensor."""
    assert x.quantization
    shifted = Quantization(x.quantization.scale, x.quantization.zero_points() + 128, x.quantization.axis)
    value = None if x.value is None else plus_128(x.value)
    return replace(x, dtype=np.dtype("uint8"), quantization=shifted, value=value)
