"""This module has layers that pick elements by value, so that their output shapes are known only at run time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks

INT64 = np.dtype("int64")


@dataclass(frozen=True)
class NonZero(Layer):
    """This layer gives the coordinates of the elements that are not zero, as int64 [count, rank], like
    `numpy.argwhere`.
    """

    def infer(self, x: TensorInfo) -> TensorInfo:
        if not x.rank:
            raise GraphError(f"{x} has no axes to give coordinates on; Reshape it to [1] first")
        return TensorInfo((None, x.rank), INT64)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return inputs[0].size


@dataclass(frozen=True)
class Unique(Layer):
    """This layer gives the distinct slices along `axis`: ascending if `sorted`, and else in the order in which they
    first occur.

    There are three more outputs, all int64 vectors: the index at which each distinct slice first occurs, the index in
    the first output of each input slice, and the number of times that each distinct slice occurs.
    """

    axis: int = 0
    sorted: bool = True

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        axis, for_each = shapes.resolve_axis(self.axis, x.rank), TensorInfo((None,), INT64)
        distinct = x.reshaped(shapes.with_dim(x.shape, axis, None))
        return distinct, for_each, TensorInfo((x.shape[axis],), INT64), for_each

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return inputs[0].size


@dataclass(frozen=True)
class NonMaxSuppression(Layer):
    """This layer keeps the best box among those that overlap, separately for each image and each class.

    Operands: boxes [images, count, 4] and scores [images, classes, count]. A box is given by two opposite corners, or
    with `center_boxes` by its centre and its side lengths. The outputs are int64 rows of (image, class, box), best
    first within each class, and the scores of those boxes.

    At most `most` boxes of a class are kept, each with a score above `score_threshold`. A box is dropped if its
    overlap (intersection over union) with a better one is above `iou_threshold`, or with `drops_equal` also equal to
    it. With a `soft_sigma`, a smaller overlap multiplies the box's score by exp(-overlap² / (2 * soft_sigma)).
    """

    most: int = 100
    iou_threshold: float = 0.5
    score_threshold: float | None = None
    center_boxes: bool = False
    drops_equal: bool = False
    soft_sigma: float = 0.0

    def __post_init__(self) -> None:
        self._set(most=checks.integer("most", self.most))
        if self.score_threshold is not None:
            checks.number("score_threshold", self.score_threshold)
        if not 0 <= checks.number("iou_threshold", self.iou_threshold) <= 1:
            raise GraphError(f"iou_threshold must be from 0 to 1, not {self.iou_threshold}")
        if checks.number("soft_sigma", self.soft_sigma) < 0:
            raise GraphError(f"soft_sigma must be at least 0, not {self.soft_sigma}")

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        return False

    def infer(self, boxes: TensorInfo, scores: TensorInfo) -> tuple[TensorInfo, TensorInfo]:
        checks.require_real(boxes)
        checks.require_real(scores)
        checks.require_shape("the boxes", boxes, (None, None, 4))
        checks.require_shape("the scores", scores, (boxes.shape[0], None, boxes.shape[1]))
        return TensorInfo((None, 3), INT64), TensorInfo((None,), np.dtype("float32"))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return inputs[1].size
