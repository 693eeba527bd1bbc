"""From the clocks that runs have left in a log, to a Trace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pandas as pd

from armnb.graph import Array
from armnb.profiling.conditions import Conditions
from armnb.profiling.machine import this_machine
from armnb.profiling.statistics import statistics
from armnb.profiling.subnormals import with_slowdown
from armnb.profiling.trace import Trace, table, table_of_rows
from armnb.profiling.workloads import layer_rows, tensor_rows, workload_rows
from armnb.runtime import Model
from armnb.runtime.plan import Entry, Plan

NEVER = np.iinfo(np.int64).max
MOST_MEASUREMENTS_AGAIN = 3

_measurements_again = count(1)


def read_log(model: Model, log: Sequence[Entry], warmup: int, conditions: Conditions | None) -> Trace:
    """Each calling thread gets `model.threads` numbers, from 0 on: its own, and then its workers'."""
    plans, callers, starts, ends, clocks = zip(*sorted(log, key=lambda entry: entry[2]), strict=True)
    origin, numbers = starts[warmup], np.arange(len(plans)) - warmup
    threads = pd.factorize(pd.Series(callers, dtype=object))[0] * model.threads
    codes, distinct = pd.factorize(pd.Series(plans, dtype=object))
    counts = np.array([len(plan.first_steps) for plan in distinct])
    first_workloads, first_executions = counts.cumsum() - counts, counts[codes].cumsum() - counts[codes]

    groups = []
    for code, plan in enumerate(distinct):
        runs = np.flatnonzero(codes == code)
        clock = np.frombuffer(b"".join([clocks[run] for run in runs]), np.int64).reshape(-1, *plan.clock_shape)
        groups.append(
            _Runs(plan, clock - origin, numbers[runs], threads[runs], first_executions[runs], first_workloads[code])
        )

    def joined(name: str, order: str) -> pd.DataFrame:
        parts = [table(name, getattr(group, name)()) for group in groups]
        return pd.concat(parts).sort_values(order, kind="stable", ignore_index=True)

    original = model._optimization.before
    nodes = {node.name: node for node in original.nodes}
    spans = _spans(np.subtract(starts, origin), np.subtract(ends, origin))
    trace = Trace(
        model.network.name,
        "armnb",
        table_of_rows("workloads", (row for plan in distinct for row in workload_rows(plan, nodes))),
        table("inferences", {"inference": numbers, "thread": threads} | spans),
        joined("executions", "inference"),
        joined("threads", "execution"),
        joined("kernels", "execution"),
        table_of_rows("layers", layer_rows(original, list(distinct))),
        table_of_rows("tensors", tensor_rows(groups[-1].plan, groups[-1].first_workload)),
        model.threads,
        this_machine(model.cores),
        conditions,
    )
    if _beats_a_limit(trace) and next(_measurements_again) <= MOST_MEASUREMENTS_AGAIN:
        trace = replace(trace, machine=this_machine(model.cores, measure_again=True))
    return with_slowdown(trace)


def _beats_a_limit(trace: Trace) -> bool:
    """A workload above its roof shows that the limits were measured while the core was slow or disturbed."""
    each_alone = np.arange(len(trace.workloads))
    return bool((statistics(trace.workloads, trace.timed, each_alone, trace.machine).of_limit > 1).any())


def _spans(starts: Array, ends: Array) -> dict[str, Array]:
    return {"start": starts.ravel(), "duration": (ends - starts).ravel()}


@dataclass
class _Runs:
    """The runs of one plan. Its methods give the columns of the tables."""

    plan: Plan
    clock: Array
    """[run, whole or thread, step, start or end]"""
    numbers: Array
    callers: Array
    first_executions: Array
    first_workload: int

    @property
    def step_counts(self) -> Array:
        return np.diff([*self.plan.first_steps, self.plan.step_count])

    def executions(self) -> dict[str, Array]:
        first, steps = self.plan.first_steps, self.clock[:, 0]
        return {
            "inference": np.repeat(self.numbers, len(first)),
            "workload": np.tile(np.arange(len(first)) + self.first_workload, len(steps)),
        } | _spans(steps[:, first, 0], steps[:, self.step_counts.cumsum() - 1, 1])

    def threads(self) -> dict[str, Array]:
        if self.plan.threads == 1:
            return {}
        whole, parts = self.clock[:, :1], self.clock[:, 1:]
        has_worked = parts[..., 0] >= whole[..., 0]  # any other time is left over from an earlier run
        is_alone = ~has_worked.any(axis=1)
        starts, ends = np.where(has_worked, parts[..., 0], NEVER), np.where(has_worked, parts[..., 1], -NEVER)
        starts[:, 0][is_alone], ends[:, 0][is_alone] = whole[:, 0][is_alone].T
        first = self.plan.first_steps
        starts, ends = (
            pick.reduceat(times, first, axis=2).transpose(0, 2, 1)
            for pick, times in ((np.minimum, starts), (np.maximum, ends))
        )
        is_shared = np.maximum.reduceat(self.plan.step_threads, first) > 1
        run, workload, rank = found = np.nonzero((starts != NEVER) & is_shared[:, None])
        place = {"execution": self.first_executions[run] + workload, "thread": self.callers[run] + rank}
        return place | _spans(starts[found], ends[found])

    def kernels(self) -> dict[str, Array]:
        owners = np.repeat(np.arange(len(self.step_counts)), self.step_counts)
        steps = np.flatnonzero(self.step_counts[owners] > 1)
        labels = [step.label for each in self.plan.schedule.workloads if len(each.steps) > 1 for step in each.steps]
        return {
            "execution": np.add.outer(self.first_executions, owners[steps]).ravel(),
            "kernel": np.tile(np.array(labels, object), len(self.clock)),
        } | _spans(self.clock[:, 0, steps, 0], self.clock[:, 0, steps, 1])
