"""This module has the layer tests of layers that read an image between its pixels."""

import math
from itertools import product
from typing import Any

from armnb.layers import DeformableConvolution2d, RoiAlign
from armnb.layertests.cases.define import FLOATS, Weights, at, define, grid, plain, quarters


def _weighted_pixels(x: Any, image: int, row: float, column: float, channel: int) -> list[float]:
    """Return the four terms of a bilinear sample."""
    cells = product((math.floor(row), math.floor(row) + 1), (math.floor(column), math.floor(column) + 1))
    return [at(x, image, i, j, channel) * (1 - abs(row - i)) * (1 - abs(column - j)) for i, j in cells]


def _regions(is_max: bool) -> Any:
    """Return the formula for 2 by 2 samples in each of 2 by 3 cells, at a scale of a half.

    All samples lie inside the image.
    """

    def formula(x: Any, regions: Any, images: Any) -> Any:
        def element(n: int, i: int, j: int, channel: int) -> float:
            left, top, right, bottom = regions[n] / 2 - 0.5
            rows = [top + (bottom - top) / 2 * (i + part) for part in (0.25, 0.75)]
            columns = [left + (right - left) / 3 * (j + part) for part in (0.25, 0.75)]
            terms = [t for place in product(rows, columns) for t in _weighted_pixels(x, images[n], *place, channel)]
            return max(terms) if is_max else sum(terms) / 4

        return grid((len(regions), 2, 3, x.shape[3]), element)

    return formula


OPERANDS = [quarters(2, 5, 6, 2), plain([[1.25, 2, 10, 8.25], [3.5, 1.5, 6.5, 5]], "float32"), plain([1, 0])]
define("RoiAlignAverage", RoiAlign((2, 3), 0.5, 2), OPERANDS, _regions(False))
define("RoiAlignMax", RoiAlign((2, 3), 0.5, 2, "Max"), OPERANDS, _regions(True))


def _deformed(x: Any, weights: Any, offsets: Any, mask: Any) -> Any:
    def element(n: int, i: int, j: int, output: int) -> float:
        total = 0.0
        for row, column, channel in product(range(2), repeat=3):
            tap = 4 * channel + 2 * row + column  # each channel is an offset group
            place = 2 * i + row - 1 + offsets[n, i, j, 2 * tap], j + column - 1 + offsets[n, i, j, 2 * tap + 1]
            read = sum(_weighted_pixels(x, n, *place, channel))
            total += read * mask[n, i, j, tap] * weights[output, row, column, channel]
        return total

    return grid((1, 3, 4, 3), element)


define(
    "DeformableConvolution2d",
    DeformableConvolution2d((2, 1), 1, offset_groups=2),
    [
        quarters(1, 4, 3, 2),
        Weights(quarters(3, 2, 2, 2, low=-1, high=1)),
        quarters(1, 3, 4, 16, low=-1.5, high=1.5),
        quarters(1, 3, 4, 8, low=0, high=1),
    ],
    _deformed,
    FLOATS,
)
