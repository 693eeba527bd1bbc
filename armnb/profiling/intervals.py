"""This module computes ratios of times, with 95% confidence intervals that are reliable on a real machine.

A few runs are always much slower than the rest, so everything here uses medians. Times also drift with the CPU's clock
rate and with other programs, so consecutive runs are not independent samples.
"""

import math

import numpy as np

from armnb.graph import Array
from armnb.profiling.statistics import quantiles

PLACEMENT = 0.015
"""The relative difference that memory placement alone causes between two compilations of one network.

Repeating the runs does not reveal it, so it is added to every paired interval.
"""
DRIFT = 0.03
"""The relative drift to allow for between two profiles, even if each is steady in itself."""
BLOCKS = 5
STUDENT = {
    2: 12.71,
    3: 4.30,
    4: 3.18,
}  # Student's t, by the number of blocks; from BLOCKS on, the blocks' own spread is a safe estimate
NORMAL = 1.96


def _logs(times: Array) -> Array:
    return np.log(np.maximum(times, 1))  # times that were rounded to whole microseconds can be 0


def paired(a: Array, b: Array) -> Array:
    """Return each row's ratio b / a, and the low and high ends of its interval.

    The times are [row, round], and were taken in turns.

    Drift then affects both sides equally.
    """
    ratios, rounds = _logs(b) - _logs(a), a.shape[1]
    reach = min(0.5, (NORMAL * math.sqrt(rounds) + 1) / 2 / (rounds - 1))  # the sign test's ranks around the middle
    low, middle, high = quantiles(ratios, 0.5 - reach, 0.5, 0.5 + reach)
    return np.exp([middle, middle - np.hypot(middle - low, PLACEMENT), middle + np.hypot(high - middle, PLACEMENT)])


def unpaired(a: Array, b: Array) -> Array:
    """Return the same as `paired`, for times [row, inference] where one side was measured after the other.

    If a side's time drifts between its own first and last runs, it may have drifted as much between the two sides. So
    the interval comes from the spread between blocks of consecutive runs, and more runs do not narrow it.
    """
    middle = quantiles(_logs(b), 0.5)[0] - quantiles(_logs(a), 0.5)[0]
    reach = np.sqrt(_drift_within(a) ** 2 + _drift_within(b) ** 2 + DRIFT**2)
    return np.exp([middle, middle - reach, middle + reach])


def _drift_within(times: Array) -> Array:
    if (count := min(BLOCKS, times.shape[1])) == 1:
        return np.full(len(times), np.inf)
    medians = np.ma.masked_invalid([quantiles(block, 0.5)[0] for block in np.array_split(_logs(times), count, axis=1)])
    factor = STUDENT[count] / math.sqrt(count) if count in STUDENT else NORMAL
    return max(factor, NORMAL) * medians.std(axis=0, ddof=1).filled(np.inf)
