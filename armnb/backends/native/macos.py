"""This module asks macOS about the CPU. macOS has no /proc or /sys, and answers through `sysctl` instead."""

import subprocess
from functools import cache

CACHES = {"L1": "l1dcachesize", "L2": "l2cachesize", "L3": "l3cachesize"}


def _ask_sysctl() -> str:
    # A name that this Mac lacks only makes sysctl complain, so its exit status does not count.
    command = ["/usr/sbin/sysctl", "hw", "machdep.cpu.brand_string"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout


@cache
def _answers() -> dict[str, str]:
    lines = (line.partition(":") for line in _ask_sysctl().splitlines())
    return {key: value.strip() for key, _, value in lines}


def cpu_name() -> str | None:
    """Return the name of the CPU, such as "Apple M1 Pro"."""
    return _answers().get("machdep.cpu.brand_string")


def caches() -> dict[str, int]:
    """Return the bytes in the caches of the fastest cores.

    On Apple silicon, `hw.l2cachesize` describes an efficiency core, so `hw.perflevel0` is read instead.
    """
    answers = _answers()
    prefix = "hw.perflevel0" if "hw.perflevel0.l1dcachesize" in answers else "hw"
    sizes = {level: int(answers.get(f"{prefix}.{key}", 0)) for level, key in CACHES.items()}
    return {level: size for level, size in sizes.items() if size}


def performance_cores() -> int | None:
    """Return the number of cores that are not efficiency cores, or None before macOS 12, which does not tell.

    Level 0 has the fastest cores. A later level counts if its name says that its cores are fast too.
    """
    answers = _answers()
    levels = [key.removesuffix(".name") for key, name in answers.items() if name == "Performance"]
    counts = [int(answers.get(f"{level}.logicalcpu", 0)) for level in {"hw.perflevel0", *levels}]
    return sum(counts) or None
