"""The LayerTests widget."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from traitlets import Dict, List, Unicode

from armnb.backends import Backend, as_backends
from armnb.editing.forms import parse
from armnb.errors import Error
from armnb.layers.checks import require_holds
from armnb.layertests import catalog
from armnb.layertests.catalog import Case
from armnb.layertests.errors import distances
from armnb.layertests.runner import BOTH, Backends, Row, as_frame, check, is_wrong, result_row
from armnb.runtime import compile
from armnb.widgets.base import Widget, script
from armnb.widgets.grids import grid
from armnb.widgets.pictures import results_picture

UPDATE_S = 0.15


class LayerTests(Widget):
    """Runs the layer tests that match a filter, and shows any one of them in full. `results` is the frame."""

    _esm = script("grids", "tests")
    pattern = Unicode().tag(sync=True)
    """The filter by name: a word, or a pattern such as "Less*Uint8*"."""
    _cases = List[Any]().tag(sync=True)
    _backend_names = List[str]().tag(sync=True)
    _progress = Dict().tag(sync=True, pictured=True)
    _detail = Dict().tag(sync=True)

    def __init__(self, pattern: str = "", backends: Backends = BOTH) -> None:
        self._backends = as_backends(backends)
        super().__init__()
        self.pattern, self._backend_names = pattern, [backend.name for backend in self._backends]
        self._cases = catalog.listing()
        self._rows: list[Row] = []
        self._stopping, self._running = threading.Event(), threading.Lock()
        self._open: tuple[Case, Backend, bool] | None = None
        self._report(0, is_running=False)

    @property
    def results(self) -> pd.DataFrame:
        """The latest run, as `armnb.layertests.run` gives it; while that goes on, its results so far."""
        return as_frame(self._rows.copy())

    def run(self) -> "LayerTests":
        """Run what matches `pattern` on every backend, and wait for the end. Returns the widget, to be shown."""
        if not (names := catalog.names(self.pattern or "*")):
            raise catalog.no_such_case(self.pattern)
        self._begin()
        self._run(names, self._backends)
        return self

    def choose(self, test: str, backend: str | None = None) -> None:
        """Show a case's inputs and results, as choosing it does."""
        self._show(catalog.case(test), self._named([backend])[0] if backend else self._backends[0], is_edited=False)

    def picture(self) -> Figure:
        """The counts, as a notebook shows them where the widget cannot run."""
        return results_picture(self.results, len(catalog.names(self.pattern or "*")))

    def _named(self, names: Sequence[str]) -> list[Backend]:
        if not (found := [backend for backend in self._backends if backend.name in names]):
            raise Error(f"choose a backend out of {', '.join(self._backend_names)}")
        return found

    def _begin(self) -> None:
        if not self._running.acquire(blocking=False):
            raise Error("the tests are still running; press Stop first")
        self._stopping.clear()

    def _run(self, names: Sequence[str], backends: Sequence[Backend]) -> None:
        self._rows, total, shown_at = [], len(names) * len(backends), 0.0
        try:
            for name, backend in product(names, backends):
                if self._stopping.is_set():
                    break
                if time.monotonic() > shown_at + UPDATE_S:
                    self._report(total, is_running=True)
                    shown_at = time.monotonic()
                self._rows.append(result_row(catalog.case(name), backend))
        finally:
            self._running.release()
            self._report(total, is_running=False)

    def _report(self, total: int, is_running: bool) -> None:
        rows = [[test, backend, status, reason] for test, backend, status, *_, reason in self._rows]
        self._progress = {"rows": rows, "total": total, "running": is_running}

    def _show(self, case: Case, backend: Backend, is_edited: bool) -> None:
        outcome, outputs = check(case, backend), []
        for tensor in case.network.outputs:
            expected, actual = case.expected[tensor.name], outcome.actual.get(tensor.name)
            if actual is None:
                outputs.append([grid("expected", tensor, expected)])
                continue
            sides = {"expected": expected, "actual": actual, "difference": distances(actual, expected)}
            outputs.append(
                [grid(title, tensor, values, is_wrong(case, tensor, actual)) for title, values in sides.items()]
            )
        self._open = case, backend, is_edited
        self._detail = {
            "test": case.name,
            "backend": backend.name,
            "status": outcome.status,
            "reason": outcome.reason,
            "edited": is_edited,
            "layers": [repr(node.layer) for node in case.nodes],
            "inputs": [grid("input", tensor, case.inputs[tensor.name]) for tensor in case.network.inputs],
            "outputs": outputs,
        }

    def _on_run(self, names: list[str], backends: list[str]) -> None:
        """On a thread of its own, or the Stop button's message would wait for the end."""

        def run() -> None:
            with self.reporting():
                self._run(names, chosen)

        chosen = self._named(backends)
        self._begin()
        threading.Thread(target=run, daemon=True).start()

    def _on_stop(self) -> None:
        self._stopping.set()

    def _on_open(self, test: str, backend: str) -> None:
        self.choose(test, backend)

    def _on_rerun(self, edits: list[list[Any]]) -> None:
        """Each edit is an input's name, a row, a column and a text. No one knows the result but CpuRef."""
        assert self._open
        case, backend, is_edited = self._open
        inputs = {name: array.copy() for name, array in case.inputs.items()}
        for name, row, column, text in edits:
            array, value = inputs[name], parse(text)
            require_holds(array.dtype, value)
            with np.errstate(over="ignore"):
                array.flat[row * (array.shape[-1] if array.ndim else 1) + column] = value
        expected = compile(case.network, "CpuRef", optimize=False).run(inputs) if edits else case.expected
        self._show(replace(case, inputs=inputs, expected=dict(expected)), backend, is_edited or bool(edits))
