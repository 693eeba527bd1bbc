"""This module records timestamps, either by running a model as `Model.run` does or from the user's own calls."""

from collections.abc import Callable
from numbers import Integral
from typing import Self

from armnb.errors import Error
from armnb.graph.limits import limits, require_memory
from armnb.profiling.conditions import Conditions, Watch
from armnb.profiling.profile import Profile
from armnb.runtime import Engine
from armnb.runtime.engine import Log
from armnb.runtime.inputs import Inputs

COPIES = 10  # about how many copies of a run's timestamps exist while the tables are built


def require_whole_number(what: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{what} must be a whole number of at least {least}, not {value!r}")


def running_seconds(log: Log) -> float:
    """Return the total time of all calls in a log, in seconds."""
    return sum(call.end - call.start for call in log) / 1e9


def record(engine: Engine, rehearse: Callable[[Log], None], inputs: Inputs, runs: int, warmup: int) -> Profile:
    """Return the profile of `runs` calls of `rehearse`, which the engine made for these inputs."""
    require_whole_number("runs", runs, 1)
    require_whole_number("warmup", warmup, 0)
    log: Log = []
    watch = Watch()
    rehearse(log)
    each = COPIES * log[0].nbytes
    for _ in range(1, fitting := min(warmup + runs, limits.total_bytes // each)):
        rehearse(log)
    if fitting < warmup + runs:  # checked late, as a huge count can also mean "run until I interrupt"
        require_memory((warmup + runs) * each, f"a profile of {warmup + runs:,} runs")
    return Profile(engine.trace(log, warmup, watch.read(running_seconds(log)), inputs))


class Recording:
    """A Recording times a model's calls, from any thread, while its `with` block runs. It is made by `Model.record`."""

    def __init__(self, model: Engine, warmup: int) -> None:
        require_whole_number("warmup", warmup, 0)
        self._model, self._warmup = model, warmup
        self._log: Log = []
        self._conditions: Conditions | None = None
        self._profile: Profile | None = None

    def __enter__(self) -> Self:
        self._log, self._conditions, self._profile, self._watch = [], None, None, Watch()
        self._logging = self._model.logging(self._log)
        self._logging.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._logging.__exit__(None, None, None)
        self._log = self._log.copy()  # a call that is still running would add to the old list
        self._conditions = self._watch.read(running_seconds(self._log))

    @property
    def profile(self) -> Profile:
        """Return the Profile of the calls that finished inside the block. Inside the block, it has the calls so far."""
        if self._profile:
            return self._profile
        if len(log := self._log.copy()) <= self._warmup:
            apart = f" beyond the {self._warmup} of the warm-up" if self._warmup else ""
            raise Error(f"no call was recorded{apart}; run the model inside `with model.record() as recording:`")
        profile = Profile(self._model.trace(log, self._warmup, self._conditions))
        self._profile = profile if self._conditions else None
        return profile

    def __repr__(self) -> str:
        return f"<Recording of {self._model.source.name!r}: {len(self._log)} calls>"
