"""This module defines Profile, which builds frames and plots from a Trace when they are asked for."""

from collections.abc import Callable, Hashable
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from armnb.display.tables import as_report
from armnb.display.text import duration, shorten
from armnb.errors import Error
from armnb.files import PathLike
from armnb.profiling.findings import findings
from armnb.profiling.modules import module_in_name
from armnb.profiling.spans import kernel_spans, labelled, labelled_executions, thread_spans, time_columns
from armnb.profiling.statistics import by_inference, statistics
from armnb.profiling.timeline import TimelineModel, timeline_model
from armnb.profiling.trace import (
    BUSY_NOTE,
    ENQUEUED_NOTE,
    LABELS,
    TRANSLATED_NOTE,
    Trace,
    display_names,
    fell_back,
    is_enqueued,
    is_translated,
    own_durations,
    selected,
)
from armnb.runtime.samples import full_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NO_MODULE = "(no module)"
SHOWN = ["layer", "type", "backend", "kernel", "median_us", "iqr_us", "share", "gops", "of_limit", "bound"]


class Profile:
    """A Profile records when each workload of a model started and ended, in several inferences.

    It is made by `Model.profile`, `Model.record` or `armnb.load_profile`. Times are in microseconds since the first
    timed inference began. In an imported profile, figures that the file lacks are missing values.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        """The plain tables that every frame is built from."""
        self.timed = trace.timed
        """The trace's executions, without those of the warm-up."""
        self.runs = trace.inferences[trace.inferences.inference >= 0]
        """The trace's inferences, without those of the warm-up."""
        self.name, self.runtime, self.thread_count = trace.name, trace.runtime, trace.thread_count
        self.machine, self.conditions = trace.machine, trace.conditions

    def __reduce__(self) -> tuple[Any, ...]:
        return Profile, (self.trace,)

    @cached_property
    def executions(self) -> pd.DataFrame:
        """Return a frame with a row for each execution of each workload, in the order in which they started.

        `parent` is the If or Loop that the workload ran in, whose own row includes this time. The later iterations of a
        long loop are added up, and `repeats` says how many iterations a row stands for.
        """
        return labelled_executions(self.trace, self.timed)

    @cached_property
    def warmup(self) -> pd.DataFrame:
        """Return the executions of the warm-up, which no other frame includes. Their inference numbers are negative."""
        return labelled_executions(self.trace, self.trace.executions.iloc[: -len(self.timed)])

    @cached_property
    def threads(self) -> pd.DataFrame:
        """Return a frame with a row for each `thread` that took part in each execution. Thread 0 is the caller."""
        return labelled(self.trace, thread_spans(self.trace, self.timed), "thread")

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """Return a frame with a row for each kernel call in each execution. `phase` numbers a workload's calls."""
        return labelled(self.trace, kernel_spans(self.trace, self.timed), "kernel", "phase")

    @cached_property
    def inferences(self) -> pd.DataFrame:
        """Return a frame with a row for each call of the model.

        A row has the call's time, the calling `thread`, the `sizes`, and `plan_us`, the time spent planning for them.
        """
        frame = self.runs[["inference"]].assign(**time_columns(self.runs), thread=self.runs.thread)
        sizes = [dict(pairs or ()) for pairs in self.runs.sizes]
        return frame.assign(plan_us=self.runs.plan / 1e3, sizes=sizes).reset_index(drop=True)

    @cached_property
    def workloads(self) -> pd.DataFrame:
        """Return a frame with a row for each workload in running order: its settings, shapes, work, time and rate."""
        workloads = self.trace.workloads
        measured = statistics(workloads, self.timed, np.arange(len(workloads)), self.machine)
        described = workloads.drop(columns=["sources", "constant_bytes"])
        # for workloads that never ran
        work = {name: measured[name].fillna(described[name]) for name in ("operations", "bytes")}
        return described.assign(**work).join(measured.drop(columns=list(work)))

    @cached_property
    def tensors(self) -> pd.DataFrame:
        """Return a frame with a row for each tensor in the arena.

        A row has the tensor's `offset` and `bytes`, and the `first` and `last` rows of `workloads` that use it.
        """
        return self.trace.tensors.copy()

    @cached_property
    def timeline(self) -> TimelineModel:
        """Return the profile in Arm NN's timeline model: the frames `entities`, `relationships` and `events`."""
        return timeline_model(self.trace, self.runs, self.timed)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """Return a frame of the profile's findings, each with a `kind`, a `value`, a `text` and the `layers` it
        names.
        """
        return findings(self)

    @property
    def latency_us(self) -> float:
        """Return the median duration of an inference, in microseconds."""
        return float(self.runs.duration.median()) / 1e3

    def select(self, **sizes: int) -> "Profile":
        """Return a Profile of only the inferences with these sizes.

        For example, `select(sequence=1)` leaves out a language model's prompt.
        """
        had = self.inferences.sizes.tolist()
        wanted = {full_name(name, list(had[0])): size for name, size in sizes.items()}
        numbers = [number for number, each in enumerate(had) if wanted.items() <= each.items()]
        if not numbers:
            seen = "; ".join(f"{name} was {shorten(str(sorted({each[name] for each in had})))}" for name in wanted)
            raise Error(f"no inference had the sizes {wanted}: {seen}")
        return Profile(selected(self.trace, numbers))

    def summary(self, by: str | Callable[[str], Hashable] = "layer", depth: int | None = None) -> pd.DataFrame:
        """Return a frame of the time per inference for each "layer", "workload", "type", "backend" or "kernel".

        The slowest row comes first. `by` can also be "module", for the source model's modules down to `depth` levels,
        or a function that maps a layer's name to its `group`.

        The median and the spread are taken over the inferences. `share` is a row's median divided by the sum of all
        rows' medians. The time of an If or a Loop excludes the workloads that ran inside it.
        """
        workloads = self.trace.workloads
        groups, keys = pd.factorize(self._group_keys(by, depth), use_na_sentinel=False)
        by = by if isinstance(by, str) else "group"
        measured = statistics(workloads, self.timed, groups, self.machine)
        if by in ("layer", "workload"):
            firsts = workloads.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
            other = "workload" if by == "layer" else "layer"
            frame = firsts[[by, "type", "backend", "kernel"]].join(measured).join(firsts[other])
        else:
            counts = workloads.workload.groupby(groups).nunique()
            frame = pd.DataFrame({by: keys, "workloads": counts}).join(measured)
        return frame.sort_values("median_us", ascending=False, kind="stable", ignore_index=True)

    def plot(self, inference: int | None = None, ax: "Axes | None" = None, by: str = "workload") -> "Figure":
        """Plot the timeline of one inference, by default the median one, with a lane for each "workload" or
        "thread".
        """
        from armnb.profiling.plots.gantt import gantt

        if by not in ("workload", "thread"):
            raise Error(f"a timeline can be by 'workload' or by 'thread', not by {by!r}")
        run = self.runs.iloc[self._position(inference)]
        spans = self.timed[self.timed.inference == run.inference]
        spans = thread_spans(self.trace, spans) if by == "thread" else spans
        if spans.start.isna().any() or spans[by].isna().any():
            lacks = "when its workloads started; see plot_top()" if spans.start.isna().any() else "its threads"
            raise Error(f"this file from {self.runtime} does not record {lacks}")
        spans = spans.assign(**time_columns(spans.assign(start=spans.start - run.start)))
        return gantt(self, spans, by, run.duration / 1e3, f"{self.title}, inference {int(run.inference)}", ax)

    def plot_top(self, count: int = 15, by: str = "layer", ax: "Axes | None" = None) -> "Figure":
        """Plot bars for the `count` slowest rows of `summary(by)`. The axis label gives the share of all other rows."""
        from armnb.profiling.plots.bars import top

        return top(self, count, by, ax)

    def plot_spread(self, count: int = 15, ax: "Axes | None" = None) -> "Figure":
        """Plot how the whole inference and its `count` slowest workloads vary from run to run."""
        from armnb.profiling.plots.bars import spread

        workloads = np.arange(len(self.trace.workloads))
        return spread(
            self, by_inference(self.timed, workloads, own_durations(self.trace.workloads, self.timed)), count, ax
        )

    def roofline(self, ax: "Axes | None" = None) -> "Figure":
        """Plot each workload's rate against its arithmetic intensity, under the machine's measured limits."""
        from armnb.profiling.plots.roofline import roofline

        return roofline(self, ax)

    def plot_arena(self, ax: "Axes | None" = None) -> "Figure":
        """Plot where each inner tensor lies in memory, and during which workloads it is needed."""
        from armnb.profiling.plots.arena import arena

        return arena(self, ax)

    def save(self, path: PathLike) -> None:
        """Write the profile as Trace Event JSON, which Perfetto can open and `armnb.load_profile` restores in full.

        If the name ends in `.html`, a report is written instead, which opens offline and without Python.
        """
        from armnb.profiling.files.trace_events import is_report_name, write_trace

        if is_report_name(path):
            from armnb import report

            report.save(self, path)
        else:
            write_trace(self.trace, path)

    @property
    def is_translated(self) -> bool:
        """Return whether a `%%kernel` cell's NEON was translated for this CPU. Its times then say nothing about Arm."""
        return bool(is_translated(self.trace.workloads).any())

    @property
    def is_busy(self) -> bool:
        """Return whether other programs disturbed the measurement."""
        return bool(self.conditions and self.conditions.is_busy)

    @property
    def title(self) -> str:
        """Return the profile's name as plots and reports show it, with any reason to distrust its times."""
        warnings = {
            TRANSLATED_NOTE: self.is_translated,
            BUSY_NOTE: self.is_busy,
            ENQUEUED_NOTE: is_enqueued(self.trace).any(),
        }
        return shorten(self.name, 50) + "".join(note for note, applies in warnings.items() if applies)

    @property
    def headline(self) -> str:
        """Return the main figures, as one line of text."""
        workloads = self.trace.workloads
        text = f"{self.title}: {duration(self.latency_us)} an inference (median of {len(self.runs):,})"
        if self.runtime != "armnb":
            threads = f", threads={self.thread_count}" if self.thread_count else ""
            return f"{text} in {self.runtime}{threads}, {len(workloads)} workloads"
        fallbacks = int(fell_back(workloads).sum())
        return f"{text}, threads={self.thread_count}, {len(workloads)} workloads, {fallbacks or 'none'} fell back"

    def _group_keys(self, by: str | Callable[[str], Hashable], depth: int | None) -> pd.Series:
        workloads = self.trace.workloads
        names = display_names(workloads)
        if depth is not None and (by != "module" or not isinstance(depth, Integral) or depth < 1):
            raise Error(
                f"depth must be a whole number of at least 1, and is only for by='module'; it cannot be {depth!r} here"
            )
        if callable(by):
            return names.map(by)
        if by == "module":
            paths = (module or module_in_name(name) for module, name in zip(workloads.module, names, strict=True))
            return pd.Series([".".join(path[:depth]) or NO_MODULE for path in paths])
        if by not in LABELS:
            raise Error(f"a summary can be by {', '.join(map(repr, LABELS))}, 'module' or a function, not by {by!r}")
        return names if by == "layer" else workloads[by]

    def _position(self, inference: int | None) -> int:
        count = len(self.runs)
        if inference is None:
            return int(np.argsort(self.runs.duration.to_numpy(), kind="stable")[(count - 1) // 2])
        if inference not in range(-count, count):
            raise Error(f"the profile has the inferences 0 to {count - 1}, not {inference!r}")
        return int(inference) % count

    def __repr__(self) -> str:
        return f"<Profile of {self.headline}>"

    def _repr_html_(self) -> str:
        layers = self.summary()
        shown = layers.assign(layer=display_names(layers))[SHOWN].dropna(axis="columns", how="all")
        return as_report(self.headline, self.findings.text, shown)
