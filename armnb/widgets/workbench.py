"""This module defines the Workbench, which puts the other widgets together under a bar for running a model."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets
from matplotlib.figure import Figure
from traitlets import Dict

from armnb import engines, examples
from armnb.backends import BackendSpec, as_backends
from armnb.backends.native.cpu import core_count
from armnb.display.text import duration
from armnb.errors import Error
from armnb.files import PathLike
from armnb.formats import load
from armnb.graph import Network
from armnb.layers.checks import items
from armnb.layertests.runner import Backends
from armnb.profiling import Comparison, Profile
from armnb.profiling.trace import BUSY_NOTE
from armnb.runtime import Model
from armnb.runtime.inputs import Inputs
from armnb.widgets.base import Widget, script
from armnb.widgets.builder import GraphBuilder
from armnb.widgets.jobs import Job
from armnb.widgets.record import Recorded
from armnb.widgets.tests import LayerTests
from armnb.widgets.timeline import Timeline
from armnb.widgets.workspace import Settings, Workspace

EXAMPLES: dict[str, Callable[[], Network]] = {
    "example: digits": examples.digits,
    "example: digits in int8": lambda: examples.digits("int8"),
    "example: MobileNetV2, random weights": examples.mobilenet_v2,
    "an empty graph": Network,
}
SUFFIXES = (".tflite", ".onnx", ".armnb")
SUMMARIZED = 3
USUAL = Settings().backends


class Controls(Widget):
    """Controls is the bar at the top. It shows the workspace's model and settings, and keeps no copy of them."""

    _esm = script("controls")
    _bar = Dict().tag(sync=True)

    def __init__(
        self, workspace: Workspace, own_backends: Sequence[BackendSpec], select: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._workspace, self._select = workspace, select
        self.backend_choices = [*((backend, *USUAL) for backend in own_backends), USUAL, USUAL[:1], USUAL[1:]]
        self._openers: dict[str, Callable[[], Network]] = {}
        """A function that reopens each model that has been shown, by the model's entry in the list."""
        workspace.listeners.append(self._draw)
        self._draw()

    def _draw(self) -> None:
        workspace, sketch, settings = self._workspace, self._workspace.sketch, self._workspace.settings
        source = sketch.opening.source or sketch.opening.name
        if not sketch.is_edited and source not in EXAMPLES:
            is_file = bool(sketch.opening.source) and os.path.isfile(source)
            self._openers[source] = partial(load, source, strict=False) if is_file else partial(copy, sketch.network)
        files = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in SUFFIXES)
        if settings.backends not in self.backend_choices:
            self.backend_choices.append(settings.backends)
        comparison = workspace.comparison
        self._bar = {
            "models": list(dict.fromkeys([*self._openers, *files, *EXAMPLES])),
            "model": source,
            "edited": sketch.is_edited,
            "backend_choices": _labels(self.backend_choices),
            "backends": self.backend_choices.index(settings.backends),
            "engines": engines.installed(),
            "engine": settings.engine,
            "threads": settings.threads or core_count(),
            "runs": settings.runs,
            "optimize": settings.optimize,
            "summary": _summary(workspace),
            "earlier": [run.label for run in workspace.runs[-2::-1]] if workspace.run else [],
            "compared": next((run.label for run in workspace.runs if comparison and run.profile is comparison.a), ""),
        }

    def _on_choose(self, model: str) -> None:
        opener = (EXAMPLES | self._openers).get(model, partial(load, model, strict=False))
        self._start(f"Opening {model}", lambda job: partial(self._workspace.open, opener(), model))

    def _on_set(self, name: str, value: Any) -> None:
        if name == "backends":
            value = self.backend_choices[int(value)]
        elif name not in ("optimize", "engine"):
            if not value.strip().isdecimal() or int(value) < 1:
                raise Error(f"{name} must be a whole number of at least 1, not {value!r}")
            value = int(value)
        self._workspace.configure(**{name: value})

    def _on_run(self) -> None:
        self._start("Running", partial(self._workspace.profile, self._workspace.subject()))

    def _on_select(self, layer: str) -> None:
        self._select(layer)

    def _on_compare(self, label: str) -> None:
        self._workspace.compare_with(next((run.profile for run in self._workspace.runs if run.label == label), None))


