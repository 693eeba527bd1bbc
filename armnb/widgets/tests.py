"""This module defines the LayerTests widget."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from traitlets import Dict, Unicode, observe

from armnb.editing.forms import parse
from armnb.errors import Error
from armnb.graph import Array
from armnb.layers.checks import require_holds
from armnb.layertests import catalog
from armnb.layertests.catalog import Case
from armnb.layertests.errors import distances
from armnb.layertests.runner import BOTH, Backends, Row, as_frame, by_label, check, is_wrong, result_row
from armnb.runtime import compile
from armnb.widgets.base import Widget, script
from armnb.widgets.grids import grid
from armnb.widgets.jobs import Job
from armnb.widgets.pictures import results_picture

UPDATE_S = 0.15

Cell = tuple[str, int, int]
"""An input's name, and a row and a column of its grid."""


@dataclass(frozen=True)
class Filters:
    """Filters narrow the list of cases, in addition to the pattern. An empty text matches everything."""

    layer: str = ""
    dtype: str = ""
    status: str = ""
    hidden_backends: Sequence[str] = ()


@dataclass(frozen=True)
class OpenCase:
    case: Case
    backend: str
    typed: dict[Cell, str]
    """The text that the user typed into the case's inputs, valid or not."""


class LayerTests(Widget):
    """LayerTests runs the layer tests that match a filter, and shows any case in full. `results` is their frame."""

    _esm = script("grids", "tests")
    pattern = Unicode().tag(sync=True)
    """The filter by name: a pattern such as "Less*Uint8*", or a word of a case's name or of its layer's type."""
    _listing = Dict().tag(sync=True, pictured=True)
    _progress = Dict().tag(sync=True, pictured=True)
    _detail = Dict().tag(sync=True)

    def __init__(self, pattern: str = "", backends: Backends = BOTH) -> None:
        self._backends, self._filters = by_label(backends), Filters()
        self._rows: list[Row] = []
        self._open: OpenCase | None = None
        super().__init__()
        self.pattern = pattern
        self._list()
        self._report(0)

    @property
    def results(self) -> pd.DataFrame:
        """Return the latest run's frame, as `armnb.layertests.run` gives it.

        During a run, it has the results so far.
        """
        return as_frame(self._rows.copy())

    def run(self) -> "LayerTests":
        """Run the cases that match `pattern` on every backend, wait until they end, and return the widget."""
        if not (cases := self._matching()):
            raise catalog.no_such_case(self.pattern)
        if self._job:
            raise Error("the tests are still running; press Stop first")
        self._run([name for name, _, _ in cases], list(self._backends), Job())
        return self

    def choose(self, test: str, backend: str | None = None) -> None:
        """Show a case's inputs and results, as a click on it does."""
        if backend and backend not in self._backends:
            raise Error(f"backend must be one of {', '.join(self._backends)}")
        self._show(OpenCase(catalog.case(test), backend or next(iter(self._backends)), {}))

    def picture(self) -> Figure:
        """Return a figure of the counts, which a notebook shows where the widget cannot run."""
        return results_picture(self.results, len(self._listing["cases"]))

    # ---- The list ----

    def _matching(self) -> list[tuple[str, str, str]]:
        wanted = self.pattern.strip() or "*"
        names = set(catalog.names(wanted))
        return [case for case in catalog.listing() if case[0] in names or case[1].lower() == wanted.lower()] or [
            case for case in catalog.listing() if wanted.lower() in case[1].lower()
        ]

    @observe("pattern")
    def _list(self, change: object = None) -> None:
        every, filters = catalog.listing(), self._filters
        self._listing = {
            "cases": [
                [name, layer, dtype]
                for name, layer, dtype in self._matching()
                if filters.layer in ("", layer) and filters.dtype in ("", dtype)
            ],
            "layers": sorted({layer for _, layer, _ in every}),
            "dtypes": sorted({dtype for _, _, dtype in every}),
            "backends": list(self._backends),
            "filters": vars(filters),
        }

    def _run(self, names: Sequence[str], labels: Sequence[str], job: Job) -> Callable[[], None]:
        """Run the chosen tests. Results are shown as they arrive, so the returned function has nothing to do."""
        rows: list[Row] = []
        self._rows, total, shown_at = rows, len(names) * len(labels), 0.0
        try:
            for name, label in product(names, labels):
                if job.is_stopped or time.monotonic() > shown_at + UPDATE_S:
                    job.step("Running the tests", len(rows), total)
                    self._report(total)
                    shown_at = time.monotonic()
                rows.append(result_row(catalog.case(name), self._backends[label], label))
        finally:
            self._report(total)
        return lambda: None

    def _report(self, total: int) -> None:
        rows = [[test, backend, status, reason] for test, backend, status, *_, reason in self._rows]
        self._progress = {"rows": rows, "total": total}

    # ---- One case ----

    def _show(self, opened: OpenCase) -> None:
        self._open, case = opened, opened.case
        try:
            case = _edited(case, opened.typed)
            verdict = self._verdict(case, opened.backend)
        except Error as error:  # show the error, as any verdict would be for other inputs than the visible ones
            verdict = {"status": "invalid", "reason": str(error), "outputs": []}
        inputs = [grid("input", tensor, case.inputs[tensor.name]) for tensor in case.network.inputs]
        for shown in inputs:
            for (name, row, column), text in opened.typed.items():
                if name == shown["name"] and verdict["status"] == "invalid":
                    shown["texts"][row][column] = text
        self._detail = verdict | {
            "test": case.name,
            "backend": opened.backend,
            "edited": bool(opened.typed),
            "layers": [repr(node.layer) for node in case.nodes],
            "inputs": inputs,
        }

    def _verdict(self, case: Case, backend: str) -> dict[str, Any]:
        outcome, outputs = check(case, self._backends[backend]), []
        for tensor in case.network.outputs:
            expected, actual = case.expected[tensor.name], outcome.actual.get(tensor.name)
            if actual is None:
                outputs.append([grid("expected", tensor, expected)])
                continue
            sides = {"expected": expected, "actual": actual, "difference": distances(actual, expected)}
            wrong = is_wrong(case, tensor, actual)
            outputs.append([grid(title, tensor, values, wrong) for title, values in sides.items()])
        return {"status": outcome.status, "reason": outcome.reason, "outputs": outputs}

    # ---- The browser's messages ----

    def _on_filter(self, pattern: str | None = None, **filters: Any) -> None:
        with self.hold_sync():
            self._filters = replace(self._filters, **filters)
            self.pattern = self.pattern if pattern is None else pattern
            self._list()

    def _on_run(self) -> None:
        names = [name for name, _, _ in self._listing["cases"]]
        labels = [label for label in self._backends if label not in self._filters.hidden_backends]
        if not names or not labels:
            raise Error("no test matches the filters" if labels else "tick at least one backend")
        self._start("Running the tests", partial(self._run, names, labels))

    def _on_open(self, test: str, backend: str) -> None:
        self.choose(test, backend)

    def _on_type(self, name: str, row: int, column: int, text: str) -> None:
        assert self._open
        self._show(replace(self._open, typed=self._open.typed | {(name, row, column): text}))

    def _on_again(self) -> None:
        assert self._open
        self._show(self._open)


def _edited(case: Case, typed: dict[Cell, str]) -> Case:
    """Return the case with the typed inputs, and with CpuRef's results for them as the expected outputs."""
    if not typed:
        return case
    inputs: dict[str, Array] = {name: array.copy() for name, array in case.inputs.items()}
    for (name, row, column), text in typed.items():
        array, value = inputs[name], parse(text)
        require_holds(array.dtype, value)
        with np.errstate(over="ignore"):
            array.flat[row * (array.shape[-1] if array.ndim else 1) + column] = value
    expected = compile(case.network, "CpuRef", optimize=False).run(inputs)
    return replace(case, inputs=inputs, expected=dict(expected))
