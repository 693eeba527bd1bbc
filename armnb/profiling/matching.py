"""Which workloads of two profiles do the same work."""

import numpy as np

from armnb.graph import Array
from armnb.profiling.trace import Trace, members


def match(a: Trace, b: Trace) -> tuple[Array, Array]:
    """A group for each workload of each side. Workloads that share a layer, directly or through others, share one.

    Two runtimes, or two importers, name layers each in their own way. Then the file's own names count too.
    """
    first, second = (_names(trace, a.runtime != b.runtime) for trace in (a, b))
    common = set[str]().union(*first) & set[str]().union(*second)
    parents = list(range(len(first) + len(second)))

    def root(workload: int) -> int:
        while parents[workload] != workload:
            parents[workload] = parents[parents[workload]]
            workload = parents[workload]
        return workload

    holders: dict[str, int] = {}
    for workload, names in enumerate([*first, *second]):
        for name in names & common:
            parents[root(workload)] = root(holders.setdefault(name, workload))
    groups = np.unique([root(workload) for workload in range(len(parents))], return_inverse=True)[1]
    return groups[: len(first)], groups[len(first) :]


def _names(trace: Trace, with_sources: bool) -> list[set[str]]:
    rows = zip(members(trace.workloads), trace.workloads.workload, trace.workloads.sources, strict=True)
    return [{*(layers or [workload]), *(sources if with_sources else ())} for layers, workload, sources in rows]
