"""This module has CpuRef's functions for attention, rotary positions and the cache."""

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.errors import InputError
from armnb.graph import Array
from armnb.graph.limits import require_memory
from armnb.layers import Attention, CacheUpdate, RotaryEmbedding


@on_real_values(Attention)
def attention(layer: Attention, queries: Array, keys: Array, values: Array, *others: Array) -> Array:
    (batch, heads, count, depth), length = queries.shape, keys.shape[2]
    require_memory(3 * queries.itemsize * batch * heads * count * length, "its scores, on CpuRef")
    keys, values = (x.repeat(heads // x.shape[1], axis=1) for x in (keys, values))
    scores = queries @ keys.mT * layer.scale_for(depth)
    if layer.softcap:
        scores = np.tanh(scores / layer.softcap) * layer.softcap
    if layer.masked:
        scores = scores + others[0]
    starts = others[-1].astype(np.int64) if layer.has_starts else np.full(batch, length - count)
    distance = starts[:, None, None, None] + np.arange(count)[:, None] - np.arange(length)
    if layer.causal:
        scores = np.where(distance < 0, -np.inf, scores)
    if layer.window:
        scores = np.where(distance >= layer.window, -np.inf, scores)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    totals = weights.sum(axis=-1, keepdims=True)
    results = weights @ values / totals
    return np.where(totals > 0, results, 0) if layer.nan_to_zero else results


@on_real_values(RotaryEmbedding)
def rotary(layer: RotaryEmbedding, x: Array, cosines: Array, sines: Array) -> Array:
    width = layer.width or x.shape[3]
    first, second = (
        (np.s_[..., 0:width:2], np.s_[..., 1:width:2])
        if layer.interleaved
        else (np.s_[..., : width // 2], np.s_[..., width // 2 : width])
    )
    first_angles, second_angles = (first, second) if cosines.shape[3] == width else (np.s_[...], np.s_[...])
    turned = x.copy()
    turned[first] = x[first] * cosines[first_angles] - x[second] * sines[first_angles]
    turned[second] = x[second] * cosines[second_angles] + x[first] * sines[second_angles]
    return turned


@on_real_values(CacheUpdate)
def cache_update(layer: CacheUpdate, past: Array, new: Array, starts: Array) -> Array:
    (batch, heads, had, depth), added = past.shape, new.shape[2]
    cache = np.zeros((batch, heads, max(layer.length, had), depth), past.dtype)
    for number, start in enumerate(starts.tolist()):
        if not 0 <= start <= min(had, cache.shape[2] - added):
            raise InputError(
                f"{added} new positions cannot start at {start}, after a past of {had} in a cache of {cache.shape[2]}; "
                "the mask must be as long as the past and the new tokens together"
            )
        cache[number, :, : start + added] = np.concatenate([past[number, :, :start], new[number]], axis=1)
    return cache
