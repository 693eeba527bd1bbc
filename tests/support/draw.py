"""The random choices of which a test network is made."""

import math

import numpy as np

import armnb
from armnb import layers

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 33, 40, 67]


class Draw:
    def __init__(self, seed, dtype):
        self.rng, self.dtype = np.random.default_rng(seed), np.dtype(dtype)
        self.quantized = self.dtype.kind != "f"
        self.net, self.inputs = armnb.Network(), []

    def integer(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pair(self, low, high):
        return self.integer(low, high), self.integer(low, high)

    def choice(self, options):
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def shape(self, least_rank=0):
        sizes = [self.integer(1, 5) for _ in range(self.integer(least_rank, 5))]
        return (*sizes[:-1], self.choice(CHANNELS)) if sizes else ()

    def broadcasting(self, shape):
        spread = tuple(size if self.chance() else 1 for size in shape)
        return shape if self.chance(0.4) else spread[self.integer(0, len(shape) // 2) :]

    def values(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return self.rng.uniform(-4, 4, shape).astype(dtype)
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def quantization(self, scale=0.03, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return None
        # Powers of two make many results fall exactly between two steps.
        scale = 2.0 ** round(math.log2(scale)) if self.chance(0.3) else scale * self.rng.uniform(0.5, 2)
        limits = np.iinfo(dtype)
        return scale, self.choice([limits.min, limits.max, *[limits.min + self.integer(80, 176)] * 8])

    def input(self, shape, dtype=None):
        return self.given(self.values(shape, dtype), self.quantization(dtype=dtype))

    def given(self, values, quantization=None):
        self.inputs.append(np.asarray(values))
        return self.net.input(f"x{len(self.inputs)}", np.shape(values), values.dtype, quantization)

    def image(self, least, channels):
        size = self.choice([3, 9, 20])
        return self.input((self.integer(1, 2), *(n + self.integer(0, size) for n in least), channels))

    def padding(self):
        return self.choice(["same", "same", "valid", (self.pair(0, 3), self.pair(0, 3))])

    def weighted(self, layer, x, shape):
        channels = shape[layer.output_axis]
        depth = math.prod(shape) // channels
        if not self.quantized:
            weights, bias, output = self.net.constant(self.values(shape) / depth**0.5), self.values(channels), None
        else:
            dtype = self.choice([self.dtype] * 3 + ["int8", "uint8"])
            per_channel = armnb.Quantization(
                self.rng.uniform(0.005, 0.02, channels),
                self.values(channels, dtype) if self.chance(0.3) else 128 * (dtype == "uint8"),
                layer.output_axis,
            )
            quantization = per_channel if self.chance() else self.quantization(0.01, dtype)
            weights = self.net.constant(self.values(shape, dtype), quantization=quantization)
            spread = self.choice([2**13] * 4 + [2**29])
            bias = self.rng.integers(-spread, spread, channels, np.int32)
            output = self.quantization(max(0.05 * depth**0.5, spread * 3e-6))
        operands = [x, weights, self.net.constant(bias)] if self.chance(0.8) else [x, weights]
        return self.net.add(layer, *operands, quantization=output)

    def finish(self, layer, *operands, scale=0.03):
        self.clamped(self.net.add(layer, *operands, quantization=self.quantization(scale)))

    def clamped(self, y):
        clamp = self.choice([None, None, layers.Activation("ReLu"), layers.Activation("BoundedReLu", 1.5, -0.7)])
        if not y.quantization and y.rank and self.chance(0.3):
            alpha = [self.net.constant(self.values(y.shape[-1]) / 4)] if self.chance() else []
            y = self.net.add(layers.Prelu() if alpha else layers.Activation("LeakyReLu", 0.5), y, *alpha)
        self.net.output(self.net.add(clamp, y) if clamp else y)

    def with_residual(self, y):
        if self.chance(0.3):
            operands = [y, self.input(y.shape)][:: self.choice([1, -1])]
            y = self.net.add(layers.ElementwiseBinary("Add"), *operands, quantization=self.quantization(0.2))
        self.clamped(y)

    def moved(self, layer, *operands):
        outputs = self.net.add(layer, *operands, quantization=self.quantization() if self.chance(0.3) else None)
        for output in outputs if isinstance(outputs, tuple) else [outputs]:
            self.net.output(output)
