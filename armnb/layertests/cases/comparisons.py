"""This module has the layer tests of comparisons, logic and Select.

Simple, Broadcast1Element and Broadcast1dVector have Arm NN's shapes and names.
"""

import math
import operator
from typing import Any

import numpy as np

from armnb.layers import Comparison, ElementwiseUnary, LogicalBinary, Select
from armnb.layertests.cases.define import (
    ANY,
    FLOATS,
    INTEGERS,
    NUMBERS,
    QUANTIZED,
    Data,
    define,
    each,
    moves,
    plain,
    quarters,
)

OPERATIONS: dict[Any, Any] = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
OPERANDS = {  # Simple has four runs of four elements: equal, greater, less, equal
    "Simple": (np.repeat([2, 9, 1, 6], 4).reshape(2, 2, 2, 2), np.repeat([2, 4, 7, 6], 4).reshape(2, 2, 2, 2)),
    "Broadcast1Element": (np.arange(1, 9).reshape(1, 2, 2, 2), np.full((1, 1, 1, 1), 3)),
    "Broadcast1dVector": (np.arange(1, 13).reshape(1, 2, 2, 3), np.reshape([4, 5, 6], (1, 1, 1, 3))),
}
SPECIAL = np.array([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0])

name: Any
for name, function in OPERATIONS.items():
    layer, formula = Comparison(name), each(function)
    for shapes, pair in OPERANDS.items():
        define(f"{name}{shapes}", layer, [Data(values, scale=1, zero_point=0) for values in pair], formula, NUMBERS)
    # Comparing the stored integers gives other answers here.
    left, right = (
        Data(quarters(1, 3, 7, 5, low=-2, high=2), 1 / 32),
        Data(quarters(1, 1, 7, 1, low=-2, high=2), 1 / 4, 20),
    )
    define(f"{name}DifferentScales", layer, [left, right], formula, QUANTIZED)
    define(f"{name}SpecialValues", layer, [SPECIAL[:, None], SPECIAL], formula, FLOATS)
    for dtype, large in zip(INTEGERS, (2**24, 2**53), strict=True):  # floats cannot tell these apart
        define(f"{name}Large", layer, [plain(large + np.arange(3), dtype), plain(large + 1, dtype)], formula, [dtype])
for name in "Equal", "NotEqual":
    define(
        f"{name}Simple",
        Comparison(name),
        [quarters(2, 2, 2, 2), quarters(2, 1, seed=1)],
        each(OPERATIONS[name]),
        ["bool"],
    )

TRUTHS = [plain([[False], [True]], "bool"), plain([False, True, True], "bool")]
define("LogicalAnd", LogicalBinary("LogicalAnd"), TRUTHS, each(lambda a, b: a and b), ["bool"])
define("LogicalOr", LogicalBinary("LogicalOr"), TRUTHS, each(lambda a, b: a or b), ["bool"])
define("LogicalNot", ElementwiseUnary("LogicalNot"), TRUTHS[1:], each(lambda a: not a), ["bool"])

CONDITION, CHOOSE = plain(quarters(3, 1, 11) > 0, "bool"), each(lambda condition, a, b: a if condition else b)
moves("Select", Select(), [CONDITION, quarters(3, 2, 11, seed=1), quarters(2, 1, seed=2)], CHOOSE, ANY)
define(
    "SelectDifferentScales", Select(), [CONDITION, quarters(11), Data(quarters(3, 1, 1), 1 / 4, 19)], CHOOSE, QUANTIZED
)
