"""This module has the Engine protocol, which is all that the profiler and the widgets know of a compiled model."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from armnb.errors import Error
from armnb.graph import Array, Network
from armnb.runtime.inputs import Inputs

if TYPE_CHECKING:
    from armnb.profiling.conditions import Conditions
    from armnb.profiling.profile import Profile
    from armnb.profiling.trace import Trace

ENGINES = ("armnb", "onnxruntime", "litert")

Log = list[Any]
"""A Log has an entry for each timed call, with its `start` and `end` in nanoseconds and its size in `nbytes`."""


def require_engine(name: object) -> None:
    """Raise an error unless `name` is the name of an engine."""
    if name not in ENGINES:
        raise Error(f"an engine is one of {', '.join(map(repr, ENGINES))}, not {name!r}")


@runtime_checkable
class Engine(Protocol):
    """An Engine runs a Network, and can tell where the time went."""

    source: Network
    """The network as it was given. The engine takes the same inputs."""
    threads: int

    def run(self, inputs: Inputs = ()) -> dict[str, Array]:
        """Return the outputs by name."""

    def profile(self, inputs: Inputs | None = None, runs: int = 20, warmup: int = 2) -> "Profile":
        """Time every workload in `runs` inferences."""

    def cancel(self) -> None:
        """Make the calls that are running in other threads raise `armnb.Cancelled`."""

    def rehearsal(self, inputs: Inputs) -> Callable[[Log | None], None]:
        """Return a function that runs these inputs once, and leaves any state as it is.

        If the function is given a log, it adds its call to the log.
        """

    def logging(self, log: Log) -> AbstractContextManager[None]:
        """Return a context in which every call of `run`, from any thread, is added to the log."""

    def trace(
        self, log: Sequence[Any], warmup: int, conditions: "Conditions | None", inputs: Inputs | None = None
    ) -> "Trace":
        """Return the tables of a log's calls. If all calls had the same `inputs`, the engine may examine the inputs."""
