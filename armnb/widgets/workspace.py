"""This module defines Workspace, which holds a graph, the settings to run it with, and its measurements.

The GraphBuilder and the Workbench draw everything from the Workspace. A measurement remembers which graph it was taken
of, and is shown only while that is the current graph. So nothing has to be cleared when the graph changes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from armnb.backends import BackendSpec
from armnb.editing import Sketch
from armnb.editing.items import Item
from armnb.engines import PeerModel
from armnb.errors import GraphError
from armnb.graph import Network
from armnb.profiling import Comparison, Profile
from armnb.quantizing import quantization_report, quantize
from armnb.runtime import Model, compile
from armnb.runtime.inputs import Inputs
from armnb.runtime.samples import sample_inputs
from armnb.widgets.graph.colouring import Colouring
from armnb.widgets.jobs import LOCK, Job

BY_TYPE, BY_BACKEND, BY_TIME, BY_ERROR, BY_CHANGE = "type", "backend", "time", "quantization error", "change in time"
RUNS_KEPT = 8


@dataclass(frozen=True)
class Settings:
    """Settings holds the options for compiling and profiling."""

    backends: tuple[BackendSpec, ...] = ("CpuAcc", "CpuRef")
    threads: int | None = None
    runs: int = 20
    optimize: bool = True
    engine: str = "armnb"


@dataclass
class Attachments:
    """Attachments holds what the user gave for one opened model. Undoing the opening of another model restores it."""

    inputs: Inputs | None = None
    colourings: dict[str, Colouring] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Subject:
    """A Subject is the graph, inputs and settings of a measurement. It is immutable, so background work can read it."""

    items: Mapping[str, Item]
    network: Network
    inputs: Inputs | None
    settings: Settings

    def compiled(self, job: Job) -> Model | PeerModel:
        job.step("Compiling")
        settings = self.settings
        backends = settings.backends if settings.engine == "armnb" else Settings.backends
        return compile(self.network, backends, settings.threads, settings.optimize, engine=settings.engine)


@dataclass(frozen=True, eq=False)
class Run:
    subject: Subject
    profile: Profile
    label: str


class Workspace:
    """A Workspace holds a sketch, its settings and its measurements.

    Code that changes `sketch` directly must call `changed()` afterwards. The Workspace's own methods do that already.
    """

    def __init__(self, sketch: Sketch, inputs: Inputs | None) -> None:
        self.sketch, self.settings = sketch, Settings()
        self.runs: list[Run] = []
        """The latest few runs, of any graph, the oldest first."""
        self.model: Model | PeerModel | None = None
        """The model of the latest run."""
        self.listeners: list[Callable[[], None]] = []
        self._attachments = WeakKeyDictionary({sketch.opening: Attachments(inputs)})
        self._measured: dict[str, tuple[Subject, Colouring]] = {}
        self._comparison: Comparison | None = None
        self._wanted_colour, self._run_count = BY_TYPE, 0

    def changed(self) -> None:
        with LOCK:
            for listener in self.listeners:
                listener()

    # ---- The graph and its settings ----

    @property
    def attachments(self) -> Attachments:
        return self._attachments.setdefault(self.sketch.opening, Attachments())

    def open(self, net: Network, source: str = "", inputs: Inputs | None = None) -> None:
        self.sketch.open(net, source)
        self.attachments.inputs = inputs
        self.changed()

    def configure(self, **settings: Any) -> None:
        self.settings = replace(self.settings, **settings)
        self.changed()

    def require_no_problems(self) -> None:
        for name, problem in self.sketch.problems.items():
            raise GraphError(f"first fix or delete layer {name!r}: {problem}")

    def subject(self) -> Subject:
        """Return the current graph, ready to run. Raise a GraphError if the graph is unfinished."""
        self.require_no_problems()
        if not self.sketch.network.outputs:
            raise GraphError("the graph has no output yet; choose its last layer, and add an Output")
        return Subject(self.sketch.items, self.sketch.network, self.attachments.inputs, self.settings)

    def _is_present(self, subject: Subject) -> bool:
        is_same_graph = subject.items is self.sketch.items and subject.inputs is self.attachments.inputs
        then, now = subject.settings, self.settings
        return is_same_graph and (then.backends, then.engine) == (now.backends, now.engine)

    # ---- Runs ----

    @property
    def run(self) -> Run | None:
        """Return the latest run if it was of the current graph, and otherwise None."""
        return self.runs[-1] if self.runs and self._is_present(self.runs[-1].subject) else None

    @property
    def comparison(self) -> Comparison | None:
        """Return the Comparison of the current run with an earlier run, if one was chosen."""
        return self._comparison if self.run else None

    def profile(self, subject: Subject, job: Job) -> Callable[[], None]:
        """Compile and profile without changing the workspace. Return a function that stores the result."""
        model = subject.compiled(job)
        with job.running(model):
            job.step(f"Timing {subject.settings.runs} runs")
            profile = model.profile(subject.inputs, subject.settings.runs)
        colourings = {
            BY_TIME: time_colouring(profile),
            BY_BACKEND: Colouring(profile.workloads, "backend"),
        }

        def keep() -> None:
            self._run_count += 1
            how = f"{' then '.join(model.backends)}, threads={model.threads}"
            label = f"{self._run_count}: {profile.name}, {how}"
            if not subject.settings.optimize:
                label += ", not optimized"
            self.runs = [*self.runs, Run(subject, profile, label)][-RUNS_KEPT:]
            self.model, self._comparison = model, None
            self._keep(subject, colourings, BY_TIME)

        return keep

    def compare_with(self, earlier: Profile | None) -> None:
        """Compare the current run, as b, with an earlier profile, as a. None ends the comparison."""
        self._comparison = Comparison(earlier, self.run.profile) if earlier and self.run else None
        self.choose_colour(BY_CHANGE if self._comparison else BY_TIME)

    # ---- Colours ----

    @property
    def colourings(self) -> dict[str, Colouring]:
        """Return the colourings that are valid for the current graph, by name."""
        found = {name: colouring for name, (subject, colouring) in self._measured.items() if self._is_present(subject)}
        if self.comparison:
            found[BY_CHANGE] = Colouring(self.comparison.layers, "difference_us")
        return found | self.attachments.colourings

    @property
    def colour_choices(self) -> list[str]:
        return list(dict.fromkeys([BY_TYPE, BY_BACKEND, BY_TIME, BY_ERROR, *self.colourings]))

    @property
    def colour(self) -> str:
        """Return the name of the colouring in use."""
        return self._wanted_colour if self._wanted_colour in self.colourings else BY_TYPE

    def choose_colour(self, colour: str) -> None:
        self._wanted_colour = colour
        self.changed()

    def measure(self, colour: str, subject: Subject, job: Job) -> Callable[[], None]:
        """Compute a colouring without changing the workspace. Return a function that shows it."""
        if colour == BY_TIME:
            return self.profile(subject, job)
        if colour == BY_BACKEND:
            colouring = Colouring(subject.compiled(job).workloads, "backend")
        else:
            colouring = _quantization_errors(subject, job)
        return lambda: self._keep(subject, {colour: colouring}, colour)

    def _keep(self, subject: Subject, colourings: Mapping[str, Colouring], colour: str) -> None:
        self._measured |= {name: (subject, colouring) for name, colouring in colourings.items()}
        self.choose_colour(colour)


def time_colouring(profile: Profile) -> Colouring:
    """Colour each layer by its time. Another runtime may spread one layer over several workloads."""
    workloads = profile.workloads
    return Colouring(workloads.assign(median_us=workloads.groupby("layer").median_us.transform("sum")), "median_us")


def _quantization_errors(subject: Subject, job: Job) -> Colouring:
    samples = [sample_inputs(subject.network) if subject.inputs is None else subject.inputs]
    job.step("Quantizing", 0, 2)
    quantized = quantize(subject.network, samples)
    job.step("Measuring each layer's error", 1, 2)
    report = quantization_report(subject.network, quantized, samples, seconds=0)
    return Colouring(report.layers.assign(fused=report.comparison.b.workloads.fused), "own_error")
