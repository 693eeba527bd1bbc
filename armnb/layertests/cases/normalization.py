"""This module has the layer tests of normalizations."""

import math
from statistics import fmean, pvariance
from typing import Any

from armnb import layers
from armnb.layertests.cases.define import at, define, grid, plain, quarters

X = quarters(2, 3, 4, 11)
MEAN, BETA, GAMMA, VARIANCE = (
    plain(quarters(11, low=low, high=2, seed=seed), "float32", is_constant=True)
    for seed, low in enumerate([-2, -2, -2, 0.25])
)
EPSILON = 0.125  # large enough that a kernel which ignores it fails


def _standard(value: float, values: Any) -> float:
    values = values.ravel().tolist()
    return (value - fmean(values)) / math.sqrt(pvariance(values) + EPSILON)


def _case(name: str, layer: Any, parameters: list[Any], element: Any) -> None:
    define(name, layer, [X, *parameters], lambda *operands: grid(X.shape, lambda *index: element(*operands, *index)))


_case(
    "BatchNormalization",
    layers.BatchNormalization(EPSILON),
    [MEAN, VARIANCE, BETA, GAMMA],
    lambda x, mean, variance, beta, gamma, n, y, w, c: (
        (x[n, y, w, c] - mean[c]) / math.sqrt(variance[c] + EPSILON) * gamma[c] + beta[c]
    ),
)
_case(
    "LayerNormalization",
    layers.LayerNormalization(epsilon=EPSILON),
    [GAMMA, BETA],
    lambda x, gamma, beta, n, y, w, c: _standard(x[n, y, w, c], x[n, y, w]) * gamma[c] + beta[c],
)
_case(
    "LayerNormalizationTwoAxes",
    layers.LayerNormalization(2, EPSILON),
    [],
    lambda x, n, y, w, c: _standard(x[n, y, w, c], x[n, y]),
)
_case(
    "RmsNormalization",
    layers.LayerNormalization(epsilon=EPSILON, center=False),
    [GAMMA],
    lambda x, gamma, n, y, w, c: x[n, y, w, c] / math.sqrt(fmean(x[n, y, w] ** 2) + EPSILON) * gamma[c],
)
_case(
    "InstanceNormalization",
    layers.InstanceNormalization(EPSILON),
    [GAMMA, BETA],
    lambda x, gamma, beta, n, y, w, c: _standard(x[n, y, w, c], x[n, :, :, c]) * gamma[c] + beta[c],
)
_case("L2Normalization", layers.L2Normalization(), [], lambda x, n, y, w, c: x[n, y, w, c] / math.hypot(*x[n, y, w]))
_case(
    "NormalizationAcross",
    layers.Normalization(4, 0.5, 0.75, 2),
    [],
    lambda x, n, y, w, c: x[n, y, w, c] / (2 + sum(at(x, n, y, w, c + i) ** 2 for i in (-1, 0, 1, 2)) / 2) ** 0.75,
)
_case(
    "NormalizationWithin",
    layers.Normalization(3, channel="Within"),
    [],
    lambda x, n, y, w, c: (
        x[n, y, w, c] / math.sqrt(1 + sum(at(x, n, y + i, w + j, c) ** 2 for i in (-1, 0, 1) for j in (-1, 0, 1)))
    ),
)
