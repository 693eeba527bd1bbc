"""This module has the layer that turns a detector's raw outputs into a short list of boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks


@dataclass(frozen=True)
class DetectionPostProcess(Layer):
    """This layer decodes the boxes of an SSD object detector, and keeps the best box among those that overlap.

    Operands: encodings [1, anchors, 4 or more], scores [1, anchors, classes] and anchors [anchors, 4]. Encodings and
    anchors are (y, x, height, width). If the scores have an extra class, the first class is the background. The outputs
    are float32: boxes (top, left, bottom, right), classes, scores, and the number of detections. Unused entries are 0.

    A box is dropped if its overlap (intersection over union) with a better box is above `iou_threshold`. With
    `use_regular_nms`, boxes are compared within each class. Otherwise all boxes are compared with each other, and each
    kept box reports its `max_classes_per_detection` best classes.
    """

    num_classes: int
    max_detections: int = 10
    max_classes_per_detection: int = 1
    detections_per_class: int = 100
    score_threshold: float = 0.0
    iou_threshold: float = 0.5
    use_regular_nms: bool = False
    scales: tuple[float, ...] = (10.0, 10.0, 5.0, 5.0)

    def __post_init__(self) -> None:
        for name in "num_classes", "max_detections", "max_classes_per_detection", "detections_per_class":
            self._set(**{name: checks.integer(name, getattr(self, name), 1)})
        self._set(scales=tuple(checks.number("a scale", scale) for scale in checks.items(self.scales)))
        checks.number("score_threshold", self.score_threshold)
        if len(self.scales) != 4 or 0 in self.scales:
            raise GraphError(
                f"scales must be four nonzero divisors, for (y, x, height, width), not {list(self.scales)}"
            )
        if not 0 < checks.number("iou_threshold", self.iou_threshold) <= 1:
            raise GraphError(f"iou_threshold must be above 0 and at most 1, not {self.iou_threshold}")

    def infer(self, encodings: TensorInfo, scores: TensorInfo, anchors: TensorInfo) -> tuple[TensorInfo, ...]:
        for operand in encodings, scores, anchors:
            checks.require_real(operand)
        checks.require_shape("the anchors", anchors, (None, 4))
        checks.require_shape("the encodings", encodings, (1, anchors.shape[0], None))
        checks.require_shape("the scores", scores, (1, anchors.shape[0], None))
        if shapes.is_known(encodings.shape[2]) and encodings.shape[2] < 4:
            raise GraphError(f"the encodings need at least 4 values for each box, but are {encodings}")
        if shapes.is_known(scores.shape[2]) and scores.shape[2] - self.num_classes not in (0, 1):
            raise GraphError(f"the scores {scores} are not for {self.num_classes} classes, with or without background")
        places = self.max_detections * self.max_classes_per_detection
        return tuple(
            TensorInfo(shape, np.dtype("float32")) for shape in [(1, places, 4), (1, places), (1, places), (1,)]
        )

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return inputs[1].size
