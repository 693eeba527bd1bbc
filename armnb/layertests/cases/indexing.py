"""This module has the layer tests of gathers and scatters.

The formulas rely on Python's indexing, which also counts a negative index from the end.
"""

import operator
from typing import Any

from armnb.layers import Gather, GatherElements, GatherNd, ScatterElements, ScatterNd
from armnb.layertests.cases.define import NUMBERS, QUANTIZED, define, grid, moves, plain, quarters

X = quarters(3, 4, 5)
ROWS, COORDINATES = plain([[3, 0], [-1, -4]]), plain([[[2, 1], [0, -1]], [[-3, 3], [1, -2]]])


def _rows(x: Any, rows: Any) -> Any:
    return grid((3, 2, 2, 5), lambda i, a, b, k: x[i, rows[a, b], k])


def _slices(x: Any, places: Any) -> Any:
    return grid((2, 2, 5), lambda a, b, k: x[places[a, b, 0], places[a, b, 1], k])


moves("Gather", Gather(1), [X, ROWS], _rows)
moves("GatherScalar", Gather(-1), [X, plain(-2, "int64")], lambda x, _: grid((3, 4), lambda i, j: x[i, j, 3]))
moves(
    "GatherBatch",
    Gather(2, 1),
    [X, plain([[0, 4], [2, 2], [-1, 1]])],
    lambda x, n: grid((3, 4, 2), lambda i, j, a: x[i, j, n[i, a]]),
)
define("GatherRequantized", Gather(1), [X, ROWS], _rows, QUANTIZED)

moves("GatherNdSlices", GatherNd(), [X, COORDINATES], _slices)
moves(
    "GatherNdElements", GatherNd(), [X, plain([[2, 3, 4], [0, -1, 1]], "int64")], lambda x, _: [x[2, 3, 4], x[0, 3, 1]]
)
moves(
    "GatherNdBatch", GatherNd(1), [X, plain([[1], [3], [-4]])], lambda x, n: grid((3, 5), lambda i, k: x[i, n[i, 0], k])
)
define("GatherNdRequantized", GatherNd(), [X, COORDINATES], _slices, QUANTIZED)

ELEMENTS = plain([[[3, 0, 1], [-1, 0, 1]], [[2, 2, -2], [0, 1, 3]]])
moves(
    "GatherElements", GatherElements(1), [X, ELEMENTS], lambda x, n: grid(n.shape, lambda i, j, k: x[i, n[i, j, k], k])
)

FUNCTIONS: dict[Any, Any] = {
    "Update": lambda old, new: new,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Max": max,
    "Min": min,
}


def _scatter(function: Any, place: Any) -> Any:
    def formula(x: Any, indices: Any, updates: Any) -> Any:
        result = x.copy()
        for i, row in enumerate(updates):
            for k, update in enumerate(row):
                result[place(indices, i, k)] = function(result[place(indices, i, k)], update)
        return result

    return formula


for name, function in FUNCTIONS.items():  # both sets of indices write to one position twice
    operands = [quarters(4, 3), plain([[2], [0], [-2]]), quarters(3, 3, seed=2)]
    define(f"ScatterNd{name}", ScatterNd(name), operands, _scatter(function, lambda n, i, k: (n[i, 0], k)), NUMBERS)
    operands = [quarters(4, 3), plain([[2, 0], [1, -2]]), quarters(2, 2, seed=2)]
    define(
        f"ScatterElements{name}",
        ScatterElements(name, 1),
        operands,
        _scatter(function, lambda n, i, k: (i, n[i, k])),
        NUMBERS,
    )
