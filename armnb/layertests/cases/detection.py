"""This module has the layer tests of DetectionPostProcess, on four boxes whose expected results are written out
here.
"""

import math

from armnb.layers import DetectionPostProcess
from armnb.layertests.cases.define import Data, define

# Box 1 is box 0 moved right by a quarter, so they overlap by 3/5. Box 2 is elsewhere and e times as high as its
# anchor. Box 3 scores below the threshold.
ANCHORS = Data([[0.5, 0.5, 1, 1], [0.5, 0.5, 1, 1], [4, 4, 2, 1], [8, 8, 1, 1]], is_constant=True)
ENCODINGS = [[[0, 0, 0, 0], [0, 2.5, 0, 0], [5, 0, 5, 0], [0, 0, 0, 0]]]
SCORES = Data([[[1, 0.75, 0.125], [1, 0.875, 0.5], [1, 0.25, 0.625], [1, 0.125, 0.125]]])  # background first
BOXES, NONE = [[0, 0, 1, 1], [0, 0.25, 1, 1.25], [5 - math.e, 3.5, 5 + math.e, 4.5]], [0, 0, 0, 0]

define(
    "DetectionPostProcessFastNms",
    DetectionPostProcess(2, max_detections=3, score_threshold=0.3),
    [ENCODINGS, SCORES, ANCHORS],
    lambda *_: ([[BOXES[1], BOXES[2], NONE]], [[0, 1, 0]], [[0.875, 0.625, 0]], [2]),
)
define(
    "DetectionPostProcessTwoClassesEach",
    DetectionPostProcess(2, max_detections=2, max_classes_per_detection=2, score_threshold=0.3, iou_threshold=0.7),
    [ENCODINGS, SCORES, ANCHORS],
    lambda *_: ([[BOXES[1], BOXES[1], BOXES[0], BOXES[0]]], [[0, 1, 0, 1]], [[0.875, 0.5, 0.75, 0.125]], [2]),
)
define(
    "DetectionPostProcessRegularNms",
    DetectionPostProcess(2, max_detections=4, score_threshold=0.3, use_regular_nms=True),
    [ENCODINGS, SCORES, ANCHORS],
    lambda *_: ([[BOXES[1], BOXES[2], BOXES[1], NONE]], [[0, 1, 1, 0]], [[0.875, 0.625, 0.5, 0]], [3]),
)
