"""This module computes CpuRef's random numbers, from a hash of the seed, the key and each element's position.

It does not use numpy's generators, because they may change between versions, and a saved network should keep giving the
same numbers.
"""

import math

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.graph import Array
from armnb.layers import Random

GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)
PRECISION_BITS = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}


def split_mix(state: Array, count: int) -> Array:
    """Return the first `count` outputs of the generator SplitMix64, from a state that is one uint64."""
    z = state + GOLDEN_STEP * np.arange(1, count + 1, dtype=np.uint64)
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def _fractions(words: Array, bits: int) -> Array:
    """Return numbers in [0, 1). They have only `bits` bits, so that storing them cannot round any up to 1."""
    return (words >> (64 - bits)) / 2.0**bits


@on_real_values(Random)
def random(layer: Random, key: Array) -> Array:
    state, count = np.array([layer.seed % 2**64], np.uint64), math.prod(layer.shape)
    for part in key.ravel().astype(np.uint64):
        state = split_mix(state, 1) ^ part
    if layer.distribution == "Uniform":
        return _fractions(split_mix(state, count), PRECISION_BITS[layer.dtype]).reshape(layer.shape)
    radius, turn = _fractions(split_mix(state, 2 * count), 53).reshape(count, 2).T  # Box and Muller's method
    return (np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * turn)).reshape(layer.shape)
