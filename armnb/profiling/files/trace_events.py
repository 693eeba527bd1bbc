"""This module reads and writes armnb's own profiles: Trace Event JSON, with the whole Trace in its metadata."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from typing import Any

import pandas as pd

from armnb.errors import FileError
from armnb.files import PathLike, as_path, replacing
from armnb.profiling.conditions import Conditions
from armnb.profiling.machine import Machine
from armnb.profiling.spans import callers
from armnb.profiling.trace import COLUMNS, WORK_OF_AN_EXECUTION, Trace, table

VERSION = 1
ADDED_COLUMNS = {  # older files lack these columns
    "workloads": ["subnormals", "parent", "shape_formula", "module"],
    "inferences": ["plan", "sizes"],
    "executions": WORK_OF_AN_EXECUTION,
}
OTHER_FORMATS = {
    ".png .svg .pdf .jpg .jpeg": "for a picture, use profile.plot().savefig(path)",
    ".csv .tsv .xlsx .parquet .md": "for a table, use a frame's own method, such as profile.summary().to_csv(path)",
    ".armnb .onnx .tflite": "that name is a model's, and saving would replace the model",
    ".gz .zip .pkl .pickle .npz .ipynb": "armnb has no other format for a profile",
}
WORK_TRACKS = 10_000  # added to a thread's number, as its part of a workload may not nest in that workload's kernels


def is_report_name(path: PathLike) -> bool:
    """Return whether the file name ends in .html or .htm, and so asks for a report."""
    return as_path(path).suffix.lower() in (".html", ".htm")


def require_json_name(path: PathLike) -> None:
    """Raise a FileError if the name's extension belongs to another format. Any other name is accepted."""
    for suffixes, advice in OTHER_FORMATS.items():
        if as_path(path).suffix.lower() in suffixes.split():
            raise FileError(
                f"cannot write {path}: a profile is saved as JSON, so name it *.json, or *.html for a report; {advice}"
            )


