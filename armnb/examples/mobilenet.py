"""This module has the MobileNetV2 architecture (Sandler et al., 2018), with random weights."""

import math

import numpy as np

from armnb.graph import Layer, Network, Tensor
from armnb.layers import (
    Activation,
    Convolution2d,
    DepthwiseConvolution2d,
    ElementwiseBinary,
    FullyConnected,
    Mean,
    Softmax,
)

# Expansion, output channels, repeats, and the stride of the first repeat.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]


def mobilenet_v2(size: int = 224, seed: int = 0) -> Network:
    """Return MobileNetV2 in float32 with RANDOM weights.

    It takes as long as a trained one, but its answers mean nothing.
    """
    net, rng = Network("mobilenet_v2_random_weights"), np.random.default_rng(seed)

    def weighted(layer: Layer, x: Tensor, name: str, shape: tuple[int, ...], channels: int, relu: bool) -> Tensor:
        # This standard deviation keeps the values at the same magnitude from layer to layer.
        spread = math.sqrt((2 if relu else 1) * channels / math.prod(shape))
        weights = net.constant(rng.standard_normal(shape, np.float32) * spread, f"{name}_weights")
        x = net.add(layer, x, weights, net.constant(rng.normal(0, 0.05, channels), f"{name}_bias"), name=name)
        return net.add(Activation("BoundedReLu", 6), x, name=f"{name}_relu") if relu else x

    def convolution(x: Tensor, name: str, channels: int, kernel: int = 1, stride: int = 1, relu: bool = True) -> Tensor:
        shape = (channels, kernel, kernel, x.sizes[3])
        return weighted(Convolution2d(stride, "same"), x, name, shape, channels, relu)

    def block(x: Tensor, name: str, expansion: int, channels: int, stride: int) -> Tensor:
        wide = expansion * x.sizes[3]
        y = convolution(x, f"{name}_expand", wide) if expansion > 1 else x
        y = weighted(DepthwiseConvolution2d(stride, "same"), y, f"{name}_depthwise", (1, 3, 3, wide), wide, True)
        y = convolution(y, f"{name}_project", channels, relu=False)
        return net.add(ElementwiseBinary("Add"), x, y, name=f"{name}_add") if y.shape == x.shape else y

    x = convolution(net.input("image", (1, size, size, 3)), "stem", 32, kernel=3, stride=2)
    blocks = [(e, c, 1 if repeat else stride) for e, c, repeats, stride in STAGES for repeat in range(repeats)]
    for number, (expansion, channels, stride) in enumerate(blocks):
        x = block(x, f"b{number}", expansion, channels, stride)
    x = net.add(Mean((1, 2)), convolution(x, "head", 1280), name="pool")
    x = weighted(FullyConnected(), x, "classifier", (1280, 1000), 1000, relu=False)
    net.output(net.add(Softmax(), x, name="softmax"), "meaningless_scores")
    return net
