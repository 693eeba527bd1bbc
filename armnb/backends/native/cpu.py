"""This module describes the CPU, and chooses the instruction set that the kernels use."""

import math
import os
import platform
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count, takewhile
from pathlib import Path

from armnb._native import ffi, lib
from armnb.backends.native import macos
from armnb.errors import Error
from armnb.quotas import control_groups


@dataclass(frozen=True)
class Cpu:
    """A Cpu describes this machine's processor."""

    name: str
    isa: str
    """The instruction set in use: the last of `available`, unless the variable ARMNB_ISA names another."""
    available: tuple[str, ...]
    cores: int
    """The cores that this process may keep busy: those that it may run on, or fewer under a container's quota.

    On a Mac, efficiency cores do not count: every layer would wait for the slowest thread.
    """
    caches: dict[str, int]
    """The size in bytes of each data cache ("L1", "L2", ...) that the system reports, for the fastest allowed core."""


def cpu() -> Cpu:
    """Describe this CPU: `.isa` in use, the `.available` ones, `.cores` and `.caches`."""
    return Cpu(_name(), choose_isa(), available_isas(), core_count(), _caches())


@cache
def available_isas() -> tuple[str, ...]:
    """Return the instruction sets that this CPU can run, the slowest first."""
    return tuple(dict.fromkeys(ffi.string(name).decode() for name in takewhile(bool, map(lib.armnb_isa_at, count()))))


def choose_isa(isa: str | None = None) -> str:
    """Return the instruction set to use: the given one, or that of ARMNB_ISA, or else the fastest."""
    chosen = isa or os.environ.get("ARMNB_ISA") or available_isas()[-1]
    if str(chosen).lower() not in available_isas():
        source = "isa" if isa else "ARMNB_ISA"
        raise Error(f"{source} is {chosen!r}, but on this CPU armnb has only {', '.join(available_isas())}")
    return chosen.lower()


def allowed_cores() -> set[int]:
    """Return the numbers of the cores on which this process may run."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def core_count() -> int:
    """Return how many cores this process can keep busy.

    Worker threads use up a container's CPU quota even while they wait, so a quota is rounded down to whole cores.
    """
    fast_cores = macos.performance_cores() if _is_macos() else None
    return max(1, int(min(fast_cores or len(allowed_cores()), _quota())))


def _is_macos() -> bool:
    return sys.platform == "darwin"


@cache
def _quota(root: Path = Path("/")) -> float:
    """Return the smallest CPU quota, in cores, of this process's control groups and their parents."""
    quotas = [math.inf]
    for version, folder in control_groups("cpu", root):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        with suppress(OSError, ValueError):  # not mounted here, or "max"
            allowed, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            if allowed > 0:
                quotas.append(allowed / period)
    return min(quotas)


def _name() -> str:
    if _is_macos():
        return macos.cpu_name() or platform.machine()
    info = Path("/proc/cpuinfo")
    found = re.search(r"^(?:model name|Model)\s*: (.+)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def _caches(root: Path = Path("/")) -> dict[str, int]:
    if _is_macos():
        return macos.caches()
    return {
        level: int((folder / "size").read_text().strip("K\n")) * 1024 for level, folder in _data_caches(root).items()
    }


def cache_of_one_core(level: str, root: Path = Path("/")) -> int | None:
    """Return the bytes of a cache, divided by the number of cores that share it.

    For example, the four cores of a Cortex-A53 share one L2.
    """
    size = _caches(root).get(level)
    if size is None or _is_macos():
        return size
    sharers = _data_caches(root)[level] / "shared_cpu_map"
    siblings = sharers.parents[2] / "topology/thread_siblings"
    threads, threads_of_a_core = (_count_bits(mask) for mask in (sharers, siblings))
    return size // max(1, threads // threads_of_a_core)


def _count_bits(mask: Path) -> int:
    return max(1, int(mask.read_text().replace(",", ""), 16).bit_count()) if mask.exists() else 1


def _data_caches(root: Path) -> dict[str, Path]:
    """Return the folder in which Linux describes each data cache of the fastest core."""
    cores = (root / f"sys/devices/system/cpu/cpu{core}" for core in sorted(allowed_cores()))
    folders = (size.parent for size in sorted(max(cores, key=_capacity).glob("cache/index*/size")))
    return {
        f"L{(each / 'level').read_text().strip()}": each
        for each in folders
        if (each / "type").read_text().strip() != "Instruction"
    }


def _capacity(core: Path) -> int:
    """Return Linux's rating of a core's speed, or 0 if it has none. Only CPUs with big and little cores need one."""
    file = core / "cpu_capacity"
    return int(file.read_text()) if file.exists() else 0
