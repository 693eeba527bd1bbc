"""This module has CpuRef's functions for layers that pick elements by their values."""

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.graph import Array
from armnb.layers import NonMaxSuppression, NonZero, Unique


@on_real_values(NonZero)
def non_zero(layer: NonZero, x: Array) -> Array:
    return np.argwhere(x)


@on_real_values(Unique)
def unique(layer: Unique, x: Array) -> tuple[Array, ...]:
    axis = layer.axis if x.ndim > 1 else None  # without an axis numpy is faster, and counts all NaNs as one value
    _, first, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(first)) if layer.sorted else np.argsort(first)
    return x.take(first[order], layer.axis), first[order], np.argsort(order)[inverse.ravel()], counts[order]


@on_real_values(NonMaxSuppression)
def non_max_suppression(layer: NonMaxSuppression, boxes: Array, scores: Array) -> tuple[Array, Array]:
    first, second = boxes[..., :2], boxes[..., 2:]
    if layer.center_boxes:
        lows, highs = first - second / 2, first + second / 2
    else:
        lows, highs = np.minimum(first, second), np.maximum(first, second)
    rows, kept_scores = [], []
    for image, label in np.ndindex(scores.shape[:2]):
        for box, score in _best_boxes(layer, lows[image], highs[image], scores[image, label]):
            rows.append((image, label, box))
            kept_scores.append(score)
    return np.array(rows, np.int64).reshape(-1, 3), np.array(kept_scores, np.float32)


def _best_boxes(layer: NonMaxSuppression, lows: Array, highs: Array, scores: Array) -> list[tuple[int, float]]:
    """Return the index and score of each box that is kept for one class, best first."""

    def counts(scores: Array) -> Array:
        return np.full(len(scores), True) if layer.score_threshold is None else scores > layer.score_threshold

    candidates = np.flatnonzero(counts(scores))
    scores, kept = scores[candidates], list[tuple[int, float]]()
    while len(candidates) and len(kept) < layer.most:
        best = scores.argmax()
        kept.append((candidates[best], scores[best]))
        overlaps = overlap(lows[candidates], highs[candidates], best)
        if layer.soft_sigma:
            scores = scores * np.exp(overlaps * overlaps / (-2 * layer.soft_sigma))
        is_dropped = overlaps >= layer.iou_threshold if layer.drops_equal else overlaps > layer.iou_threshold
        stays = counts(scores) & ~is_dropped
        stays[best] = False
        candidates, scores = candidates[stays], scores[stays]
    return kept


def overlap(lows: Array, highs: Array, one: int | np.integer) -> Array:
    """Return the intersection over union of box `one` with every box. A box with no area overlaps nothing."""
    areas = (highs - lows).prod(axis=1)
    shared = (np.minimum(highs, highs[one]) - np.maximum(lows, lows[one])).clip(0).prod(axis=1)
    return np.where(shared > 0, shared / (areas + areas[one] - shared), 0)
