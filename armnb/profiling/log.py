"""This module turns a model's log of calls into a Trace."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from armnb.backends import Workload
from armnb.graph import Array
from armnb.graph.substitution import Substitution
from armnb.profiling.clocks import Columns, RegionRuns, spans
from armnb.profiling.conditions import Conditions
from armnb.profiling.machine import this_machine
from armnb.profiling.statistics import statistics
from armnb.profiling.subnormals import with_subnormals
from armnb.profiling.trace import Trace, table, table_of_rows
from armnb.profiling.workloads import Work, layer_rows, workload_row
from armnb.runtime import Model
from armnb.runtime.calls import Call, LayerEvent, RegionEvent, Sizing
from armnb.runtime.formulas import Formulas
from armnb.runtime.template import Template

MOST_REMEASUREMENTS = 3
WORK = [field.name for field in fields(Work)]

_remeasurements = count(1)


def read_log(
    model: Model, log: Sequence[Call], warmup: int, conditions: Conditions | None, inputs: list[Array] | None = None
) -> Trace:
    """Return the Trace of a log.

    Each calling thread is given `model.threads` consecutive thread numbers: one for itself, and then its workers'.
    """
    reader = _Reader(model, sorted(log, key=lambda call: call.start), warmup)
    trace = Trace(
        model.source.name,
        "armnb",
        **reader.tables(),
        thread_count=model.threads,
        machine=this_machine(model.cores),
        conditions=conditions,
    )
    if _beats_a_limit(trace) and next(_remeasurements) <= MOST_REMEASUREMENTS:
        trace = replace(trace, machine=this_machine(model.cores, measure_again=True))
    return with_subnormals(trace, model, [entry.workload for entry in reader.entries], inputs)


def _beats_a_limit(trace: Trace) -> bool:
    """Return whether a workload was faster than the machine's limit.

    If so, the limits must have been measured while the core was slow or disturbed.
    """
    each_alone = np.arange(len(trace.workloads))
    return bool((statistics(trace.workloads, trace.timed, each_alone, trace.machine).of_limit > 1).any())


@dataclass
class _Entry:
    """An _Entry is a workload of the profile. It is listed once, however many sizes and programs it ran with."""

    workload: Workload
    parent: str | None
    latest: Substitution
    steady: Substitution


class _Reader:
    """A _Reader collects the executions of all calls in any order, and sorts them at the end."""

    def __init__(self, model: Model, calls: Sequence[Call], warmup: int) -> None:
        self.model, self.calls, self.warmup, self.origin = model, calls, warmup, calls[warmup].start
        self.callers = pd.factorize(pd.Series([call.thread for call in calls], dtype=object))[0] * model.threads
        self.entries: list[_Entry] = []
        self._rows: dict[str, int] = {}
        self._parts: dict[str, list[Columns]] = {"executions": [], "threads": [], "kernels": []}
        self._execution_count = 0
        self._template_rows: dict[Template, Array] = {}

        regions: dict[Template, dict[tuple[Sizing, int], list[tuple[int, RegionEvent]]]] = defaultdict(dict)
        layers: list[tuple[int, LayerEvent]] = []
        for number, call in enumerate(calls):
            for event in call.events:
                if isinstance(event, LayerEvent):
                    layers.append((number, event))
                else:
                    runs = regions[event.sizing.template].setdefault((event.sizing, len(event.clock)), [])
                    runs.append((number, event))
        for template, groups in regions.items():
            self._read_region(template, list(groups.values()))
        self._read_layers(layers)

    def _row(self, workload: Workload, parent: str | None, latest: Substitution, steady: Substitution) -> int:
        if (row := self._rows.setdefault(workload.name, len(self.entries))) == len(self.entries):
            self.entries.append(_Entry(workload, parent, latest, steady))
        return row

    def _read_region(self, template: Template, groups: Sequence[Sequence[tuple[int, RegionEvent]]]) -> None:
        """Read the times of one region's runs. Each group has the runs of one plan."""
        region, sizings = template.region, [group[0][1].sizing for group in groups]
        seen = zip(region.symbols, zip(*(sizing.sizes for sizing in sizings), strict=True), strict=True)
        steady = Substitution({symbol: values[0] for symbol, values in seen if len(set(values)) == 1})
        _, last_event = max((group[-1] for group in groups), key=lambda numbered: numbered[0])
        latest = Substitution(dict(zip(region.symbols, last_event.sizing.sizes, strict=True)))
        rows = np.array([self._row(workload, region.parent, latest, steady) for workload in region.workloads])
        self._template_rows[template] = rows
        formulas = Formulas(region.symbols)
        places = np.array([formulas.places(vars(Work.of(workload)).values()) for workload in region.workloads])
        for sizing, group in zip(sizings, groups, strict=True):
            numbers, events = np.array([number for number, _ in group]), [event for _, event in group]
            clock = np.frombuffer(b"".join([event.clock for event in events]), np.int64)
            clock = clock.reshape(len(events), -1, template.step_count, 2) - self.origin
            runs = RegionRuns(sizing, clock, self.callers[numbers], self._execution_count)
            work = np.array(formulas.evaluate(sizing.sizes), np.int64)[places]
            by_workload = dict(zip(WORK, work.T, strict=True)) | {"workload": rows}
            by_workload["threads"] = np.maximum.reduceat(sizing.step_threads, template.first_steps)
            by_run = {"call": numbers, "repeats": np.array([event.repeats for event in events])}
            self._add_executions(
                runs.executions()
                | {name: np.tile(values, len(events)) for name, values in by_workload.items()}
                | {name: np.repeat(values, len(rows)) for name, values in by_run.items()}
            )
            self._parts["threads"].append(runs.threads())
            self._parts["kernels"].append(runs.kernels())

    def _read_layers(self, events: Sequence[tuple[int, LayerEvent]]) -> None:
        rows = [
            (number, self._row(event.workload, event.parent, event.sized, Substitution({})), event.start - self.origin,
             event.end - event.start, event.repeats, 1, *astuple(Work.of(event.workload)))
            for number, event in events
        ]  # fmt: skip
        if rows:
            names = "call", "workload", "start", "duration", "repeats", "threads", *WORK
            self._add_executions(dict(zip(names, np.array(rows, np.int64).T, strict=True)))

    def _add_executions(self, columns: Columns) -> None:
        self._parts["executions"].append(columns)
        self._execution_count += len(columns["start"])

    def _joined(self, name: str) -> Columns:
        parts = [part for part in self._parts[name] if part]
        return {key: np.concatenate([part[key] for part in parts]) for key in (parts[0] if parts else ())}

    def tables(self) -> dict[str, Any]:
        """Return the trace's tables.

        The workloads, and `self.entries`, are put in the order in which they first ran.
        """
        executions = self._joined("executions")
        # A child's name starts with its parent's name, so a longer name means deeper nesting.
        depths = np.array([len(entry.parent or "") for entry in self.entries])
        order = np.lexsort((depths[executions["workload"]], executions["start"], executions["call"]))
        executions = {name: values[order] for name, values in executions.items()}
        executions["workload"], first_ran = pd.factorize(executions["workload"])
        self.entries = [self.entries[row] for row in first_ran]
        new_positions = np.argsort(order)

        def parts_of_executions(name: str) -> pd.DataFrame:
            parts = table(name, self._joined(name))
            parts["execution"] = new_positions[parts.execution]
            return parts.sort_values("execution", kind="stable", ignore_index=True)

        workloads = self._workloads(executions)
        return {
            "workloads": workloads,
            "inferences": self._inferences(),
            "executions": self._executions(executions, workloads),
            "threads": parts_of_executions("threads"),
            "kernels": parts_of_executions("kernels"),
            "layers": table_of_rows("layers", layer_rows(self.model.source, [e.workload for e in self.entries])),
            "tensors": table_of_rows("tensors", self._tensor_rows(np.argsort(first_ran))),
        }

    def _workloads(self, executions: Columns) -> pd.DataFrame:
        """Return the table of workloads.

        Each workload gets the operations and bytes of its latest execution, and the most threads of any execution.
        """
        nodes = {node.name: node for node in self.model.source.nodes}
        by_workload = pd.DataFrame({name: executions[name] for name in (*WORK, "threads")}).groupby(
            executions["workload"]
        )
        figures = by_workload[WORK].last().assign(threads=by_workload.threads.max()).to_dict("records")
        rows = (workload_row(e.workload, e.latest, e.steady, nodes) | {"parent": e.parent} for e in self.entries)
        return table_of_rows("workloads", (row | each for row, each in zip(rows, figures, strict=True)))

    def _inferences(self) -> pd.DataFrame:
        starts, ends = np.array([(call.start, call.end) for call in self.calls]).T - self.origin
        return table(
            "inferences",
            spans(starts, ends)
            | {"inference": np.arange(len(self.calls)) - self.warmup, "thread": self.callers}
            | {"plan": [call.plan_ns for call in self.calls], "sizes": [tuple(c.sizes.items()) for c in self.calls]},
        )

    def _executions(self, executions: Columns, workloads: pd.DataFrame) -> pd.DataFrame:
        columns = {name: executions[name] for name in ("workload", "start", "duration")}
        columns["inference"] = executions["call"] - self.warmup
        for name in "operations", "bytes":
            work = executions[name] * executions["repeats"]
            if (work != workloads[name].to_numpy(np.int64)[executions["workload"]]).any():
                columns[name] = work
        if (executions["repeats"] > 1).any():
            columns["repeats"] = executions["repeats"]
        return table("executions", columns)

    def _tensor_rows(self, new_rows: Array) -> Iterator[dict[str, Any]]:
        """Yield a row for each tensor in the arenas of the latest call."""
        events = self.calls[-1].events
        sizings = {event.sizing.template: event.sizing for event in events if isinstance(event, RegionEvent)}
        for template, sizing in sizings.items():
            rows, numbers = new_rows[self._template_rows[template]], template.formulas.evaluate(sizing.sizes)
            for tensor, block in template.layout.blocks(np.array(numbers, np.int64)).items():
                lifetime = {"first": rows[block.first], "last": rows[block.last]}
                yield {"tensor": tensor.name, "offset": block.offset, "bytes": block.size} | lifetime
