"""The Profile: raw timestamps, and the frames that are built from them when asked for."""

import html
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from armnb.errors import Error
from armnb.graph import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LABELS = ["workload", "layer", "type", "backend", "kernel"]
ROWS_DISPLAYED = 10


class Profile:
    """When each workload of a model started and ended, in several inferences. Made by `Model.profile`.

    Times are microseconds since the first inference began.
    """

    def __init__(self, name: str, thread_count: int, workloads: pd.DataFrame, times: Array, spans: Array) -> None:
        """`times` is [inference, workload, 2] and `spans` is [inference, 2]: starts and ends in nanoseconds."""
        self.name = name
        self.thread_count = thread_count
        self.workloads = workloads
        """`Model.workloads` for the plan that was profiled."""
        self._times, self._spans = times - spans[0, 0], spans - spans[0, 0]

    @cached_property
    def executions(self) -> pd.DataFrame:
        """A row for each execution of each workload, in the order in which they ran."""
        runs, count, _ = self._times.shape
        frame = self.workloads[LABELS].take(np.tile(np.arange(count), runs)).reset_index(drop=True)
        frame.insert(0, "inference", np.repeat(np.arange(runs), count))
        return frame.assign(**_time_columns(self._times.reshape(-1, 2)))

    @cached_property
    def inferences(self) -> pd.DataFrame:
        """A row for each inference, from before its first workload to after its last."""
        return pd.DataFrame({"inference": np.arange(len(self._spans)), **_time_columns(self._spans)})

    @property
    def latency_us(self) -> float:
        """The median duration of an inference."""
        return float(self.inferences.duration_us.median())

    def summary(self, by: str = "layer") -> pd.DataFrame:
        """Time in one inference for each "layer", "workload", "type", "backend" or "kernel", the largest first.

        The median, least and most are over the inferences. `share` is the median's part of all the medians.
        """
        if by not in LABELS:
            raise Error(f"a summary is by {', '.join(map(repr, LABELS))}, not by {by!r}")
        keys = self.workloads[by]
        durations = pd.DataFrame(np.diff(self._times)[..., 0].T / 1e3).groupby(keys, sort=False).sum().to_numpy()
        if by in ("layer", "workload"):
            frame = self.workloads.drop_duplicates(by)[[by, "type", "backend", "kernel"]]
        else:
            frame = keys.groupby(keys, sort=False).size().reset_index(name="workloads")
        medians = np.median(durations, axis=1)
        frame = frame.assign(
            median_us=medians,
            min_us=durations.min(axis=1),
            max_us=durations.max(axis=1),
            share=medians / (medians.sum() or 1),
        )
        return frame.sort_values("median_us", ascending=False, kind="stable", ignore_index=True)

    def plot(self, inference: int | None = None, ax: "Axes | None" = None) -> "Figure":
        """A Gantt chart of one inference: by default, the one of median duration."""
        from armnb.profiling.gantt import gantt

        count = len(self._spans)
        if inference is None:
            inference = int(np.argsort(self.inferences.duration_us.to_numpy())[(count - 1) // 2])
        if inference not in range(-count, count):
            raise Error(f"the profile has the inferences 0 to {count - 1}, not {inference!r}")
        inference = int(inference) % count
        start, end = self._spans[inference]
        executions = self.workloads.assign(**_time_columns(self._times[inference] - start))
        return gantt(executions, (end - start) / 1e3, f"{self.name}, inference {inference}", ax)

    @property
    def headline(self) -> str:
        """The main figures in one line."""
        fallbacks = int((self.workloads.reason != "").sum())
        return (
            f"{self.name}: {self.latency_us:,.1f} µs an inference (median of {len(self._spans)}), "
            f"threads={self.thread_count}, {len(self.workloads)} workloads, {fallbacks or 'none'} fell back"
        )

    def __repr__(self) -> str:
        return f"<Profile of {self.headline}>"

    def _repr_html_(self) -> str:
        formats = dict.fromkeys(["median_us", "min_us", "max_us"], "{:,.1f}".format) | {"share": "{:.1%}".format}
        table = self.summary().head(ROWS_DISPLAYED).to_html(index=False, formatters=formats, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.headline)}</p>{table}</div>'


def _time_columns(nanoseconds: Array) -> dict[str, Array]:
    start, end = nanoseconds.T
    return {"start_us": start / 1e3, "end_us": end / 1e3, "duration_us": (end - start) / 1e3}
