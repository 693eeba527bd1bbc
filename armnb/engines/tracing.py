"""This module turns another runtime's timed calls into a Trace."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from armnb.graph import Network
from armnb.profiling.conditions import Conditions
from armnb.profiling.machine import this_machine
from armnb.profiling.peers.work import Layers, Timed, in_numbers
from armnb.profiling.trace import Trace, table, table_of_rows
from armnb.profiling.workloads import layer_rows

BYTES_FOR_AN_EXECUTION = 64


class Execution(NamedTuple):
    """An Execution is one run of one kernel.

    Times are in nanoseconds, and `start` counts from the start of its call.
    """

    timed: Timed
    start: float
    duration: float
    parent: Timed | None = None


@dataclass(eq=False)
class Call:
    """A Call is one timed inference in a log."""

    start: int
    end: int
    shapes: tuple[tuple[int, ...], ...]
    executions: list[Execution] = field(default_factory=list)
    pending: Any = None
    """Whatever the runtime needs in order to fill in the executions later."""
    thread: int = field(default_factory=threading.get_ident)

    @property
    def nbytes(self) -> int:
        """Return roughly how many bytes of memory this record takes."""
        return BYTES_FOR_AN_EXECUTION * (1 + len(self.executions))


def trace_of(
    net: Network,
    layers: Layers,
    runtime: str,
    threads: int,
    log: Sequence[Call],
    warmup: int,
    conditions: Conditions | None,
    notes: Sequence[str],
) -> Trace:
    """Return the Trace of a log. A call in which no kernel was timed gets a single workload for the whole call."""
    calls, whole = sorted(log, key=lambda call: call.start), Timed("whole inference", "unknown", runtime)
    origin, rows_of, parents, spans = calls[warmup].start, dict[Timed, int](), {}, []
    for number, call in enumerate(calls):
        for timed, start, duration, parent in call.executions or [Execution(whole, 0, call.end - call.start)]:
            parents[timed] = parent
            spans.append(
                (number - warmup, rows_of.setdefault(timed, len(rows_of)), call.start - origin + start, duration)
            )
    executions = pd.DataFrame(spans, columns=["inference", "workload", "start", "duration"]).round()
    symbols = {shapes: layers.symbols(shapes) for shapes in {call.shapes for call in calls}}
    medians = executions.groupby("workload").duration.median().tolist()
    rows, works = layers.rows(list(rows_of), medians, symbols[calls[-1].shapes])
    for row, timed in zip(rows, rows_of, strict=True):
        parent = parents[timed]
        row |= {"threads": threads, "parent": parent and rows[rows_of[parent]]["workload"]}
    if len(symbols) > 1:
        counts = {shapes: [in_numbers(work, values) for work in works] for shapes, values in symbols.items()}
        each = [counts[calls[number + warmup].shapes][row] for number, row, _, _ in spans]
        executions = executions.assign(**{name: [work[name] for work in each] for name in ("operations", "bytes")})
    inferences = {
        "inference": np.arange(len(calls)) - warmup,
        "thread": pd.factorize(pd.Series([call.thread for call in calls], dtype=object))[0],
        "plan": np.zeros(len(calls)),
        "sizes": [_named_sizes(net, call) for call in calls],
        "start": [call.start - origin for call in calls],
        "duration": [call.end - call.start for call in calls],
    }
    return Trace(
        net.name,
        runtime,
        table_of_rows("workloads", rows),
        table("inferences", inferences),
        table("executions", dict(executions)),
        layers=table_of_rows("layers", layer_rows(net, ())),
        thread_count=threads,
        machine=this_machine(),
        conditions=conditions,
        omissions=tuple(notes),
    )


def _named_sizes(net: Network, call: Call) -> tuple[tuple[str, int], ...]:
    pairs = (
        pair for x, shape in zip(net.inputs, call.shapes, strict=True) for pair in zip(x.size_names, shape, strict=True)
    )
    return tuple({name: size for name, size in pairs if name is not None}.items())
