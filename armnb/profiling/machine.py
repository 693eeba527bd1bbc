"""The machine on which a profile was taken, with its measured limits."""

import platform
from dataclasses import dataclass
from functools import cache

import numpy as np

import armnb
from armnb.backends.native import peak
from armnb.backends.native.cpu import available_isas, cpu
from armnb.graph import Array

READ_SIZES = [2**power for power in range(14, 27, 2)]
TRIES = 4
SHORT_BURST = 20_000  # rounds: too short to be preempted in every try

_best: dict[str, float] = {}


@dataclass(frozen=True)
class Machine:
    """A machine, and the most that one of its cores was seen to do."""

    host: str
    cpu: str
    isa: str
    cores: int
    caches: dict[str, int]
    system: str
    armnb: str
    """The version that took the profile."""
    float_gops: float
    """Billions of float32 operations a second, a multiply-add counting as two."""
    quantized_gops: float
    """The same in 8 bits."""
    reading: tuple[tuple[int, float], ...]
    """Pairs of a size in bytes, and the GB/s at which one core reads that much over and over."""

    def gb_per_s(self, footprint: Array | float) -> Array:
        """The fastest that data of this size can arrive: what fits a nearer cache comes sooner."""
        sizes, rates = np.array(self.reading).T
        return rates[np.maximum(np.searchsorted(sizes, footprint, "right") - 1, 0)]

    def __str__(self) -> str:
        return f"{self.host} ({self.cpu}, {self.isa}, {self.cores} cores)"


def this_machine() -> Machine:
    """A core's speed varies with its clock and its neighbours, so a limit is the best seen in this process so far."""
    isa, own = available_isas()[-1], cpu()
    for name, rates in ("float", peak.float_rates(isa, TRIES, SHORT_BURST)), ("8", peak.quantized_rates(isa, TRIES)):
        _best[name] = max(_best.get(name, 0), max(rates) / 1e9)
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    described = platform.node(), own.name, own.isa, own.cores, own.caches, system, armnb.__version__
    return Machine(*described, _best["float"], _best["8"], _reading(isa))


@cache
def _reading(isa: str) -> tuple[tuple[int, float], ...]:
    rates = [max(peak.reading_rates(isa, size, TRIES)) / 1e9 for size in READ_SIZES]
    return tuple((size, max(rates[position:])) for position, size in enumerate(READ_SIZES))
