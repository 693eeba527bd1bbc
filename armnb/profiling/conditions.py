"""This module measures how busy the machine was during a profile."""

import os
import resource
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from armnb._native import lib
from armnb.backends.native.cpu import core_count

MOST_WAITING = 0.1  # the share of the wall time that a thread may wait for a core before the machine counts as busy
WAKING_S = 0.002  # a sleeping worker takes a moment to get a core, even on an idle machine

_helpers_s = 0.0


@dataclass(frozen=True)
class Conditions:
    """Conditions holds the operating system's figures for this process, over the length of a measurement."""

    wall_s: float
    cpu_s: float
    """The CPU time of all the process's threads, in seconds."""
    waiting_s: float
    """The longest total time that any thread was ready to run but had no core. On macOS it is the average."""
    preemptions: int
    load: float
    """The system's load average over the last minute."""
    cores: int

    @property
    def is_busy(self) -> bool:
        """Return whether other programs kept this process waiting for a core.

        Waiting does not count if the process itself filled every core, because then it waited only for its own threads.
        """
        has_waited = self.waiting_s > MOST_WAITING * self.wall_s + WAKING_S
        return has_waited and self.cpu_s < (1 - MOST_WAITING) * self.cores * self.wall_s

    def __str__(self) -> str:
        return (
            f"in each second, threads ran for {self.cpu_s / self.wall_s:.2f} s and one waited for a core for "
            f"{self.waiting_s / self.wall_s:.2f} s ({self.preemptions:,} preemptions, load {self.load:.1f})"
        )


class Watch:
    """A Watch measures the Conditions from the moment that it is created."""

    def __init__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), _cpu_s()
        self._waits, self._preemptions = _waits(), _preemptions()
        self._runnable = _runnable_s()

    def read(self, running_s: float) -> Conditions:
        """Return the conditions since the watch began.

        `running_s` is the time for which a model ran. Any part of it that used no CPU time counts as waiting.
        """
        queued = max((wait - self._waits.get(thread, 0) for thread, wait in _waits().items()), default=0) / 1e9
        cpu, wall = _cpu_s() - self._cpu, time.perf_counter() - self._wall
        queued = max(queued, _average_wait(_runnable_s() - self._runnable, cpu, wall))
        # Linux records a wait when it ends, so part of a recorded wait may have been before the start.
        waiting = max(min(queued, wall), min(running_s, wall) - cpu)
        return Conditions(wall, cpu, waiting, _preemptions() - self._preemptions, os.getloadavg()[0], core_count())


def count_helper_time(seconds: float) -> None:
    """Add CPU time that a child process spent running a model. Otherwise that time would count as waiting."""
    global _helpers_s
    _helpers_s += seconds


def _cpu_s() -> float:
    return time.process_time() + _helpers_s


def _runnable_s() -> float:
    return lib.armnb_runnable_time() / 1e9


def _average_wait(runnable_s: float, cpu_s: float, wall_s: float) -> float:
    """Return the average time that a thread was ready to run but had no core. Only macOS needs this estimate."""
    threads = max(1, runnable_s / wall_s)
    return (runnable_s - cpu_s) / threads


def _preemptions() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw


def _waits() -> dict[Path, int]:
    """Return the nanoseconds that each thread has spent in Linux's queue for a core."""
    waits = {}
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # the thread has just ended
            waits[thread] = int((thread / "schedstat").read_text().split()[1])
    return waits
