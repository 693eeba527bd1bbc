"""This module lowers DetectionPostProcess to NonMaxSuppression, and NonMaxSuppression to its simplest form."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from armnb import layers
from armnb.graph import Tensor
from armnb.writers.base import Writer
from armnb.writers.composer import FLOAT, unnamed
from armnb.writers.rules import Results, Step, fixed_size, lowers

MOST_UNROLLED = 1000


def _decoded(out: Writer, layer: layers.DetectionPostProcess, encodings: Tensor, anchors: Tensor) -> Tensor:
    """Return the boxes as [anchors, 4]."""
    offsets = out.binary("Div", out.reshape(out.sliced(encodings, 2, 0, 4), -1, 4), out.constant(layer.scales, FLOAT))
    sides = out.sliced(anchors, 1, 2, 4)
    centres = out.binary("Add", out.sliced(anchors, 1, 0, 2), out.binary("Mul", out.sliced(offsets, 1, 0, 2), sides))
    halves = out.binary("Mul", out.unary("Exp", out.sliced(offsets, 1, 2, 4)), out.scaled(sides, 0.5))
    return out.joined([out.binary("Sub", centres, halves), out.binary("Add", centres, halves)], 1)


def _survivors(
    out: Writer, layer: layers.DetectionPostProcess, boxes: Tensor, scores: Tensor, most: int
) -> tuple[Tensor, Tensor]:
    """Return rows of (box, class), followed by `max_detections` rows of zeros, and the number of real rows."""
    threshold = np.float32(layer.score_threshold)  # a score equal to it is kept here, but dropped by NonMaxSuppression
    below = min(np.nextafter(threshold, np.float32(-np.inf)), threshold - np.finfo(np.float32).tiny)
    suppression = layers.NonMaxSuppression(most, layer.iou_threshold, float(below))
    rows, _ = out.add(suppression, out.expanded(boxes, 0), out.expanded(out.swapped(scores, 0, 1), 0))
    pairs = out.add(layers.Gather(1), rows, out.integers([2, 1]))
    return out.padded(pairs, [(0, layer.max_detections), (0, 0)]), out.size(rows, 0)


@lowers(layers.DetectionPostProcess)
def detect(out: Writer, step: Step) -> Results:
    layer, (encodings, scores, anchors) = step.layer, (out.cast(out.real(x), FLOAT) for x in step.inputs)
    most, each = layer.max_detections, layer.max_classes_per_detection
    boxes = _decoded(out, layer, encodings, anchors)
    scores = out.reshape(out.sliced(scores, 2, -layer.num_classes, None), -1, layer.num_classes)
    if layer.use_regular_nms:
        pairs, count = _survivors(out, layer, boxes, scores, layer.detections_per_class)
        is_real = out.compare("Less", out.counted(out.size(pairs, 0)), count)
        ranked = out.select(is_real, out.add(layers.GatherNd(), scores, pairs), -math.inf)
        best, order = out.add(layers.TopK(most), ranked)
        pairs = out.add(layers.Gather(), pairs, order)
        kept, labels, best = out.sliced(pairs, 1, 0, 1), out.sliced(pairs, 1, 1, 2), out.reshape(best, most, 1)
        given, spare_classes, spare_places = 1, 0, most * (each - 1)
    else:
        highest = out.add(layers.Reduce("Max", 1, keep_dims=True), scores)
        pairs, count = _survivors(out, layer, boxes, highest, most)
        kept, given = out.sliced(out.sliced(pairs, 0, 0, most), 1, 0, 1), min(each, layer.num_classes)
        best, labels = out.add(layers.TopK(given), out.add(layers.Gather(), scores, out.reshape(kept, most)))
        spare_classes, spare_places = each - given, 0
    corners = out.joined([out.add(layers.Gather(), boxes, out.reshape(kept, most, 1))] * given, 1)
    table = out.joined([corners, *(out.reshape(out.cast(x, FLOAT), most, given, 1) for x in (labels, best))], 2)
    table = out.select(out.compare("Less", out.integers(np.arange(most).reshape(-1, 1, 1)), count), table, 0)
    table = out.reshape(out.padded(table, [(0, spare_places), (0, spare_classes), (0, 0)]), 1, most * each, 6)
    columns = (out.reshape(out.sliced(table, 2, column, column + 1), 1, most * each) for column in (4, 5))
    return out.sliced(table, 2, 0, 4), *columns, out.cast(out.binary("Minimum", count, most), FLOAT)


@lowers(layers.NonMaxSuppression, waits_for=["most", "iou_threshold", "score_threshold"])
def suppress_one_by_one(out: Writer, step: Step) -> Results:
    """Lower a NonMaxSuppression.

    Each image and each class gets its own operator, which takes the boxes as corners.
    """
    layer, (boxes, scores) = step.layer, step.inputs
    images, classes = fixed_size(scores, 0), fixed_size(scores, 1)
    if not 0 < images * classes <= MOST_UNROLLED or (images * classes == 1 and not layer.center_boxes):
        return None
    if layer.center_boxes:
        centres, halves = out.sliced(boxes, 2, 0, 2), out.scaled(out.sliced(boxes, 2, 2, 4), 0.5)
        boxes = out.joined([out.binary("Sub", centres, halves), out.binary("Add", centres, halves)], 2)
    each_image, rows, kept = [out.sliced(boxes, 0, image, image + 1) for image in range(images)], [], []
    for image, label in product(range(images), range(classes)):
        own = out.add(layers.StridedSlice((image, label), (image + 1, label + 1), (1, 1), (0, 1)), scores)
        outputs = tuple(map(unnamed, step.outputs))
        one = replace(step, layer=replace(layer, center_boxes=False), inputs=(each_image[image], own), outputs=outputs)
        found, found_scores = out.described(outputs, out.write(one))
        assert found
        assert found_scores
        rows.append(out.binary("Add", found, out.integers([image, label, 0])))
        kept.append(found_scores)
    return out.joined(rows, 0), out.joined(kept, 0)
