"""This module has the layer tests of layers that rearrange or make elements.

Each formula says where an output element comes from.
"""

from typing import Any

import numpy as np

from armnb import layers
from armnb.layertests.cases.define import (
    ANY,
    FLOATS,
    INTEGERS,
    NUMBERS,
    QUANTIZED,
    Data,
    at,
    define,
    grid,
    moves,
    quarters,
)

X, IMAGE = quarters(2, 3, 4), quarters(2, 4, 6, 8)


def picks(name: str, layer: Any, x: Any, shape: tuple[int, ...], place: Any, types: Any = ANY) -> None:
    """Add a case whose output holds x[place(*index)] at each index, or 0 if that is outside x."""
    moves(name, layer, [x], lambda x: grid(shape, lambda *index: at(x, *place(*index))), types)


picks("Reshape", layers.Reshape((4, -1)), X, (4, 6), lambda i, j: (i // 2, (6 * i + j) // 4 % 3, (6 * i + j) % 4))
picks("Flatten", layers.Flatten(2), X, (6, 4), lambda i, j: (i // 3, i % 3, j))
picks("Squeeze", layers.Squeeze(1), quarters(3, 1, 2), (3, 2), lambda i, j: (i, 0, j))
picks("ExpandDims", layers.ExpandDims(-2), X, (2, 3, 1, 4), lambda i, j, _, k: (i, j, k))
picks("Transpose", layers.Transpose((0, 3, 1, 2)), IMAGE, (2, 8, 4, 6), lambda n, c, y, x: (n, y, x, c))
picks("Permute", layers.Permute((0, 3, 1, 2)), IMAGE, (2, 6, 8, 4), lambda n, x, c, y: (n, y, x, c))
picks("ChannelShuffle", layers.ChannelShuffle(2), IMAGE, IMAGE.shape, lambda n, y, x, c: (n, y, x, c % 2 * 4 + c // 2))
picks(
    "DepthToSpace",
    layers.DepthToSpace(2),
    IMAGE,
    (2, 8, 12, 2),
    lambda n, y, x, c: (n, y // 2, x // 2, y % 2 * 4 + x % 2 * 2 + c),
)
picks(
    "DepthToSpaceChannelsFirst",
    layers.DepthToSpace(2, True),
    IMAGE,
    (2, 8, 12, 2),
    lambda n, y, x, c: (n, y // 2, x // 2, c * 4 + y % 2 * 2 + x % 2),
)
picks(
    "SpaceToDepth",
    layers.SpaceToDepth(2),
    IMAGE,
    (2, 2, 3, 32),
    lambda n, y, x, c: (n, 2 * y + c // 16, 2 * x + c // 8 % 2, c % 8),
)
picks(
    "SpaceToBatchNd",
    layers.SpaceToBatchNd((2, 3), ((1, 1), (0, 3))),
    IMAGE,
    (12, 3, 3, 8),
    lambda n, y, x, c: (n % 2, 2 * y + n // 6 - 1, 3 * x + n // 2 % 3, c),
)
picks(
    "BatchToSpaceNd",
    layers.BatchToSpaceNd((2, 3), ((1, 0), (0, 2))),
    quarters(12, 2, 2, 3),
    (2, 3, 4, 3),
    lambda n, y, x, c: (((y + 1) % 2 * 3 + x % 3) * 2 + n, (y + 1) // 2, x // 3, c),
)
picks("Slice", layers.Slice((1, 0, 1), (1, -1, 2)), X, (1, 3, 2), lambda i, j, k: (i + 1, j, k + 1))
picks(
    "StridedSlice",
    layers.StridedSlice((None, -1, 1), (None, 0, 99), (1, -1, 2)),
    X,
    (2, 2, 2),
    lambda i, j, k: (i, 2 - j, 1 + 2 * k),
)
picks("ReverseV2", layers.ReverseV2((0, -1)), X, X.shape, lambda i, j, k: (1 - i, j, 3 - k))
picks("Tile", layers.Tile((2, 1, 3)), X, (4, 3, 12), lambda i, j, k: (i % 2, j, k % 4))
picks("BroadcastTo", layers.BroadcastTo((2, 3, 5)), quarters(3, 1), (2, 3, 5), lambda i, j, k: (j, 0))

WIDTHS, SOURCES = ((0, 0), (0, 0), (2, 3)), {
    "Constant": [-1, -1, 0, 1, 2, 3, -1, -1, -1],
    "Reflect": [2, 1, 0, 1, 2, 3, 2, 1, 0],
    "Symmetric": [1, 0, 0, 1, 2, 3, 3, 2, 1],
    "Edge": [0, 0, 0, 1, 2, 3, 3, 3, 3],
    "Wrap": [2, 3, 0, 1, 2, 3, 0, 1, 2],
}  # fmt: skip
mode: Any
for mode, source in SOURCES.items():
    picks(f"Pad{mode}", layers.Pad(WIDTHS, mode=mode), X, (2, 3, 9), lambda i, j, k, source=source: (i, j, source[k]))
moves(
    "PadValue",
    layers.Pad(((1, 0), (0, 1), (0, 0)), 3),
    [X],
    lambda x: grid((3, 4, 4), lambda i, j, k: x[i - 1, j, k] if i > 0 and j < 3 else 3),
    NUMBERS,
)


def _joined(a: Any, b: Any) -> Any:
    return grid((2, 5, 4), lambda i, j, k: a[i, j, k] if j < 3 else b[i, j - 3, k])


OTHER = quarters(2, 2, 4, seed=1)
moves("Concat", layers.Concat(1), [X, OTHER], _joined)
define("ConcatDifferentScales", layers.Concat(-2), [X, Data(OTHER, 1 / 4, 30)], _joined, QUANTIZED)
moves("Stack", layers.Stack(1), [X, -X], lambda *parts: grid((2, 2, 3, 4), lambda i, n, j, k: parts[n][i, j, k]))
moves(
    "Splitter",
    layers.Splitter((1, -1), 2),
    [X],
    lambda x: (grid((2, 3, 1), lambda *index: x[index]), grid((2, 3, 3), lambda i, j, k: x[i, j, k + 1])),
)

define("Fill", lambda dtype: layers.Fill((2, 3), 1, dtype), [], lambda: [[1] * 3] * 2, [*FLOATS, *INTEGERS, "bool"])
define("Range", lambda dtype: layers.Range(7, -2, -3, dtype), [], lambda: [7, 4, 1], [*FLOATS, *INTEGERS])
moves("Shape", layers.Shape(), [X], lambda x: np.array([2, 3, 4]))
moves("Rank", layers.Rank(), [X], lambda x: 3)
