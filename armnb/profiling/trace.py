"""A Trace: the plain tables behind a Profile, the same whether armnb measured them or a file held them.

Times are whole nanoseconds, kept as floats so that they can be missing. Rows refer to rows of other tables by position.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from armnb.backends.base import TRANSLATED
from armnb.profiling.conditions import Conditions
from armnb.profiling.machine import Machine

TRANSLATED_NOTE = " (NEON translated)"
BUSY_NOTE = " (on a busy machine)"
ENQUEUED_NOTE = " (GPU: time to enqueue)"
GPU_BACKENDS = ["GpuAcc", "CUDAExecutionProvider"]
LABELS = ["workload", "layer", "type", "backend", "kernel"]
_SPAN = {"start": float, "duration": float}

COLUMNS: dict[str, dict[str, Any]] = {
    "workloads": dict.fromkeys([*LABELS, "reason"], str)
    | {"fused": object, "settings": str, "input_shapes": object, "output_shapes": object, "dtype": str}
    | dict.fromkeys(["parameters", "operations", "bytes", "constant_bytes", "threads", "subnormals"], "Int64")
    | {"sources": object},
    "layers": {"layer": str, "type": str, "inputs": object},
    "tensors": {"tensor": str, "offset": int, "bytes": int, "first": int, "last": int},
    "inferences": {"inference": int, "thread": "Int64"} | _SPAN,  # in order; warm-up has negative numbers
    "executions": {"inference": int, "workload": int} | _SPAN,  # in the order of the inferences
    "threads": {"execution": int, "thread": int} | _SPAN,  # only of executions that several threads could share
    "kernels": {"execution": int, "kernel": str} | _SPAN,  # only of executions that have phases
}


def table(name: str, columns: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """One of the tables. A column that is not given is missing."""
    columns = columns or {}
    nothing = [None] * len(next(iter(columns.values()), ()))
    return pd.DataFrame({key: pd.Series(columns.get(key, nothing), dtype=kind) for key, kind in COLUMNS[name].items()})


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
        """The executions without those of the warm-up."""
        return self.executions.iloc[self.executions.inference.searchsorted(0) :]


def display_names(workloads: pd.DataFrame) -> pd.Series:
    """Each workload's layer, or its own name if its file names no layers."""
    return workloads.layer.fillna(workloads.workload)


def fell_back(workloads: pd.DataFrame) -> pd.Series:
    """Coming to CpuAcc, past a backend that has a few kernels of its own, is no fall."""
    return (workloads.reason.fillna("") != "") & (workloads.backend != "CpuAcc")


def is_translated(workloads: pd.DataFrame) -> pd.Series:
    return workloads.kernel.fillna("").str.contains(TRANSLATED)


def is_enqueued(trace: Trace) -> pd.Series:
    """For each workload, whether another runtime only timed how long it took to hand the work to a GPU."""
    return trace.workloads.backend.isin(GPU_BACKENDS) & (trace.runtime != "armnb")


def members(workloads: pd.DataFrame) -> Sequence[tuple[str, ...]]:
    """For each workload, the layers whose work it does, as far as they are known."""
    pairs = zip(workloads.layer, workloads.fused, strict=True)
    return [tuple(name for name in (layer, *(fused or ())) if isinstance(name, str)) for layer, fused in pairs]
