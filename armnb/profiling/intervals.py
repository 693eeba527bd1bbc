"""Ratios of times, with 95% intervals that hold on a real machine.

Times have long tails, so everything here is a median. They also drift, with the clock's rate and the neighbours, so
runs that follow each other are no independent samples.
"""

import math

import numpy as np

from armnb.graph import Array
from armnb.profiling.statistics import quantiles

PLACEMENT = 0.015
"""Two compilations of one network differ by up to this, through where their memory lies. No repetition shows that."""
DRIFT = 0.03
"""Between two profiles, even if each is steady in itself."""
BLOCKS = 5
STUDENT = {
    2: 12.71,
    3: 4.30,
    4: 3.18,
}  # by the number of blocks; from BLOCKS on, their own spread errs on the safe side
NORMAL = 1.96


def _logs(times: Array) -> Array:
    return np.log(np.maximum(times, 1))  # a file with whole microseconds has zeros


def paired(a: Array, b: Array) -> Array:
    """Return each row's ratio, and the low and high end of its interval, for times [row, round] that were taken in
    turns.

    Drift then hits both sides alike.
    """
    ratios, rounds = _logs(b) - _logs(a), a.shape[1]
    reach = min(0.5, (NORMAL * math.sqrt(rounds) + 1) / 2 / (rounds - 1))  # the sign test's ranks around the middle
    low, middle, high = quantiles(ratios, 0.5 - reach, 0.5, 0.5 + reach)
    return np.exp([middle, middle - np.hypot(middle - low, PLACEMENT), middle + np.hypot(high - middle, PLACEMENT)])


def unpaired(a: Array, b: Array) -> Array:
    """Return what `paired` does, for times [row, inference] that were taken one side after the other.

    What a side's time does between its own first and last runs, it may also have done between the two sides. So the
    interval is the spread of its stretches, which more runs do not shrink.
    """
    middle = quantiles(_logs(b), 0.5)[0] - quantiles(_logs(a), 0.5)[0]
    reach = np.sqrt(_wandering(a) ** 2 + _wandering(b) ** 2 + DRIFT**2)
    return np.exp([middle, middle - reach, middle + reach])


def _wandering(times: Array) -> Array:
    if (count := min(BLOCKS, times.shape[1])) == 1:
        return np.full(len(times), np.inf)
    medians = np.ma.masked_invalid([quantiles(block, 0.5)[0] for block in np.array_split(_logs(times), count, axis=1)])
    factor = STUDENT[count] / math.sqrt(count) if count in STUDENT else NORMAL
    return max(factor, NORMAL) * medians.std(axis=0, ddof=1).filled(np.inf)
