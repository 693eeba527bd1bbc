"""This module has the layer tests of layers that pick elements by their values."""

import math
from typing import Any

import numpy as np

from armnb.layers import NonMaxSuppression, NonZero, Unique
from armnb.layertests.cases.define import ANY, NUMBERS, Data, define, moves

moves(
    "NonZero",
    NonZero(),
    [[[0, 0.75, 0], [-1, 0, 0.25]]],
    lambda x: [index for index in np.ndindex(*x.shape) if x[index]],
    ANY,
)


def _unique(is_sorted: bool) -> Any:
    def formula(x: Any) -> Any:
        rows = [tuple(row) for row in x.tolist()]
        distinct = sorted(set(rows)) if is_sorted else list(dict.fromkeys(rows))
        firsts, counts = [rows.index(row) for row in distinct], [rows.count(row) for row in distinct]
        return distinct, firsts, [distinct.index(row) for row in rows], counts

    return formula


ROWS = [[2, 1], [-1, 3], [2, 1], [2, 0.5], [-1, 3], [2, 1]]
moves("UniqueSorted", Unique(), [ROWS], _unique(True), NUMBERS)
moves("UniqueInOrder", Unique(sorted=False), [ROWS], _unique(False), NUMBERS)

# Box 1 is box 0 moved right by a quarter, so they overlap by 3/5. Boxes 2 and 3 are elsewhere.
CORNERS = [[[0, 0, 1, 1], [1, 1.25, 0, 0.25], [4, 4, 5, 5], [8, 8, 9, 9]]]
CENTRES = [[[0.5, 0.5, 1, 1], [0.5, 0.75, 1, 1], [4.5, 4.5, 1, 1], [8.5, 8.5, 1, 1]]]
SCORES = Data([[[0.75, 0.875, 0.25, 0.125], [0.5, 0.25, 0.625, 0.375]]])
KEPT = [[0, 0, 1], [0, 0, 2], [0, 1, 2], [0, 1, 0]], [0.875, 0.25, 0.625, 0.5]

define("NonMaxSuppressionCorners", NonMaxSuppression(2, 0.5), [CORNERS, SCORES], lambda *_: KEPT)
define("NonMaxSuppressionCentres", NonMaxSuppression(2, 0.5, center_boxes=True), [CENTRES, SCORES], lambda *_: KEPT)
define(
    "NonMaxSuppressionSoft",
    NonMaxSuppression(9, 1.0, score_threshold=0.5, soft_sigma=0.5),
    [CORNERS, SCORES],
    lambda *_: ([[0, 0, 1], [0, 0, 0], [0, 1, 2]], [0.875, 0.75 * math.exp(-(0.6**2)), 0.625]),
    ["float32"],
)
