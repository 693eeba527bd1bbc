"""How busy the machine was during a measurement."""

import os
import resource
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from armnb._native import lib
from armnb.backends.native.cpu import core_count

MOST_WAITING = 0.1  # of the wall time
WAKING_S = 0.002  # a sleeping worker takes a moment to get a core, even on an idle machine

_helpers_s = 0.0


@dataclass(frozen=True)
class Conditions:
    """What the system says about this process, from the start of a measurement to its end."""

    wall_s: float
    cpu_s: float
    """Of all its threads."""
    waiting_s: float
    """The longest that one of its threads was ready to run, but had no core. macOS tells only the average."""
    preemptions: int
    load: float
    """The system's load average over the last minute."""
    cores: int

    @property
    def is_busy(self) -> bool:
        """Whether other programs kept it waiting. A process that fills every core only waits for itself."""
        has_waited = self.waiting_s > MOST_WAITING * self.wall_s + WAKING_S
        return has_waited and self.cpu_s < (1 - MOST_WAITING) * self.cores * self.wall_s

    def __str__(self) -> str:
        return (
            f"in each second, threads ran for {self.cpu_s / self.wall_s:.2f} s and one waited for a core for "
            f"{self.waiting_s / self.wall_s:.2f} s ({self.preemptions:,} preemptions, load {self.load:.1f})"
        )


class Watch:
    """Starts when it is made."""

    def __init__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), _cpu_s()
        self._waits, self._preemptions = _waits(), _preemptions()
        self._runnable = _runnable_s()

    def read(self, running_s: float) -> Conditions:
        """Return the conditions since the watch began.

        `running_s` is the time for which a model ran. Any of that without CPU time was spent waiting.
        """
        queued = max((wait - self._waits.get(thread, 0) for thread, wait in _waits().items()), default=0) / 1e9
        cpu, wall = _cpu_s() - self._cpu, time.perf_counter() - self._wall
        queued = max(queued, _average_wait(_runnable_s() - self._runnable, cpu, wall))
        # Linux books a wait when it ends, so part of one may lie before the start.
        waiting = max(min(queued, wall), min(running_s, wall) - cpu)
        return Conditions(wall, cpu, waiting, _preemptions() - self._preemptions, os.getloadavg()[0], core_count())


def count_helper_time(seconds: float) -> None:
    """Count CPU time that a child process has spent on a model's runs. It would otherwise pass for waiting."""
    global _helpers_s
    _helpers_s += seconds


def _cpu_s() -> float:
    return time.process_time() + _helpers_s


def _runnable_s() -> float:
    return lib.armnb_runnable_time() / 1e9


def _average_wait(runnable_s: float, cpu_s: float, wall_s: float) -> float:
    """Return, on macOS, the time that threads were ready to run and did not, for each thread that was ready."""
    threads = max(1, runnable_s / wall_s)
    return (runnable_s - cpu_s) / threads


def _preemptions() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw


def _waits() -> dict[Path, int]:
    """Return the nanoseconds that each thread has spent in Linux's queue for a core."""
    waits = {}
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has ended meanwhile
            waits[thread] = int((thread / "schedstat").read_text().split()[1])
    return waits
