"""This module turns a Trace's spans into the frames that users see, with workload names and in microseconds."""

import numpy as np
import pandas as pd

from armnb.graph import Array
from armnb.profiling.trace import LABELS, WORK_OF_AN_EXECUTION, Trace


def time_columns(spans: pd.DataFrame) -> dict[str, Array]:
    start, duration = spans.start.to_numpy(), spans.duration.to_numpy()
    return {"start_us": start / 1e3, "end_us": (start + duration) / 1e3, "duration_us": duration / 1e3}


def labelled(trace: Trace, spans: pd.DataFrame, *extra: str) -> pd.DataFrame:
    """Add the workloads' names and the times to spans that have an `inference` and a `workload`."""
    frame = trace.workloads[LABELS].take(spans.workload.to_numpy()).reset_index(drop=True)
    frame.insert(0, "inference", spans.inference.to_numpy())
    parents = trace.workloads.parent.array.take(spans.workload.to_numpy())
    return frame.assign(**{name: spans[name].array for name in extra}, **time_columns(spans), parent=parents)


def labelled_executions(trace: Trace, executions: pd.DataFrame) -> pd.DataFrame:
    """Return `labelled` executions, with a column `repeats` for the loop iterations that each row stands for."""
    return labelled(trace, executions).assign(repeats=executions.repeats.fillna(1).to_numpy(int))


def callers(trace: Trace, executions: pd.DataFrame) -> pd.Series:
    return executions.inference.map(trace.inferences.set_index("inference").thread)


def thread_spans(trace: Trace, executions: pd.DataFrame) -> pd.DataFrame:
    """Return each thread's part in each execution. A workload that was not split is assigned to the calling thread."""
    return _parts_or_wholes(trace.threads, executions.assign(thread=callers(trace, executions)))


def kernel_spans(trace: Trace, executions: pd.DataFrame) -> pd.DataFrame:
    """Return the kernels of each execution. A workload without phases counts as one kernel, if its kernel is known."""
    wholes = executions.assign(kernel=trace.workloads.kernel.array.take(executions.workload.to_numpy()))
    spans = _parts_or_wholes(trace.kernels, wholes).dropna(subset="kernel")
    return spans.assign(phase=spans.groupby("execution").cumcount())


def _parts_or_wholes(parts: pd.DataFrame, wholes: pd.DataFrame) -> pd.DataFrame:
    wholes = wholes.drop(columns=WORK_OF_AN_EXECUTION)
    parts = parts[parts.execution.isin(wholes.index)].join(wholes[["inference", "workload"]], on="execution")
    others = wholes[~np.isin(wholes.index, parts.execution)]
    spans = pd.concat([parts.astype(wholes.dtypes.to_dict()), others.assign(execution=others.index)])
    return spans.sort_values("execution", kind="stable", ignore_index=True)
