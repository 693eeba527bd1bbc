"""A Trace's spans as the frames that users see: with names for positions, and in microseconds."""

import numpy as np
import pandas as pd

from armnb.graph import Array
from armnb.profiling.trace import LABELS, Trace


def time_columns(spans: pd.DataFrame) -> dict[str, Array]:
    start, duration = spans.start.to_numpy(), spans.duration.to_numpy()
    return {"start_us": start / 1e3, "end_us": (start + duration) / 1e3, "duration_us": duration / 1e3}


def labelled(trace: Trace, spans: pd.DataFrame, *extra: str) -> pd.DataFrame:
    """For spans with an `inference` and a `workload`."""
    frame = trace.workloads[LABELS].take(spans.workload.to_numpy()).reset_index(drop=True)
    frame.insert(0, "inference", spans.inference.to_numpy())
    return frame.assign(**{name: spans[name].array for name in extra}, **time_columns(spans))


def callers(trace: Trace, executions: pd.DataFrame) -> pd.Series:
    return executions.inference.map(trace.inferences.set_index("inference").thread)


def thread_spans(trace: Trace, executions: pd.DataFrame) -> pd.DataFrame:
    """What was not shared was done by the thread that called."""
    return _parts_or_wholes(trace.threads, executions.assign(thread=callers(trace, executions)))


def kernel_spans(trace: Trace, executions: pd.DataFrame) -> pd.DataFrame:
    """What has no phases is one kernel, if that is known."""
    wholes = executions.assign(kernel=trace.workloads.kernel.array.take(executions.workload.to_numpy()))
    spans = _parts_or_wholes(trace.kernels, wholes).dropna(subset="kernel")
    return spans.assign(phase=spans.groupby("execution").cumcount())


def _parts_or_wholes(parts: pd.DataFrame, wholes: pd.DataFrame) -> pd.DataFrame:
    parts = parts[parts.execution.isin(wholes.index)].join(wholes[["inference", "workload"]], on="execution")
    others = wholes[~np.isin(wholes.index, parts.execution)]
    spans = pd.concat([parts.astype(wholes.dtypes.to_dict()), others.assign(execution=others.index)])
    return spans.sort_values("execution", kind="stable", ignore_index=True)
