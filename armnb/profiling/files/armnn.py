"""This module reads the JSON of Arm NN's profiler: a tree of events, with one measurement for each inference.

Old releases do not number the keys, so keys can repeat. They also put an event's time on the event itself, and do not
record when it started.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from armnb.display.text import counted, shorten
from armnb.errors import FileError
from armnb.graph import Array
from armnb.profiling.trace import Trace, table, table_of_rows
from armnb.profiling.workloads import operator_name

Event = dict[str, Any]

START = re.compile(r'\{\s*"ArmNN"\s*:')
LOG_LINE = re.compile(r"^(Trace|Debug|Info|Warning|Error|Fatal): .*", re.MULTILINE)
NUMBER = re.compile(r"_#\d+$")
WORKLOAD = re.compile(r"(?:(.*)_)?(?:(Ref|Neon|Cl)([A-Za-z\d]+?)Workload|([A-Za-z]+)Generic)_Execute", re.DOTALL)
KERNEL = re.compile(r"[^/]*/\d+: (.*)", re.DOTALL)
FUSED = re.compile(r"fused-(.+)-into-(.+)", re.DOTALL)
# The TFLite parser names a layer "Conv2D:0:5", with 0 for the main subgraph. The delegate names it "Convolution2d:5".
FROM_TFLITE = re.compile(r"(?:(?:[A-Za-z]\w*:)+0|[A-Z][A-Za-z\d]*):(\d+)(?::[A-Za-z]\w*)?")
TENSOR = re.compile(r"(Input|Output|Weights|Bias) \d+")
BACKENDS = {"Ref": "CpuRef", "Neon": "CpuAcc", "Cl": "GpuAcc"}
NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6}


def documents(text: str) -> list[Event]:
    """Split a file into the profiles that it holds.

    If the profiler is still on when its program ends, it prints one more profile.
    """
    text, decoder = LOG_LINE.sub("", text), json.JSONDecoder(object_pairs_hook=_numbering_repeats, strict=False)
    found = [decoder.raw_decode(text, start.start())[0]["ArmNN"] for start in START.finditer(text)]
    return [document for document in found if _child(document, "inference_measurements")] or found


def _numbering_repeats(pairs: list[tuple[str, Any]]) -> Event:
    counts = Counter(key for key, _ in pairs)
    return {f"{key}_#{place}" if counts[key] > 1 else key: value for place, (key, value) in enumerate(pairs)}


def _children(event: Event) -> Iterator[tuple[str, str, Event]]:
    return ((key, NUMBER.sub("", key), value) for key, value in event.items() if isinstance(value, dict))


def _child(event: Event, *names: str) -> Event:
    return next((child for _, name, child in _children(event) if name in names), {})


def _values(measurement: Event, owner: str) -> Array:
    values = np.array(measurement["raw"], float)
    if not np.isfinite(values).all():
        raise _damaged(owner, "has a time that is not a number")
    return np.rint(values * NANOSECONDS[measurement["unit"]])


def _damaged(event: str, fault: str) -> FileError:
    return FileError(f"the profile is damaged: {shorten(event, 80)!r} {fault}")


def _spans(event: Event, key: str) -> pd.DataFrame:
    clock, start = _child(event, "Wall clock time") or event, _child(event, "Wall clock time (Start)")
    if "raw" not in clock or (_child(event, "Wall clock time (Stop)") and not start):
        raise _damaged(key, "lacks one of its wall clock times")
    durations = _values(clock, key)
    if not len(durations) or (durations < 0).any():
        raise _damaged(key, "has no duration, or a negative one")
    starts = _values(start, key) if start else np.nan
    return pd.DataFrame({"inference": np.arange(len(durations)), "start": starts, "duration": durations})


def _workload_events(inference: Event) -> Iterator[tuple[str, str, Event]]:
    for key, title, event in _children(_child(inference, "Execute", "layer_measurements")):
        if (kind := event.get("type", "Event")) not in ("Event", "Measurement"):
            raise _damaged(key, f"has the unknown type {kind!r:.40}")
        if kind == "Event" and title != "Working Memory Allocation":
            yield key, title, event


def read_trace(document: Event, name: str) -> Trace:
    inference = _child(document, "inference_measurements")
    events = list(_workload_events(inference))
    if not events:
        raise FileError(
            "Arm NN timed no inference in it; run ExecuteNetwork with -e, or enable profiling before the run"
        )
    details = {item.get("GUID"): item for item in document.get("Graph", ())}
    phases = [
        [(found[1], _values(timer, key)) for _, title, timer in _children(event) if (found := KERNEL.fullmatch(title))]
        for key, _, event in events
    ]
    workloads = [
        _identity(key, title)
        | _details(details.get(event.get("GUID", ""), {}))
        | {"kernel": "+".join(kernel for kernel, _ in timers) or None}
        for (key, title, event), timers in zip(events, phases, strict=True)
    ]

    runs = _spans(inference, "inference_measurements")
    spans = [_spans(event, key).assign(workload=number) for number, (key, _, event) in enumerate(events)]
    executions = pd.concat(spans)
    omissions = []
    if extra := int((executions.inference >= len(runs)).sum()):
        omissions.append(
            f"The file has {counted(extra, 'time')} from after its last inference, which armnb leaves out."
        )
    if short := sum(len(each) < len(runs) for each in spans):
        omissions.append(f"The file lacks the times of {counted(short, 'workload')} in some inferences.")
    executions = executions[executions.inference < len(runs)].sort_values("inference", kind="stable", ignore_index=True)
    runs, origin = runs[runs.inference <= executions.inference.max()], runs.start[0]
    kernels = (
        {"execution": row.Index, "kernel": kernel, "duration": durations[row.inference]}
        for row in executions.itertuples()
        for kernel, durations in phases[row.workload]
        if row.inference < len(durations)
    )
    return Trace(
        name,
        "Arm NN",
        table_of_rows("workloads", workloads),
        table("inferences", dict(runs.assign(start=runs.start - origin))),
        table("executions", dict(executions.assign(start=executions.start - origin))),
        kernels=table_of_rows("kernels", kernels),
        omissions=tuple(omissions),
    )


def _identity(key: str, title: str) -> dict[str, Any]:
    """Return the names, type and backend of one of Arm NN's workloads, from the title of its event.

    `type` is the name of the workload's class, which is not always the name of a layer type.
    """
    if not (found := WORKLOAD.fullmatch(title)):
        return {"workload": key, "fused": (), "sources": ()}
    layer, backend, kind, copy = found.groups()
    fused, rest = [], layer or ""
    while parts := FUSED.fullmatch(rest):
        fused.append(parts[1])
        rest = parts[2]
    operators = (FROM_TFLITE.fullmatch(name) for name in (rest, *fused))
    return {
        "workload": key,
        "layer": layer or None,
        "type": kind or copy,
        "backend": BACKENDS.get(backend),
        "fused": (rest, *fused) if fused else (),
        "sources": tuple(operator_name(operator[1]) for operator in operators if operator),
    }


def _details(item: Event) -> dict[str, Any]:
    if not item:
        return {}

    def shapes(side: str) -> tuple[tuple[int, ...], ...]:
        tensors = (tensor for key, tensor in item.items() if TENSOR.fullmatch(key) and key.startswith(side))
        return tuple(tuple(map(int, re.findall(r"\d+", tensor["Shape"]))) for tensor in tensors)

    settings = (
        f"{key}={value}" for key, value in item.items() if isinstance(value, str) and key not in ("Name", "GUID")
    )
    return {
        "settings": ", ".join(settings),
        "input_shapes": shapes("Input"),
        "output_shapes": shapes("Output"),
        "dtype": item.get("Input 0", {}).get("DataType"),
    }
