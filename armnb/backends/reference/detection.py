"""This module has CpuRef's functions for DetectionPostProcess."""

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.graph import Array
from armnb.layers import DetectionPostProcess


def best_first(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")


def suppress(layer: DetectionPostProcess, boxes: Array, scores: Array, most: int) -> list[int]:
    """Return the indices of up to `most` boxes, best first, dropping any box that overlaps a better one too much."""
    candidates = np.flatnonzero(scores >= layer.score_threshold)
    candidates = candidates[best_first(scores[candidates])]
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    kept: list[int] = []
    while len(candidates) and len(kept) < most:
        best, candidates = candidates[0], candidates[1:]
        kept.append(best)
        others = boxes[candidates]
        sides = (np.minimum(others[:, 2:], boxes[best, 2:]) - np.maximum(others[:, :2], boxes[best, :2])).clip(0)
        shared = sides[:, 0] * sides[:, 1]
        candidates = candidates[~(shared / (areas[candidates] + areas[best] - shared) > layer.iou_threshold)]
    return kept


@on_real_values(DetectionPostProcess)
def detect(layer: DetectionPostProcess, encodings: Array, scores: Array, anchors: Array) -> tuple[Array, ...]:
    offsets = encodings[0, :, :4] / np.array(layer.scales, np.float32)
    centres, halves = anchors[:, :2] + offsets[:, :2] * anchors[:, 2:], np.exp(offsets[:, 2:]) * anchors[:, 2:] / 2
    boxes, scores = np.hstack([centres - halves, centres + halves]), scores[0, :, -layer.num_classes :]

    if layer.use_regular_nms:
        labels = range(layer.num_classes)
        found = [(box, c) for c in labels for box in suppress(layer, boxes, scores[:, c], layer.detections_per_class)]
        found = sorted(found, key=lambda pair: -scores[pair])[: layer.max_detections]
        count, places = len(found), list(range(len(found)))
    else:
        kept, each = suppress(layer, boxes, scores.max(axis=1), layer.max_detections), layer.max_classes_per_detection
        found = [(box, label) for box in kept for label in best_first(scores[box])[:each]]
        count, places = len(kept), [i * each + j for i in range(len(kept)) for j in range(min(each, layer.num_classes))]

    table = np.zeros((1, layer.max_detections * layer.max_classes_per_detection, 6), np.float32)
    for place, (box, label) in zip(places, found, strict=True):
        table[0, place] = *boxes[box], label, scores[box, label]
    return table[..., :4], table[..., 4], table[..., 5], np.array([count])
