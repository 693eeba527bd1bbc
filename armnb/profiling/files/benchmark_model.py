"""This module reads what LiteRT's `benchmark_model --enable_op_profiling=true` writes: text, CSV or a protobuf.

All three forms give only the mean time of each operator, without single runs or start times. So the profile has one
inference, which is made of those means.
"""

import re
from typing import Any, NamedTuple

from armnb.errors import FileError
from armnb.profiling.peers.xnnpack import OWN_KERNELS, XNNPACK, Event
from armnb.profiling.trace import Trace, table, table_of_rows
from armnb.profiling.workloads import operator_name

RUNTIME = "LiteRT"
REGULAR_RUNS = "Operator-wise Profiling Info for Regular Benchmark Runs"
RUN_ORDER = re.compile(r"=+ Run Order =+[^\n]*\n[^\n]*node type[^\n]*\n(.*?)(?:\n[ \t\r]*\n|\n=|\Z)", re.DOTALL)
NUMBER, GAP = r"-?(?:[\d.]+(?:e[-+]?\d+)?|nan)", r"(?:\s*,\s*|\s+)"
ROW = re.compile(
    rf'\s*"?(?P<type>.+?)"?{GAP}(?:{NUMBER}{GAP})?{NUMBER}{GAP}(?P<ms>{NUMBER}){GAP}{NUMBER}%{GAP}{NUMBER}%{GAP}'
    rf'{NUMBER}{GAP}(?P<calls>\d+){GAP}"?(?P<name>.*?)"?\s*'
)
"""One row of the table. Older releases have one more number, the start time, before the first run's time."""
LONGEST_ROW = 100_000
SETTING_UP = ("ModifyGraphWithDelegate", "AllocateTensors")
DELEGATED = "Delegate/"


class Row(NamedTuple):
    type: str
    name: str
    mean_us: float
    calls: int


def is_text(text: str) -> bool:
    """Return whether the text has benchmark_model's table of the operators in running order."""
    return bool(RUN_ORDER.search(text))


def may_be_proto(content: bytes) -> bool:
    """Return whether the bytes begin like a BenchmarkProfilingData message, and contain names of operators."""
    return content[:1] in (b"\x0a", b"\x12", b"\x1a") and bool(re.search(rb"\]:\d|Delegate/", content))


def read_text(text: str, name: str) -> Trace:
    """Read the table of the main graph in the last benchmark of a log."""
    before, _, after = text.rpartition(REGULAR_RUNS)
    tables = [list(map(_row, found.splitlines())) for found in RUN_ORDER.findall(after)]
    tables = [rows for rows in tables if rows and rows[0].type not in SETTING_UP]
    if not tables:
        raise FileError("it has no times of regular runs; run benchmark_model with --enable_op_profiling=true")
    if "Top by" not in after and "Summary by" not in after:
        raise FileError("the profile is cut short; copy all of it, after its program has ended")
    whole = re.findall(r"Inference \(avg\): ([\d.]+(?:e\+?\d+)?)", before)
    threads = re.findall(r"#threads used for CPU inference: \[(\d+)\]", before)
    runs = re.search(r"Timings \(microseconds\): count=(\d+)", after)
    return _trace(name, tables[0], runs and int(runs[1]), whole and float(whole[-1]), threads and int(threads[-1]))


def _row(line: str) -> Row:
    found = ROW.fullmatch(line) if len(line) < LONGEST_ROW else None
    if not found or not float(found["ms"]) >= 0:
        raise FileError(f"the profile is damaged: {line.strip()!r:.100} is not a valid row of its table")
    return Row(found["type"], found["name"].replace("\t", ","), 1e3 * float(found["ms"]), int(found["calls"]))


def read_proto(content: bytes, name: str) -> Trace:
    """Read a BenchmarkProfilingData message, with the protobuf classes that LiteRT provides."""
    from google.protobuf.message import DecodeError

    try:
        from ai_edge_litert.profiling_info_pb2 import BenchmarkProfilingData
    except ImportError:
        raise FileError("a proto of benchmark_model needs one more package: pip install 'armnb[litert]'") from None
    try:
        profile = BenchmarkProfilingData.FromString(content).runtime_profile
    except DecodeError as error:
        raise FileError(f"the profile is damaged or cut short ({error})") from None
    main = [op for graph in profile.subgraph_profiles if graph.subgraph_index == 0 for op in graph.per_op_profiles]
    if not main:
        raise FileError("it has no times of regular runs; run benchmark_model with --enable_op_profiling=true")
    runs = max(1, min(op.inference_microseconds.count for op in main))
    rows = []
    for op in sorted(main, key=lambda op: op.run_order):
        times = op.inference_microseconds
        rows.append(
            Row(op.node_type, op.name, times.sum / times.count if times.count else times.avg, times.count // runs)
        )
    return _trace(name, rows, runs, None, None)


def event_of(workload: str, kernel: str, backend: str) -> Event:
    """Return the LiteRT Event for one workload of a benchmark_model profile."""
    index = workload.rpartition(":")[2]
    return Event(kernel, int(index) if index.isdecimal() else -1, backend == XNNPACK)


def _trace(name: str, rows: list[Row], runs: Any, inference_us: Any, threads: Any) -> Trace:
    rows = [row for row in rows if row.type != "Misc Runtime Ops"]  # these rows include the others' times
    workloads = []
    for row in rows:
        backend = XNNPACK if row.name.startswith(DELEGATED) else OWN_KERNELS
        index = event_of(row.name, row.type, backend).index
        sources = (operator_name(index),) if backend == OWN_KERNELS else ()
        labels = {"workload": row.name, "type": row.type, "kernel": row.type, "backend": backend}
        workloads.append(labels | {"fused": (), "sources": sources})
    durations = [round(1e3 * row.mean_us * max(row.calls, 1)) for row in rows]
    omissions = [
        f"benchmark_model does not record single runs, so the one inference has the means of {runs or 'all'} runs."
    ]
    if any(row.calls > 1 and row.name.startswith(DELEGATED) for row in rows):
        omissions.append(
            "benchmark_model has added up kernels from different parts of the model that have the same kind and number."
        )
    return Trace(
        name,
        RUNTIME,
        table_of_rows("workloads", workloads),
        table(
            "inferences",
            {"inference": [0], "duration": [round(1e3 * inference_us) if inference_us else sum(durations)]},
        ),
        table("executions", {"inference": [0] * len(rows), "workload": range(len(rows)), "duration": durations}),
        thread_count=threads or None,
        omissions=tuple(omissions),
    )
