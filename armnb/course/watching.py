"""This module finds out what a student's NEON intrinsics really do, by running a copy of the kernel that records them.

Reading the source is not enough. An intrinsic may stand in a comment, in a branch that never runs, or in a statement
whose result is thrown away.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armnb.cells import CellKernel
from armnb.graph import Array, Network
from armnb.runtime import compile

# The name of every intrinsic ends in the type of its lanes, as in vld1q_f32.
LANE_TYPE = r"_[fsu](?:8|16|32|64)"
LOADS = re.compile(rf"\bvld[1-4]\w*{LANE_TYPE}(?:_x[2-4])?\b")
PRODUCTS = re.compile(rf"\bv(?:fm[as]|ml[as]|mul|qr?dmul|(?:us|su)?dot|mmla)\w*{LANE_TYPE}\b")
ARITHMETIC = re.compile(rf"\bv(?!ld\d|st\d|dup|mov|get|set|combine|create|reinterpret)[a-z]\w+{LANE_TYPE}\b")

HEADER = Path(__file__).with_name("watch.h")
CAPACITY = 1 << 20
RECORD = np.dtype([("spoils", np.uint32), ("calls", np.uint32), ("results", np.uint32, CAPACITY)])


@dataclass(frozen=True)
class Usage:
    """A Usage describes what some of a kernel's intrinsics did in one run."""

    results: Array
    """The first four bytes of each call's result, in the order of the calls."""
    reach: float
    """The share of the output's elements that depend on those results."""


def watch(kernel: CellKernel, intrinsics: re.Pattern[str], net: Network, inputs: Mapping[str, Array]) -> Usage:
    """Run a network of one layer on a copy of the kernel, and record the intrinsics whose names match a pattern.

    The copy runs twice. In the second run, each of those intrinsics returns a wrong result. An element of the output
    that stays the same was therefore computed without them.
    """
    names = sorted(set(intrinsics.findall(kernel.source)))
    if not names:
        return Usage(np.empty(0, np.uint32), reach=0)
    record = np.zeros((), RECORD)
    flags = [*kernel.flags, "-w", "-include", str(HEADER)]
    flags += [f"-DARMNB_RECORD={record.ctypes.data}", f"-DARMNB_CAPACITY={CAPACITY}"]
    flags += [f"-Darmnb_{name}(...)=ARMNB_WATCH({name}(__VA_ARGS__))" for name in names]
    copy = CellKernel(kernel.name, kernel.target, intrinsics.sub(r"armnb_\g<0>", kernel.source), flags)
    model = compile(net, copy, threads=1)

    (right,) = model.run(inputs).values()
    results = record["results"][: record["calls"]].copy()
    record["spoils"] = True
    (spoiled,) = model.run(inputs).values()
    return Usage(results, reach=float(np.mean(spoiled != right)))


def why_unused(kernel: CellKernel, intrinsics: re.Pattern[str], usage: Usage) -> str:
    """Return a sentence on why the intrinsics in a kernel's source do not count, or "" if the source has none."""
    found = intrinsics.search(kernel.source)
    if found is None:
        return ""
    if len(usage.results) == 0:
        return f"Your {found[0]} never runs. Is it in a comment, or in a loop or a branch that is never entered?"
    if usage.reach == 0:
        return f"Your {found[0]} runs, but the output does not depend on it. Is its result dropped or overwritten?"
    return f"Your {found[0]} does only a small part of the work. Leave only the tail to the plain loop."
