"""This module reads ONNX Runtime's profile, which is a list of trace events with times in whole microseconds."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from armnb.display.text import counted, shorten
from armnb.errors import FileError
from armnb.profiling.trace import Trace, table_of_rows

Event = dict[str, Any]

SUFFIX = "_kernel_time"
FENCES = ("_fence_before", "_fence_after")  # older releases put these around each node
# What ONNX Runtime's optimizer adds to a node's name. Several passes may each add something.
RENAMED = re.compile(r"^fused |(_bn|_mul)?_nchwc$|_token_\d+$|/\w+Fusion/?$|/duplicated$")
CONTROL_FLOW = ("If", "Loop", "Scan")
SIZES = ("activation_size", "parameter_size", "output_size")


def is_theirs(content: Any) -> bool:
    return isinstance(content, list) and any(event.get("cat") in ("Session", "Node") for event in content)


def read_trace(events: list[Event], name: str) -> Trace:
    for event in events:
        _check(event)
    runs = sorted((event for event in events if event.get("name") == "model_run"), key=lambda event: event["ts"])
    every = [event for event in events if event.get("cat") == "Node" and event["name"].endswith(SUFFIX)]
    nodes = list(_outermost(sorted(every, key=lambda event: event["ts"])))
    owned = _by_run(runs, nodes)
    if not owned:
        raise FileError("ONNX Runtime timed no node in it; call run() before end_profiling()")

    origin = runs[min(owned)]["ts"]
    threads: dict[int, int] = {}
    # a node counts as a separate workload for each set of input shapes
    workloads: dict[tuple[str, str], tuple[int, Event]] = {}
    inferences, executions = [], []

    def span(event: Event) -> dict[str, float]:
        return {"start": round((event["ts"] - origin) * 1e3), "duration": round(event["dur"] * 1e3)}

    for number, position in enumerate(sorted(owned)):
        thread = threads.setdefault(runs[position]["tid"], len(threads))
        inferences.append({"inference": number, "thread": thread} | span(runs[position]))
        for node in owned[position]:
            key = node["name"], str(node["args"].get("input_type_shape"))
            workload, _ = workloads.setdefault(key, (len(workloads), node))
            executions.append({"inference": number, "workload": workload} | span(node))
    omissions = []
    if inner := len(every) - len(nodes):
        omissions.append(
            f"The time of {counted(inner, 'execution')} inside an If, Loop or Scan is counted as part of the "
            "enclosing node."
        )
    if stray := len(nodes) - len(executions):
        omissions.append(f"The file has {counted(stray, 'execution')} outside any model_run event. They are left out.")
    return Trace(
        name,
        "ONNX Runtime",
        table_of_rows("workloads", (_describe(node) for _, node in workloads.values())),
        table_of_rows("inferences", inferences),
        table_of_rows("executions", executions),
        omissions=tuple(omissions),
    )


def _check(event: Event) -> None:
    """Raise a FileError if the event of a node or of a run has an invalid name or time."""
    name, is_node = str(event.get("name")), event.get("cat") == "Node"
    if is_node != name.endswith((SUFFIX, *FENCES)):
        raise FileError(f"the profile is damaged: the name {shorten(name, 80)!r} does not fit its event's category")
    times = event.get("ts"), event.get("dur")
    has_times = all(isinstance(time, int | float) and 0 <= time < math.inf for time in times)
    if (is_node or name == "model_run") and not has_times:
        raise FileError(f"the profile is damaged: the event {shorten(name, 80)!r} has no valid time")


def _outermost(nodes: list[Event]) -> Iterator[Event]:
    """Yield the nodes that did not run inside the body of an If, Loop or Scan.

    `nodes` must be sorted by their start times.
    """
    busy_until: dict[int, float] = {}
    for node in nodes:
        if node["ts"] >= busy_until.get(node["tid"], 0):
            if node["args"].get("op_name") in CONTROL_FLOW:
                busy_until[node["tid"]] = node["ts"] + node["dur"]
            yield node


def _by_run(runs: list[Event], nodes: list[Event]) -> dict[int, list[Event]]:
    """Assign each node to its run.

    A node belongs to the run during which it started. If runs on several threads overlap, its own thread decides.
    """
    of_thread: dict[int | None, list[int]] = {}
    for position, run in enumerate(runs):
        for thread in run["tid"], None:
            of_thread.setdefault(thread, []).append(position)
    owned: dict[int, list[Event]] = {}
    for node in nodes:
        candidates = of_thread.get(node["tid"]) or of_thread.get(None, [])
        if later := bisect_right(candidates, node["ts"], key=lambda position: runs[position]["ts"]):
            run = runs[position := candidates[later - 1]]
            if node["ts"] <= run["ts"] + run["dur"]:
                owned.setdefault(position, []).append(node)
    return owned


def _describe(node: Event) -> dict[str, Any]:
    name, details = node["name"].removesuffix(SUFFIX), node["args"]

    def shapes(key: str) -> tuple[tuple[int, ...], ...] | None:
        return tuple(tuple(shape) for tensor in details[key] for shape in tensor.values()) if key in details else None

    return {
        "workload": name,
        "layer": name,
        "type": details.get("op_name"),
        "backend": details.get("provider"),
        "fused": (),
        "input_shapes": shapes("input_type_shape"),
        "output_shapes": shapes("output_type_shape"),
        "dtype": next((dtype for tensor in details.get("input_type_shape", ()) for dtype in tensor), None),
        "bytes": sum(int(details[key]) for key in SIZES) if details.keys() >= set(SIZES) else None,
        "sources": tuple(_earlier_names(name)) or (name,),
    }


def _earlier_names(name: str) -> Iterator[str]:
    """Yield the name repeatedly, each time with one more of the optimizer's suffixes removed.

    Any of these may be the name in the model file, because that name can itself end like a suffix.
    """
    while (shorter := RENAMED.sub("", name, count=1)) not in (name, ""):
        yield (name := shorter)
