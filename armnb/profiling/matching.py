"""This module finds which workloads of two profiles do the same work."""

from collections import defaultdict

import numpy as np

from armnb.graph import Array
from armnb.profiling import nameless
from armnb.profiling.trace import Trace, members


def match(a: Trace, b: Trace) -> tuple[Array, Array]:
    """Return a group number for each workload of a, and for each workload of b.

    Workloads that share a layer, directly or through other workloads, are in the same group.

    Different runtimes name layers differently. Between two runtimes, the names in the model file are matched too.
    """
    first, second = len(a.workloads), len(b.workloads)
    parents = list(range(first + second))

    def root(workload: int) -> int:
        while parents[workload] != workload:
            parents[workload] = parents[parents[workload]]
            workload = parents[workload]
        return workload

    for in_a, in_b in _pairs(a, b):
        parents[root(first + in_b)] = root(in_a)
    groups = np.unique([root(workload) for workload in range(len(parents))], return_inverse=True)[1]
    return groups[:first], groups[first:]


def _namer(trace: Trace) -> str:
    """Return the runtime whose names the workloads have. A profile that knows its network always has armnb's names."""
    return "armnb" if len(trace.layers) else trace.runtime


def _pairs(a: Trace, b: Trace) -> list[nameless.Pair]:
    """Return enough pairs (workload of a, workload of b) to link all workloads that do the same work."""
    namers = _namer(a), _namer(b)
    if namers == ("armnb", "ONNX Runtime"):
        return [(in_a, in_b) for in_b, in_a in _pairs(b, a)]
    in_a, in_b = (_rows_by_name(trace, namers[0] != namers[1]) for trace in (a, b))
    pairs = []
    for name, rows in in_a.items():
        if partners := in_b.get(name):
            pairs += [(row, partners[0]) for row in rows] + [(rows[0], partner) for partner in partners]
    if namers == ("ONNX Runtime", "armnb"):
        pairs += list(nameless.pairs_by_number(a, b))
        pairs += list(nameless.pairs_by_kind(a, b, pairs))
        pairs += list(nameless.pairs_by_neighbour(a, b, pairs))
    return pairs


def _rows_by_name(trace: Trace, with_sources: bool) -> dict[str, list[int]]:
    """Return, for each name, the rows of the workloads that have that name."""
    holders = defaultdict(list)
    rows = zip(members(trace.workloads), trace.workloads.workload, trace.workloads.sources, strict=True)
    for row, (layers, workload, sources) in enumerate(rows):
        for name in *(layers or [workload]), *(sources if with_sources else ()):
            holders[name].append(row)
    return holders
