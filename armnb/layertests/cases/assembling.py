"""This module has the layer tests of layers that put a tensor together from blocks."""

from itertools import product
from typing import Any

from armnb.layers import Col2Im, ConcatSequence, UpdateSlice
from armnb.layertests.cases.define import NUMBERS, at, define, grid, moves, plain, quarters


def _updated(top: int, left: int) -> Any:
    def formula(x: Any, update: Any, starts: Any) -> Any:
        def element(i: int, j: int) -> Any:
            return update[i - top, j - left] if 0 <= i - top < 2 and 0 <= j - left < 3 else x[i, j]

        return grid(x.shape, element)

    return formula


BLOCKS = [quarters(4, 5), quarters(2, 3, seed=3)]
moves("UpdateSlice", UpdateSlice(), [*BLOCKS, plain([1, 2])], _updated(1, 2))
moves("UpdateSliceMovedInside", UpdateSlice(), [*BLOCKS, plain([9, -1])], _updated(2, 0))


def _folded(x: Any) -> Any:
    """Compute the expected result of Col2Im.

    The padded image has 5 by 4 pixels, and the window of 2 by 2 has 2 by 3 positions on it.
    """
    blocks = x.reshape(1, 2, 3, 2, 2, 2)

    def element(n: int, i: int, j: int, channel: int) -> Any:
        return sum(at(blocks, n, r, c, channel, i + 1 - 2 * r, j - c) for r, c in product(range(2), range(3)))

    return grid((1, 3, 4, 2), element)


define("Col2Im", Col2Im((3, 4), 2, (2, 1), (1, 0)), [quarters(1, 6, 8)], _folded, NUMBERS)

moves(
    "ConcatSequence",
    ConcatSequence(1),
    [quarters(8), plain([[2, 1], [2, 0], [2, 3]], "int64")],
    lambda x, sizes: [[x[0], *x[2:5]], [x[1], *x[5:8]]],
)