def _summary(workspace: Workspace) -> dict[str, Any] | None:
    """Return a one-line summary of the result, since the timeline is usually below the edge of the window."""
    if comparison := workspace.comparison:
        rows = comparison.layers.head(SUMMARIZED)
        signs = ["+" if difference > 0 else "" for difference in rows.difference_us]
        layers = [
            [row.layer, sign + duration(row.difference_us)] for row, sign in zip(rows.itertuples(), signs, strict=True)
        ]
        return {"text": f"{comparison.headline}. Changed most:", "layers": layers}
    if run := workspace.run:
        layers = [[row.layer, f"{row.share:.0%}"] for row in run.profile.summary().head(SUMMARIZED).itertuples()]
        busy = BUSY_NOTE * run.profile.is_busy
        return {"text": f"{duration(run.profile.latency_us)} an inference{busy}. Slowest:", "layers": layers}
    return None


def _labels(choices: Sequence[Sequence[BackendSpec]]) -> list[str]:
    labels = [" then ".join(backend.name for backend in as_backends(choice)) for choice in choices]
    return [
        f"{label} #{labels[: place + 1].count(label)}" if label in labels[:place] else label
        for place, label in enumerate(labels)
    ]


class Workbench(Recorded, ipywidgets.VBox):  # type: ignore[misc]
    """A Workbench lets you choose a model, backends and threads, and press Run to profile it.

    A layer that is selected in the graph or the timeline is highlighted in both. `net` is a Network or the path of a
    model. `inputs` replace the random data, and `backends` adds your own backends to the choices.

    Its parts are `builder`, `timeline` and `tests`. `model` and `profile` hold the latest run's results.
    """

    def __init__(
        self, net: Network | PathLike | None = None, inputs: Inputs | None = None, backends: Backends = ()
    ) -> None:
        own = as_backends(backends) if items(backends) else []
        self.builder = GraphBuilder(examples.digits() if net is None else net, inputs)
        self.timeline, self.tests = Timeline(None), LayerTests(backends=[*own, *USUAL])
        self.timeline.height = 260
        self._workspace = self.builder.workspace
        self._controls = Controls(self._workspace, own, self.timeline.select)
        self.builder.backends = self._controls.backend_choices[0]

        pages = [ipywidgets.VBox([self.builder, self.timeline]), self.tests]
        super().__init__([self._controls, ipywidgets.Tab(pages, titles=["Model", "Layer tests"])])
        self.add_class("armnb-bench")
        self._shown: Profile | Comparison | None = None
        self._workspace.listeners.append(self._show_the_run)
        ipywidgets.link((self.builder, "selected"), (self.timeline, "selected"))

    @property
    def network(self) -> Network:
        """Return the builder's current Network."""
        return self.builder.network

    @property
    def model(self) -> Model | engines.PeerModel | None:
        """Return the model of the latest run, or None before the first run."""
        return self._workspace.model

    @property
    def profile(self) -> Profile | None:
        """Return the profile of the latest run, or None before the first run."""
        return self._workspace.runs[-1].profile if self._workspace.runs else None

    @property
    def comparison(self) -> Comparison | None:
        """Return the Comparison of the latest run (b) with an earlier run (a), or None if none was chosen."""
        return self._workspace.comparison

    def run(
        self,
        backends: Backends | None = None,
        threads: int | None = None,
        runs: int = 20,
        optimize: bool = True,
        engine: str = "armnb",
    ) -> "Workbench":
        """Do what the Run button does, and return the widget. The bar then shows these settings."""
        chosen = self._controls.backend_choices[0] if backends is None else items(backends)
        settings = Settings(chosen, threads, runs, optimize, engine)
        keep = self._workspace.profile(replace(self._workspace.subject(), settings=settings), Job())
        self._workspace.settings = settings  # set only now, so that a failed run leaves the bar unchanged
        keep()
        return self

    def compare(self, earlier: Profile | None = None) -> "Workbench":
        """Show what changed from an earlier profile, by default the run before, to the latest run."""
        if not self._workspace.run or (earlier is None and len(self._workspace.runs) < 2):
            raise Error("there is nothing to compare yet; run, change the model or a setting, and run again")
        if not isinstance(earlier, Profile | None):
            raise Error(f"compare takes a Profile, not {type(earlier).__name__}")
        self._workspace.compare_with(earlier or self._workspace.runs[-2].profile)
        return self

    def wait(self) -> None:
        """Wait for any background work that a button started."""
        for part in self.parts():
            part.wait()

    def parts(self) -> list[Widget]:
        """Return the widgets that make up the Workbench, from top to bottom."""
        return [self._controls, self.builder, self.timeline, self.tests]

    def picture(self) -> Figure:
        """Return a figure of the timeline, or of the graph before a run, for a notebook where the widget cannot run."""
        return (self.timeline if self.timeline.profiles else self.builder).picture()

    def _show_the_run(self) -> None:
        run = self._workspace.run
        if (shown := self._workspace.comparison or (run.profile if run else None)) is not self._shown:
            self._shown = shown
            self.timeline.show(shown)
