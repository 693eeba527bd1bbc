"""This module has the layer tests of attention, rotary positions and the cache."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armnb import layers
from armnb.graph import Array
from armnb.layertests.cases.define import FLOATS, define, grid, moves, plain, quarters

QUERIES = quarters(2, 4, 3, 5, low=-1, high=1)
KEYS = quarters(2, 2, 6, 5, low=-1, high=1, seed=1)
VALUES = quarters(2, 2, 6, 7, seed=2)
MASK = quarters(2, 1, 3, 6, low=-2, high=0, seed=3)
STARTS = [1, 3]


def _attention(name: str, layer: layers.Attention, others: list[Any], adjusted: Callable[..., float]) -> None:
    """Add the tests of one Attention layer.

    `adjusted(product, batch, query, key)` turns the dot product of a query and a key into their score.
    """

    def element(n: int, head: int, query: int, channel: int) -> float:
        products = [float(QUERIES[n, head, query] @ key) for key in KEYS[n, head // 2]]
        weights = [math.exp(adjusted(product, n, query, key)) for key, product in enumerate(products)]
        return float(VALUES[n, head // 2, :, channel] @ weights) / sum(weights)

    define(name, layer, [QUERIES, KEYS, VALUES, *others], lambda *operands: grid((2, 4, 3, 7), element), FLOATS)


_attention("Attention", layers.Attention(), [], lambda product, n, query, key: product / math.sqrt(5))
_attention(
    "AttentionMasked",
    layers.Attention(0.5, softcap=0.75, masked=True),
    [MASK],
    lambda product, n, query, key: 0.75 * math.tanh(0.5 * product / 0.75) + MASK[n, 0, query, key],
)
_attention(
    "AttentionCausal",
    layers.Attention(1, causal=True),
    [],
    lambda product, n, query, key: product if key <= 3 + query else -math.inf,
)
_attention(
    "AttentionInWindow",
    layers.Attention(1, causal=True, window=2, has_starts=True),
    [plain(STARTS)],
    lambda product, n, query, key: product if 0 <= STARTS[n] + query - key < 2 else -math.inf,
)


def _turned(pairs: list[tuple[int, int]]) -> Callable[..., Array]:
    """Return the formula that rotates each pair of channels as a complex number."""

    def formula(x: Array, cosines: Array, sines: Array) -> Array:
        y = x.copy()
        for number, (first, second) in enumerate(pairs):
            turned = (x[..., first] + 1j * x[..., second]) * (cosines[..., number] + 1j * sines[..., number])
            y[..., first], y[..., second] = turned.real, turned.imag
        return y

    return formula


ANGLES = [quarters(1, 1, 3, 2, low=-1, high=1, seed=seed) for seed in (4, 5)]
define("RotaryEmbedding", layers.RotaryEmbedding(width=4), [QUERIES, *ANGLES], _turned([(0, 2), (1, 3)]), FLOATS)
define("RotaryInterleaved", layers.RotaryEmbedding(True, 4), [QUERIES, *ANGLES], _turned([(0, 1), (2, 3)]), FLOATS)


def _updated(past: Array, new: Array, starts: Array) -> Array:
    cache = np.zeros((2, 2, 7, 5))
    for n, start in enumerate(starts):
        cache[n, :, :start] = past[n, :, :start]
        cache[n, :, start : start + 3] = new[n]
    return cache


moves("CacheUpdate", layers.CacheUpdate(7), [KEYS, QUERIES[:, :2], plain(STARTS)], _updated, FLOATS)
