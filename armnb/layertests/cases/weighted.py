"""This module has the layer tests of convolutions and matrix products.

Each formula is the sum for one output element.
"""

from itertools import product
from typing import Any

import numpy as np

from armnb import layers
from armnb.layertests.cases.define import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    QUANTIZED,
    REAL,
    Bias,
    Data,
    Weights,
    at,
    define,
    grid,
    quarters,
)

IMAGE = quarters(2, 5, 6, 4, low=-2, high=2)


def _case(name: str, layer: Any, x: Any, weights: tuple[int, ...], shape: tuple[int, ...], total: Any) -> None:
    """Add the tests of a layer with weights and a bias.

    `total(x, weights, *index)` is an output element without its bias.
    """
    values, bias = quarters(*weights, low=-1.5, high=1.5, seed=1), Bias(quarters(shape[-1], seed=2))

    def formula(x: Any, w: Any, b: Any) -> Any:
        return grid(shape, lambda *index: total(x, w, *index) + b[index[-1]])

    define(name, layer, [x, Weights(values), bias], formula, REAL)
    define(f"{name}PerChannel", layer, [x, Weights(values, layer.output_axis), bias], formula, QUANTIZED)


def _taps(*sizes: int) -> Any:
    return np.ndindex(*sizes)


_case(
    "Convolution2d",
    layers.Convolution2d(padding="same"),
    IMAGE,
    (3, 3, 3, 4),
    (2, 5, 6, 3),
    lambda x, w, n, y, z, o: sum(at(x, n, y + i - 1, z + j - 1, c) * w[o, i, j, c] for i, j, c in _taps(3, 3, 4)),
)
_case(
    "Convolution2dStridedGroups",
    layers.Convolution2d((2, 1), ((1, 0), (0, 2)), (1, 2), groups=2),
    IMAGE,
    (6, 2, 3, 2),
    (2, 3, 4, 6),
    lambda x, w, n, y, z, o: sum(
        at(x, n, 2 * y + i - 1, z + 2 * j, o // 3 * 2 + c) * w[o, i, j, c] for i, j, c in _taps(2, 3, 2)
    ),
)
_case(
    "Convolution1d",
    layers.Convolution1d(2, ((2, 1),)),
    IMAGE[0],
    (3, 4, 4),
    (5, 3, 3),
    lambda x, w, n, z, o: sum(at(x, n, 2 * z + j - 2, c) * w[o, j, c] for j, c in _taps(4, 4)),
)
_case(
    "Convolution1dDepthwise",
    layers.Convolution1d(padding="same_lower", groups=4),
    IMAGE[0],
    (4, 2, 1),
    (5, 6, 4),
    lambda x, w, n, z, o: sum(at(x, n, z + j - 1, o) * w[o, j, 0] for j in range(2)),
)
_case(
    "Convolution3d",
    layers.Convolution3d((2, 1, 2), (1, 0, (0, 1)), (1, 2, 1)),
    quarters(2, 4, 4, 4, 2, low=-2, high=2),
    (3, 2, 2, 2, 3),
    (2, 2, 2, 2, 3),
    lambda x, w, n, d, y, z, o: sum(
        at(x, n, 2 * d + h - 1, y + 2 * i, 2 * z + j, c) * w[h, i, j, c, o] for h, i, j, c in _taps(3, 2, 2, 2)
    ),
)
_case(
    "DepthwiseConvolution2d",
    layers.DepthwiseConvolution2d(2, "same"),
    IMAGE,
    (1, 3, 3, 8),
    (2, 3, 3, 8),
    lambda x, w, n, y, z, o: sum(at(x, n, 2 * y + i - 1, 2 * z + j, o // 2) * w[0, i, j, o] for i, j in _taps(3, 3)),
)
_case(
    "TransposeConvolution2d",
    layers.TransposeConvolution2d((2, 3), ((1, 0), (0, 1)), groups=2, output_padding=(1, 0)),
    quarters(1, 3, 2, 4, low=-2, high=2),
    (4, 3, 2, 2),
    (1, 7, 4, 4),
    lambda x, w, n, y, z, o: sum(
        x[n, a, b, o // 2 * 2 + c] * at(w, o, y + 1 - 2 * a, z - 3 * b, c) for a, b, c in _taps(3, 2, 2)
    ),
)
_case(
    "FullyConnected", layers.FullyConnected(), IMAGE[0], (24, 7), (5, 7), lambda x, w, n, o: sum(x[n].ravel() * w[:, o])
)
_case(
    "FullyConnectedByRows",
    layers.FullyConnected(transpose_weights=True),
    quarters(5, 21, low=-2, high=2),
    (7, 21),
    (5, 7),
    lambda x, w, n, o: sum(x[n] * w[o]),
)
_case(
    "FullyConnectedTransposed",
    layers.FullyConnected(transpose_weights=True, keep_dims=True),
    IMAGE[0],
    (19, 4),
    (5, 6, 19),
    lambda x, w, n, z, o: sum(x[n, z] * w[o]),
)

for flip_x, flip_y in product([False, True], repeat=2):
    left, right = quarters(2, 1, 5, 7, low=-2, high=2), quarters(3, 7, 9, low=-2, high=2, seed=1)
    define(
        f"BatchMatMul{'TransposeX' * flip_x}{'TransposeY' * flip_y}",
        layers.BatchMatMul(flip_x, flip_y),
        [left.mT if flip_x else left, Data(right.mT if flip_y else right, 1 / 16, 40)],
        lambda x, y, fx=flip_x, fy=flip_y: grid(
            (2, 3, 5, 9),
            lambda a, b, i, j: sum((x[a, 0, :, i] if fx else x[a, 0, i]) * (y[b, j] if fy else y[b, :, j])),
        ),
        NUMBERS,
    )
define(
    "Einsum",
    layers.Einsum("bqhd,bkhd->bhqk"),
    [quarters(2, 3, 2, 5), quarters(2, 4, 2, 5, seed=1)],
    lambda x, y: grid((2, 2, 3, 4), lambda b, h, q, k: sum(x[b, q, h] * y[b, k, h])),
    [*FLOATS, *INTEGERS],
)
define(
    "EinsumTrace",
    layers.Einsum("...ii"),
    [quarters(2, 3, 3)],
    lambda x: [sum(m[i, i] for i in range(3)) for m in x],
    FLOATS,
)