def write_trace(trace: Trace, path: PathLike) -> None:
    require_json_name(path)
    content = {
        "version": VERSION,
        "name": trace.name,
        "runtime": trace.runtime,
        "thread_count": trace.thread_count,
        "machine": trace.machine and asdict(trace.machine),
        "conditions": trace.conditions and asdict(trace.conditions),
        "subnormal_slowdown": trace.subnormal_slowdown,
        "omissions": trace.omissions,
    } | {name: _columns(getattr(trace, name), name) for name in COLUMNS}
    with replacing(path) as file:
        file.write(b'{"traceEvents": [\n')
        file.write(json.dumps({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": trace.name}}).encode())
        file.writelines(f",\n{event}".encode() for event in _events(trace))
        file.write(b'\n],\n"displayTimeUnit": "ns",\n"metadata": ')
        file.write(json.dumps({"armnb": content}, separators=(",", ":"), allow_nan=False).encode() + b"}\n")


def _columns(frame: pd.DataFrame, name: str) -> dict[str, list[Any]]:
    whole = frame.astype({column: "Int64" for column, kind in COLUMNS[name].items() if kind is float})
    unused = [column for column in ADDED_COLUMNS.get(name, ()) if whole[column].isna().all()]
    return {column: whole[column].to_numpy(object, na_value=None).tolist() for column in whole.drop(columns=unused)}


def _events(trace: Trace) -> Iterator[str]:
    """Make the events that a viewer shows.

    Viewers drop negative times, so times are shifted to start the warm-up at 0. Spans without a start are left out.
    """
    origin, runs = trace.inferences.start.min(), trace.inferences
    executions = trace.executions.assign(thread=callers(trace, trace.executions))
    details = trace.workloads[["layer", "type", "backend", "kernel"]].to_dict("records")
    names = trace.workloads.workload.map(json.dumps).to_numpy(object)
    arguments = [json.dumps({key: value for key, value in row.items() if isinstance(value, str)}) for row in details]
    described = names + ', "args": ' + pd.Series(arguments, dtype=object).to_numpy()
    kernels = trace.kernels.join(executions.thread, on="execution")
    parts = trace.threads.assign(thread=trace.threads.thread + WORK_TRACKS)

    for thread in sorted({*runs.thread.fillna(0), *parts.thread}):
        name = f"calls of thread {thread}" if thread < WORK_TRACKS else f"shared work of thread {thread - WORK_TRACKS}"
        yield json.dumps({"ph": "M", "pid": 1, "tid": int(thread) + 1, "name": "thread_name", "args": {"name": name}})
    for category, spans, labels in (
        ("inference", runs, [f'"inference {number}"' if number >= 0 else '"warm-up"' for number in runs.inference]),
        ("workload", executions, described[executions.workload]),
        ("kernel", kernels, kernels.kernel.map(json.dumps)),
        ("thread", parts, names[executions.workload.to_numpy()[parts.execution]]),
    ):
        times = ((spans.start - origin) / 1e3).tolist(), (spans.duration / 1e3).tolist()
        for label, thread, start, duration in zip(labels, (spans.thread.fillna(0) + 1).tolist(), *times, strict=True):
            if start >= 0:
                place = f'"pid": 1, "tid": {thread}, "ts": {start:.3f}, "dur": {duration:.3f}'
                yield f'{{"ph": "X", "cat": "{category}", {place}, "name": {label}}}'


def is_ours(content: Any) -> bool:
    return isinstance(content, dict) and "armnb" in content.get("metadata", ())


def read_trace(document: dict[str, Any]) -> Trace:
    content = document["metadata"]["armnb"]
    if content["version"] > VERSION:
        raise FileError(
            f"the profile has format version {content['version']}, and this armnb reads up to {VERSION}; upgrade armnb"
        )
    tables = {name: _table(name, content[name]) for name in COLUMNS}
    machine, conditions = content["machine"], content["conditions"]
    trace = Trace(
        content["name"],
        content["runtime"],
        **tables,
        thread_count=content["thread_count"],
        machine=machine and _machine(**machine),
        conditions=conditions and Conditions(**{key: _figure(value) for key, value in conditions.items()}),
        subnormal_slowdown=content.get("subnormal_slowdown") and _figure(content["subnormal_slowdown"]),
        omissions=tuple(map(str, content.get("omissions", ()))),
    )
    _check_references(trace)
    _check_values(trace)
    return trace


def _table(name: str, columns: dict[str, Any]) -> pd.DataFrame:
    kinds = {
        key: kind for key, kind in COLUMNS[name].items() if key in columns or key not in ADDED_COLUMNS.get(name, ())
    }
    if len({len(columns[key]) for key in kinds}) > 1:
        raise FileError(f"the profile is damaged: the columns of its {name} differ in length")
    return table(name, {key: _tuples(columns[key]) if kind is object else columns[key] for key, kind in kinds.items()})


def _figure(value: Any) -> Any:
    if not 0 <= value < math.inf:
        raise ValueError(f"{value} is not a valid time or count")
    return value


def _machine(float_gops: float, quantized_gops: float, reading: list[list[float]], **described: Any) -> Machine:
    rates = tuple((int(size), float(rate)) for size, rate in reading)
    if min(float_gops, quantized_gops, min(rate for _, rate in rates)) <= 0:
        raise FileError("the profile is damaged: its machine has a limit of 0")
    return Machine(**described, float_gops=float_gops, quantized_gops=quantized_gops, reading=rates)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _check_references(trace: Trace) -> None:
    """Check that every reference from one table to another points to an existing row.

    Otherwise a damaged file would fail only later, in some frame or plot.
    """
    numbers, executions = trace.inferences.inference, trace.executions
    references = (
        (executions.workload, trace.workloads.index),
        (executions.inference, numbers),
        (numbers, executions.inference),
        (trace.workloads.parent.dropna(), trace.workloads.workload),
        (pd.Series([(type(name), type(size)) for name, size in chain(*trace.inferences.sizes.dropna())]), [(str, int)]),
        (trace.threads.execution, executions.index),
        (trace.kernels.execution, executions.index),
        (trace.tensors["first"], trace.workloads.index),
        (trace.tensors["last"], trace.workloads.index),
        (pd.Series(chain(*trace.layers.inputs)), trace.layers.layer),
        (
            pd.Series(
                map(type, chain(*trace.workloads.fused, *trace.workloads.sources, *trace.workloads.module.dropna()))
            ),
            [str],
        ),
    )
    is_ordered = (
        (numbers.diff().iloc[1:] == 1).all() and 0 in set(numbers) and executions.inference.is_monotonic_increasing
    )
    if not (is_ordered and all(rows.isin(targets).all() for rows, targets in references)):
        raise FileError("the profile is damaged: its tables do not fit each other")


def _check_values(trace: Trace) -> None:
    """Check that no time or name is missing.

    A missing time or name would drop its row from every sum. Only an imported profile can lack starts.
    """
    if trace.workloads.workload.isna().any():
        raise FileError("the profile is damaged: a workload has no name")
    for name in "inferences", "executions", "threads", "kernels":
        spans = getattr(trace, name)
        is_whole = spans.duration.between(0, math.inf, "left") & (spans.start.notna() | (trace.runtime != "armnb"))
        if not is_whole.all():
            raise FileError(f"the profile is damaged: row {is_whole.idxmin()} of its {name} has no valid time")
