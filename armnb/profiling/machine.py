"""This module describes the machine on which a profile is taken, and measures its limits."""

import os
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from armnb import __version__
from armnb.backends.native import peak
from armnb.backends.native.cpu import allowed_cores, available_isas, cpu
from armnb.graph import Array

READ_SIZES = [2**power for power in range(14, 27, 2)]
WARM_UP_S = 0.03  # a core needs this long to raise its clock and to wake its wide vector units
LEAST_ROUNDS = 6
MOST_ROUNDS = 20
SETTLED_ROUNDS = 3  # the measurement ends when this many rounds in a row have raised no limit
NOTICEABLE_RISE = 1.03


@dataclass(frozen=True)
class Machine:
    """A Machine describes a computer, and the highest rates that were measured on one of its cores."""

    host: str
    cpu: str
    isa: str
    cores: int
    caches: dict[str, int]
    system: str
    armnb: str
    """The version of armnb that took the profile."""
    float_gops: float
    """Billions of float32 operations per second. A multiply-add counts as two."""
    quantized_gops: float
    """Billions of 8-bit operations per second."""
    reading: tuple[tuple[int, float], ...]
    """Pairs of a size in bytes, and the rate in GB/s at which one core repeatedly reads a buffer of that size."""
    four_bit_gops: float = 0.0
    """Billions of operations per second with 4-bit weights, or 0 in a profile from an older armnb."""

    def gops(self, dtype: str) -> float:
        """Return the limit, in billions of operations per second, for workloads that compute in this type.

        It is never below the float32 limit, because narrow integers could always be converted to floats.
        """
        narrow = {"int8": self.quantized_gops, "uint8": self.quantized_gops, "int4": self.four_bit_gops}
        return max(self.float_gops, narrow.get(dtype, 0))

    def gb_per_s(self, footprint: Array | float) -> Array:
        """Return the highest rate at which data of this size can be read. Data that fits a nearer cache is faster."""
        sizes, rates = np.array(self.reading).T
        return rates[np.maximum(np.searchsorted(sizes, footprint, "right") - 1, 0)]

    def __str__(self) -> str:
        return f"{self.host} ({self.cpu}, {self.isa}, {self.cores} cores)"


_limits: dict[frozenset[int], Array] = {}
"""The measured limits of each set of cores: Gop/s for float, 8-bit and 4-bit, then GB/s for each of READ_SIZES."""


def this_machine(cores: Sequence[int] = (), measure_again: bool = False) -> Machine:
    """Describe this machine, with the limits of `cores`, or else of the cores that the process may use.

    The limits are measured once for the process. Measuring again can only raise them.
    """
    with _running_on(cores):
        own, key = cpu(), frozenset(allowed_cores())
        if measure_again or key not in _limits:
            _limits[key] = np.maximum(_limits.get(key, 0), _measure(available_isas()[-1]))
    float_gops, quantized_gops, four_bit_gops, *rates = _limits[key].tolist()
    reading = tuple((size, max(rates[position:])) for position, size in enumerate(READ_SIZES))
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    described = platform.node(), own.name, own.isa, cpu().cores, own.caches, system, __version__
    return Machine(*described, float_gops, quantized_gops, reading, four_bit_gops)


@contextmanager
def _running_on(cores: Sequence[int]) -> Iterator[None]:
    if not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _measure(isa: str) -> Array:
    """Return the best rate of each kind of benchmark loop, over many short bursts.

    The kinds take turns, so that a slow period does not spoil all bursts of one kind.
    """
    floats = peak.float_loop(isa)
    kinds = [
        [floats],
        peak.quantized_loops(isa),
        [peak.four_bit_loop(isa)],
        *(peak.reading_loops(isa, size) for size in READ_SIZES),
    ]
    warm_at = time.perf_counter() + WARM_UP_S
    while time.perf_counter() < warm_at:
        floats.rate()

    best, settled = np.zeros(len(kinds)), 0
    for done in range(1, MOST_ROUNDS + 1):
        rates = np.array([max(loop.best_rate() for loop in loops) for loops in kinds]) / 1e9
        settled = 0 if (rates > NOTICEABLE_RISE * best).any() else settled + 1
        best = np.maximum(best, rates)
        if done >= LEAST_ROUNDS and settled >= SETTLED_ROUNDS:
            break
    return best
