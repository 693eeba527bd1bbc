"""This module defines Trace, the plain tables behind a Profile. Measured and imported profiles have the same tables.

Times are whole nanoseconds, stored as floats so that they can be missing. Rows refer to rows of other tables by
position.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from armnb.backends.base import TRANSLATED
from armnb.graph import Array
from armnb.profiling.conditions import Conditions
from armnb.profiling.machine import Machine

TRANSLATED_NOTE = " (NEON translated)"
BUSY_NOTE = " (on a busy machine)"
ENQUEUED_NOTE = " (GPU: time to enqueue)"
GPU_BACKENDS = ["GpuAcc", "CUDAExecutionProvider"]
LABELS = ["workload", "layer", "type", "backend", "kernel"]
SHAPES = ["input_shapes", "output_shapes"]
WORK_OF_AN_EXECUTION = ["operations", "bytes", "repeats"]
_SPAN = {"start": float, "duration": float}

COLUMNS: dict[str, dict[str, Any]] = {
    "workloads": dict.fromkeys([*LABELS, "reason"], str)
    | {"fused": object, "settings": str, "input_shapes": object, "output_shapes": object, "dtype": str}
    | dict.fromkeys(["parameters", "operations", "bytes", "constant_bytes", "threads", "subnormals"], "Int64")
    | {"sources": object, "parent": str, "shape_formula": str, "module": object},
    "layers": {"layer": str, "type": str, "inputs": object},
    "tensors": {"tensor": str, "offset": int, "bytes": int, "first": int, "last": int},
    "inferences": {"inference": int, "thread": "Int64", "plan": float, "sizes": object} | _SPAN,
    "executions": {"inference": int, "workload": int} | _SPAN | dict.fromkeys(WORK_OF_AN_EXECUTION, "Int64"),
    "threads": {"execution": int, "thread": int} | _SPAN,  # only for executions that could be split among threads
    "kernels": {"execution": int, "kernel": str} | _SPAN,  # only for executions with several kernel calls
}
"""The columns of each table, with their types.

The inferences are in order, and warm-up inferences have negative numbers. Their `sizes` are (name, size) pairs.

Within each inference, the executions are sorted by their starts. An execution has its own `operations` and `bytes` only
if they can differ from its workload's. It has `repeats` only if it stands for several iterations of a loop.
"""


def table(name: str, columns: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Build the table called `name` from its columns. A column that is not given is filled with missing values."""
    columns = columns or {}
    rows = pd.RangeIndex(len(next(iter(columns.values()), ())))

    def column(key: str, kind: Any) -> pd.Series:
        if key in columns:
            return pd.Series(columns[key], dtype=kind)
        return pd.Series(index=rows, dtype=kind) if kind == "Int64" else pd.Series([None] * len(rows), dtype=kind)

    return pd.DataFrame({key: column(key, kind) for key, kind in COLUMNS[name].items()})


def table_of_rows(name: str, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    listed = list(rows)
    return table(name, {key: [row.get(key) for row in listed] for key in COLUMNS[name]})


@dataclass(frozen=True, eq=False)
class Trace:
    name: str
    runtime: str
    workloads: pd.DataFrame
    inferences: pd.DataFrame
    executions: pd.DataFrame
    threads: pd.DataFrame = field(default_factory=partial(table, "threads"))
    kernels: pd.DataFrame = field(default_factory=partial(table, "kernels"))
    layers: pd.DataFrame = field(default_factory=partial(table, "layers"))
    tensors: pd.DataFrame = field(default_factory=partial(table, "tensors"))
    thread_count: int | None = None
    machine: Machine | None = None
    conditions: Conditions | None = None
    subnormal_slowdown: float | None = None
    """How many times slower the CPU is on subnormal numbers. It is measured only if a workload has some."""
    omissions: tuple[str, ...] = ()
    """A sentence for each kind of event that an imported file holds, and that the tables leave out."""

    @property
    def timed(self) -> pd.DataFrame:
        """Return the executions, without those of the warm-up."""
        return self.executions.iloc[self.executions.inference.searchsorted(0) :]


def own_durations(workloads: pd.DataFrame, executions: pd.DataFrame) -> Array:
    """Return each execution's time, minus the time of any workloads that ran inside it, as in an If or a Loop."""
    durations = executions.duration.to_numpy()
    if workloads.parent.isna().all():
        return durations
    rows = {name: row for row, name in enumerate(workloads.workload)}
    parents = workloads.parent.map(rows).to_numpy(float)[executions.workload.to_numpy()]
    inside = executions.duration.groupby([executions.inference.to_numpy(), parents]).sum()
    cells = pd.MultiIndex.from_arrays([executions.inference, executions.workload.astype(float)])
    totals = executions.groupby(["inference", "workload"]).duration.transform("sum").to_numpy()
    shares = inside.reindex(cells).fillna(0).to_numpy() / np.maximum(totals, 1)
    return durations * np.maximum(1 - shares, 0)


def selected(trace: Trace, numbers: Sequence[int]) -> Trace:
    """Return the trace of only these inferences, renumbered from 0."""
    renumbered = {old: new for new, old in enumerate(numbers)}
    inferences, executions = (each[each.inference.isin(renumbered)] for each in (trace.inferences, trace.executions))
    positions = pd.Series(np.arange(len(executions)), executions.index)

    def with_new_numbers(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(inference=frame.inference.map(renumbered)).reset_index(drop=True)

    def of_those_executions(frame: pd.DataFrame) -> pd.DataFrame:
        kept = frame[frame.execution.isin(positions.index)]
        return kept.assign(execution=kept.execution.map(positions).astype(int)).reset_index(drop=True)

    workloads = trace.workloads
    if trace.inferences.sizes.iloc[-1] not in set(inferences.sizes):  # the stored shapes are for the latest inference
        is_steady = workloads.shape_formula.isna()
        workloads = workloads.assign(**{side: workloads[side].where(is_steady, None) for side in SHAPES})
    return replace(
        trace,
        workloads=workloads,
        inferences=with_new_numbers(inferences),
        executions=with_new_numbers(executions),
        threads=of_those_executions(trace.threads),
        kernels=of_those_executions(trace.kernels),
    )


def display_names(workloads: pd.DataFrame) -> pd.Series:
    """Return the name of each workload's layer, or the workload's own name if the profile has no layer names."""
    return workloads.layer.fillna(workloads.workload)


def fell_back(workloads: pd.DataFrame) -> pd.Series:
    """Return whether each workload fell back to a slower backend.

    A layer that a user's backend declines and CpuAcc runs does not count.
    """
    return (workloads.reason.fillna("") != "") & (workloads.backend != "CpuAcc")


def is_translated(workloads: pd.DataFrame) -> pd.Series:
    return workloads.kernel.fillna("").str.contains(TRANSLATED)


def is_enqueued(trace: Trace) -> pd.Series:
    """Return, for each workload, whether another runtime only timed how long it took to hand the work to a GPU."""
    return trace.workloads.backend.isin(GPU_BACKENDS) & (trace.runtime != "armnb")


def members(workloads: pd.DataFrame) -> Sequence[tuple[str, ...]]:
    """Return, for each workload, the layers whose work it does, as far as they are known."""
    pairs = zip(workloads.layer, workloads.fused, strict=True)
    return [tuple(name for name in (layer, *(fused or ())) if isinstance(name, str)) for layer, fused in pairs]
