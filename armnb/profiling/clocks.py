"""This module turns the timestamps of one region's runs into rows of executions, threads and kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnb.graph import Array
from armnb.runtime.calls import Sizing

NEVER = np.iinfo(np.int64).max

Columns = dict[str, Array]


def spans(starts: Array, ends: Array) -> Columns:
    """Return the columns `start` and `duration`."""
    return {"start": starts.ravel(), "duration": (ends - starts).ravel()}


@dataclass
class RegionRuns:
    """RegionRuns holds the runs of one region at one set of sizes. Its methods return columns for a Trace's tables."""

    sizing: Sizing
    clock: Array
    """The timestamps, as [run, 0 for the whole step or 1 + thread, step, start or end]."""
    callers: Array
    """The thread that called the model, for each run."""
    first_execution: int
    """The number of the first execution. The others are numbered from here on, run by run."""

    @property
    def first_steps(self) -> Sequence[int]:
        """Return the index of each workload's first step."""
        return self.sizing.template.first_steps

    @property
    def step_counts(self) -> Array:
        """Return each workload's number of steps."""
        return np.diff([*self.first_steps, self.sizing.template.step_count])

    @property
    def first_executions(self) -> Array:
        """Return the number of each run's first execution."""
        return self.first_execution + len(self.first_steps) * np.arange(len(self.clock))

    def executions(self) -> Columns:
        """Return the start and duration of each workload in each run."""
        steps = self.clock[:, 0]
        return spans(steps[:, self.first_steps, 0], steps[:, self.step_counts.cumsum() - 1, 1])

    def threads(self) -> Columns:
        """Return the start and duration of each thread's part, for the workloads that were split among threads."""
        if self.clock.shape[1] == 1:
            return {}
        whole, parts = self.clock[:, :1], self.clock[:, 1:]
        has_worked = parts[..., 0] >= whole[..., 0]  # an earlier timestamp is left over from a previous run
        is_alone = ~has_worked.any(axis=1)
        starts, ends = np.where(has_worked, parts[..., 0], NEVER), np.where(has_worked, parts[..., 1], -NEVER)
        starts[:, 0][is_alone], ends[:, 0][is_alone] = whole[:, 0][is_alone].T
        starts, ends = (
            pick.reduceat(times, self.first_steps, axis=2).transpose(0, 2, 1)
            for pick, times in ((np.minimum, starts), (np.maximum, ends))
        )
        is_shared = np.maximum.reduceat(self.sizing.step_threads, self.first_steps) > 1
        run, workload, rank = found = np.nonzero((starts != NEVER) & is_shared[:, None])
        place = {"execution": self.first_executions[run] + workload, "thread": self.callers[run] + rank}
        return place | spans(starts[found], ends[found])

    def kernels(self) -> Columns:
        """Return the start and duration of each step, for the workloads that have several steps."""
        owners = np.repeat(np.arange(len(self.step_counts)), self.step_counts)
        steps = np.flatnonzero(self.step_counts[owners] > 1)
        workloads = self.sizing.template.region.workloads
        labels = [step.label for each in workloads if len(each.steps) > 1 for step in each.steps]
        return {
            "execution": np.add.outer(self.first_executions, owners[steps]).ravel(),
            "kernel": np.tile(np.array(labels, object), len(self.clock)),
        } | spans(self.clock[:, 0, steps, 0], self.clock[:, 0, steps, 1])
