"""What this CPU is, and which instruction set the kernels use."""

import os
import platform
import re
from dataclasses import dataclass
from functools import cache
from itertools import count, takewhile
from pathlib import Path

from armnb._native import ffi, lib
from armnb.errors import Error


@dataclass(frozen=True)
class Cpu:
    """This machine's processor."""

    name: str
    isa: str
    """The instruction set in use: the last of `available`, unless the variable ARMNB_ISA names another."""
    available: tuple[str, ...]
    cores: int
    """The cores that this process may run on."""
    caches: dict[str, int]
    """Bytes in the first core's data caches ("L1", "L2", ...), where the system tells."""


def cpu() -> Cpu:
    """Describe this CPU: `.isa` in use, the `.available` ones, `.cores` and `.caches`."""
    return Cpu(_name(), choose_isa(), available_isas(), core_count(), _caches())


@cache
def available_isas() -> tuple[str, ...]:
    return tuple(ffi.string(name).decode() for name in takewhile(bool, map(lib.armnb_isa_at, count())))


def choose_isa(isa: str | None = None) -> str:
    chosen = isa or os.environ.get("ARMNB_ISA") or available_isas()[-1]
    if str(chosen).lower() not in available_isas():
        source = "isa" if isa else "ARMNB_ISA"
        raise Error(f"{source} is {chosen!r}, but on this CPU armnb has only {', '.join(available_isas())}")
    return chosen.lower()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^(?:model name|Model)\s*: (.+)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def _caches() -> dict[str, int]:
    sizes = {}
    for size in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")):
        if size.with_name("type").read_text().strip() != "Instruction":
            sizes[f"L{size.with_name('level').read_text().strip()}"] = int(size.read_text().strip("K\n")) * 1024
    return sizes
