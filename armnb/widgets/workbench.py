"""The Workbench: the three other widgets together."""

from pathlib import Path
from typing import Any

import ipywidgets
from matplotlib.figure import Figure
from traitlets import Dict, List

from armnb import examples
from armnb.backends import as_backends
from armnb.backends.native.cpu import core_count
from armnb.files import PathLike
from armnb.formats import load
from armnb.graph import Network
from armnb.layers.checks import items
from armnb.layertests.runner import Backends
from armnb.profiling import Profile
from armnb.runtime import Model, compile
from armnb.runtime.inputs import Inputs
from armnb.widgets.base import Widget, script
from armnb.widgets.builder import GraphBuilder
from armnb.widgets.colouring import Colouring
from armnb.widgets.record import Recorded
from armnb.widgets.tests import LayerTests
from armnb.widgets.timeline import Timeline

EXAMPLES = {
    "example: digits": examples.digits,
    "example: digits in int8": lambda: examples.digits("int8"),
    "example: MobileNetV2, random weights": examples.mobilenet_v2,
    "an empty graph": Network,
}
SUFFIXES = (".tflite", ".onnx", ".armnb")


class Controls(Widget):
    """The bar at the top, with the findings of the latest run."""

    _esm = script("controls")
    _options = Dict().tag(sync=True)
    _findings = List[str]().tag(sync=True)

    def __init__(self, bench: "Workbench") -> None:
        super().__init__()
        self._bench = bench

    def _on_choose(self, model: str) -> None:
        self._bench.builder.network = EXAMPLES[model]() if model in EXAMPLES else load(model, strict=False)
        self._bench.builder.inputs = None

    def _on_run(self, backends: str, **options: Any) -> None:
        try:
            self._bench.run(self._bench._choices[backends], **options)
        finally:
            self.send({"finished": True})


class Workbench(Recorded, ipywidgets.VBox):  # type: ignore[misc]
    """Choose a model, backends and threads, and press Run. A layer chosen in the graph or the timeline shows in both.

    `net` is a Network or the path of a model, `inputs` replace the noise, and `backends` adds your own to the choice.
    The parts are `builder`, `timeline` and `tests`; the latest run leaves `model` and `profile`.
    """

    def __init__(
        self, net: Network | PathLike | None = None, inputs: Inputs | None = None, backends: Backends = ()
    ) -> None:
        own = as_backends(backends) if items(backends) else []
        usual = as_backends(["CpuAcc", "CpuRef"])
        choices = [*([backend, *usual] for backend in own), usual, usual[:1], usual[1:]]
        self._choices = {" then ".join(backend.name for backend in choice): choice for choice in choices}
        self.builder = GraphBuilder(examples.digits() if net is None else net, inputs)
        self.timeline, self.tests = Timeline(None), LayerTests(backends=[*own, *usual])
        self.model: Model | None = None
        self.profile: Profile | None = None
        self.builder.height, self.timeline.height = 400, 260

        self._controls = Controls(self)
        files = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in SUFFIXES)
        self._controls._options = {
            "models": [*files, *EXAMPLES],
            "backends": list(self._choices),
            "cores": core_count(),
        }
        pages = [ipywidgets.VBox([self.builder, self.timeline]), self.tests]
        super().__init__([self._controls, ipywidgets.Tab(pages, titles=["Model", "Layer tests"])])
        self.builder.observe(self._mark_in_timeline, "selected")
        self.timeline.observe(self._mark_in_graph, "_chosen")

    @property
    def network(self) -> Network:
        """The builder's current Network."""
        return self.builder.network

    def run(
        self, backends: Backends | None = None, threads: int | None = None, runs: int = 20, optimize: bool = True
    ) -> "Workbench":
        """What the Run button does. Returns the widget, to be shown."""
        chosen = next(iter(self._choices.values())) if backends is None else as_backends(backends)
        model = compile(self.builder._whole(), chosen, threads, optimize)
        self.model, self.profile = model, (profile := model.profile(self.builder.inputs, runs))
        self.builder.backends = chosen
        measured = {"time": "median_us", "backend": "backend"}
        self.builder._show_measured({name: Colouring(profile.workloads, key) for name, key in measured.items()}, "time")
        self.timeline.show(profile)
        self._controls._findings = profile.findings.text.tolist()
        self._mark_in_timeline(None)
        return self

    def _mark_in_timeline(self, change: object) -> None:
        with self._controls.reporting():
            lane = self.timeline._lane_of(self.builder.selected)
            self.timeline._chosen = {} if lane is None else {"lane": lane}

    def _mark_in_graph(self, change: object) -> None:
        with self._controls.reporting():
            if self.timeline._chosen.get("lane") not in (None, self.timeline._lane_of(self.builder.selected)):
                self.builder.selected = self.timeline.selection.layer.iloc[0]

    def parts(self) -> list[Widget]:
        """The widgets that make up the Workbench, from top to bottom."""
        return [self._controls, self.builder, self.timeline, self.tests]

    def picture(self) -> Figure:
        """The timeline, or before a run the graph, as a notebook shows them where the widget cannot run."""
        return (self.timeline if self.profile else self.builder).picture()
