"""This module defines PeerModel, the base class of the models that ONNX Runtime and LiteRT run."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar

from armnb import writers
from armnb.engines.tracing import Call, trace_of
from armnb.errors import Cancelled, Error, InputError, UnsupportedError, blaming
from armnb.graph import Array, Network, Output, shapes
from armnb.profiling import Conditions, Profile, Recording
from armnb.profiling.peers.work import Layers
from armnb.profiling.record import record
from armnb.profiling.trace import Trace
from armnb.runtime import compile
from armnb.runtime.engine import Log
from armnb.runtime.inputs import InputReader, Inputs
from armnb.runtime.results import named
from armnb.runtime.samples import Sizes, sample_inputs
from armnb.writers.graph import Graph

if TYPE_CHECKING:
    import pandas as pd


class PeerModel(ABC):
    """A PeerModel is a network that ONNX Runtime or LiteRT runs. It is made by `armnb.compile(net, engine=...)`.

    Calls from several threads run one at a time.
    """

    engine: ClassVar[str]
    runtime: ClassVar[str]
    format_name: ClassVar[str]

    def __init__(self, net: Network, threads: int, optimize: bool, has_own_threads: bool) -> None:
        self.source = net = copy.copy(net)
        """The network as it was given."""
        self.threads, self.backends = threads, (self.runtime,)
        self._optimize, self._has_own_threads = optimize, has_own_threads
        self._reader, self._lock, self._cancellations = InputReader(net), threading.RLock(), 0
        self._logs: tuple[Log, ...] = ()
        self._aliases = {
            alias: node.output.name
            for node in net.nodes
            if isinstance(node.layer, Output) and node.layer.alias
            for alias in (node.layer.alias, *node.layer.more_aliases)
        }
        self._folder = TemporaryDirectory(prefix="armnb-")
        self._written: Graph | None = None
        self.file = self._model_file()
        """The path of the file that the runtime runs: the file that the network came from, or a temporary file."""
        with self._translating(UnsupportedError, "cannot load the model"):
            self._open()

    def _model_file(self) -> Path:
        own, path = self.source.source_file, Path(self._folder.name, f"model.{self.format_name}")
        if own and own.format == self.format_name:
            if own.path:
                return own.path
            path.write_bytes(own.read())
            return path
        with blaming(f"engine={self.engine!r}"):
            self._written = writers.translate(self.source, self.format_name)
        writers.write(self._written, self.format_name, path)
        return path

    # ---- What a runtime provides ----

    @abstractmethod
    def _open(self) -> None:
        """Load the file into the runtime, with any state at its initial values."""

    @abstractmethod
    def _compute(self, arrays: list[Array]) -> list[Array]:
        """Return the outputs in order, and advance any state."""

    @abstractmethod
    def _timed(self, arrays: list[Array]) -> Call:
        """Run once with the profiler on, without changing the state that `_compute` uses."""

    def _complete(self, calls: Sequence[Call]) -> list[str]:
        """Fill in any executions that the calls still lack. Return notes for the reader of the profile."""
        return []

    # ---- Running ----

    def run(self, inputs: Inputs = ()) -> dict[str, Array]:
        """Run the model, and return its outputs by name. Give a mapping by name, a list in order, or one array."""
        arrays = self._read(inputs)
        with self._lock, self._translating(InputError, "cannot run these inputs"):
            call = self._timed(arrays) if self._logs else None
            outputs = self._compute(arrays)
            for log in self._logs:
                log.append(call)
        return named(zip((tensor.name for tensor in self.source.outputs), outputs, strict=True), self._aliases)

    def __call__(self, *inputs: Any) -> Any:
        """Return the output array, or a tuple of them, for the inputs in order."""
        holds_all = len(inputs) == 1 and isinstance(inputs[0], Mapping)
        outputs = tuple(self.run(inputs[0] if holds_all else inputs).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def reset(self) -> None:
        """Put the model's state, if it has any, back to its initial values."""
        if self.source.variables:
            with self._lock:
                self._open()

    def cancel(self) -> None:
        """Make a profile that another thread is taking raise `armnb.Cancelled` after its current run."""
        self._cancellations += 1

    def _read(self, inputs: Inputs) -> list[Array]:
        arrays, tensors = self._reader.read(inputs), self._reader.tensors
        given = {tensor.name: array.shape for tensor, array in zip(tensors, arrays, strict=True)}
        shapes.check_inputs({tensor.name: tensor.shape for tensor in tensors}, given)
        return arrays

    @contextmanager
    def _translating(self, kind: type[Error], what: str) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # each runtime has exceptions of its own
            raise kind(f"{self.runtime} {what}: {error}") from None

    # ---- Profiling ----

    def profile(
        self, inputs: Inputs | None = None, runs: int = 20, warmup: int = 2, sizes: Sizes | None = None
    ) -> Profile:
        """Time each of the runtime's kernels, and name it after the layers whose work it does. See `Model.profile`."""
        if inputs is not None and sizes is not None:
            raise InputError("give either inputs or sizes=, since inputs have their own sizes")
        inputs = sample_inputs(self.source, sizes) if inputs is None else inputs
        return record(self, self.rehearsal(inputs), inputs, runs, warmup)

    def record(self, warmup: int = 0) -> Recording:
        """Return a context for `with model.record() as recording:`.

        Each call in the block runs twice: once for its results, and once with the profiler on.
        """
        return Recording(self, warmup)

    @property
    def workloads(self) -> "pd.DataFrame":
        """Return a frame with a row for each workload, in running order. This runs the model once to find them."""
        columns = ["workload", "layer", "type", "backend", "kernel", "fused", "reason"]
        return self.profile(runs=1, warmup=0).workloads[columns]

    def rehearsal(self, inputs: Inputs) -> Callable[[Log | None], None]:
        """Return a function that runs these inputs once, and leaves the state as it is.

        If that function is given a log, it adds the timed call to the log.
        """
        arrays, cancellations = self._read(inputs), self._cancellations

        def rehearse(log: Log | None) -> None:
            if self._cancellations != cancellations:
                raise Cancelled("the call was cancelled")
            with self._lock, self._translating(InputError, "cannot run these inputs"):
                call = self._timed(arrays)
            if log is not None:
                log.append(call)

        return rehearse

    @contextmanager
    def logging(self, log: Log) -> Iterator[None]:
        """Return a context in which every call, from any thread, is timed and added to the log."""
        with self._lock:
            self._logs += (log,)
        try:
            yield
        finally:
            with self._lock:
                self._logs = tuple(other for other in self._logs if other is not log)

    def trace(
        self, log: Sequence[Call], warmup: int, conditions: Conditions | None, inputs: Inputs | None = None
    ) -> Trace:
        """Return the Trace of a log's calls."""
        with self._lock:
            notes = [*self._complete(log), *(self._written.notes if self._written else ())]
        return trace_of(self.source, self._layers, self.runtime, self.threads, log, warmup, conditions, notes)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.source)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model as its network and options. A copy is compiled again, and starts from the initial state."""
        threads = self.threads if self._has_own_threads else None
        return partial(compile, threads=threads, optimize=self._optimize, engine=self.engine), (self.source,)

    def __repr__(self) -> str:
        return f"<Model {self.source.name!r} on {self.runtime}, threads={self.threads}>"
