"""Runs a model along the same path as `Model.run`, or listens to the user's own calls, and keeps the timestamps."""

import math
import threading
from numbers import Integral
from typing import Self

from armnb.errors import Error
from armnb.graph import Array
from armnb.graph.limits import limits, require_memory
from armnb.profiling.conditions import Conditions, Watch
from armnb.profiling.log import read_log
from armnb.profiling.profile import Profile
from armnb.profiling.subnormals import with_subnormals_in_data
from armnb.runtime import Model
from armnb.runtime.plan import Entry, Plan, Token

ENTRY_BYTES = 400
COPIES = 6  # of a run's timestamps, while the tables are made of them

_attaching = threading.Lock()


def require_count(what: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{what} is a whole number of at least {least}, not {value!r}")


def running_seconds(log: list[Entry]) -> float:
    return sum(end - start for _, _, start, end, _ in log) / 1e9


def record(model: Model, plan: Plan, arrays: list[Array], token: Token, runs: int, warmup: int) -> Profile:
    require_count("runs", runs, 1)
    require_count("warmup", warmup, 0)
    log: list[Entry] = []
    watch, logs = Watch(), (log,)
    each = ENTRY_BYTES + COPIES * 8 * math.prod(plan.clock_shape)
    for _ in range(fitting := min(warmup + runs, limits.total_bytes // each)):
        plan.run(arrays, token, logs)
    if fitting < warmup + runs:  # not checked at first, since a vast count is also a way to say "until I stop it"
        require_memory((warmup + runs) * each, f"a profile of {warmup + runs:,} runs")
    trace = read_log(model, log, warmup, watch.read(running_seconds(log)))
    inputs = arrays[: len(model.network.inputs)]  # the model's state follows them
    return Profile(with_subnormals_in_data(trace, model, list(plan.schedule.workloads), inputs))


class Recording:
    """Times a model's calls, from any thread, while its `with` block runs. Made by `Model.record`."""

    def __init__(self, model: Model, warmup: int) -> None:
        require_count("warmup", warmup, 0)
        self._model, self._warmup = model, warmup
        self._log: list[Entry] = []
        self._conditions: Conditions | None = None
        self._profile: Profile | None = None

    def __enter__(self) -> Self:
        self._log, self._conditions, self._profile, self._watch = [], None, None, Watch()
        with _attaching:
            self._model._logs += (self._log,)
        return self

    def __exit__(self, *error: object) -> None:
        with _attaching:
            self._model._logs = tuple(log for log in self._model._logs if log is not self._log)
        self._log = self._log.copy()  # a call that is still running would add to the old list
        self._conditions = self._watch.read(running_seconds(self._log))

    @property
    def profile(self) -> Profile:
        """The calls that finished inside the block; while that runs, those so far."""
        if self._profile:
            return self._profile
        if len(log := self._log.copy()) <= self._warmup:
            apart = f" beyond the {self._warmup} of the warm-up" if self._warmup else ""
            raise Error(f"no call was recorded{apart}; run the model inside `with model.record() as recording:`")
        profile = Profile(read_log(self._model, log, self._warmup, self._conditions))
        self._profile = profile if self._conditions else None
        return profile

    def __repr__(self) -> str:
        return f"<Recording of {self._model.network.name!r}: {len(self._log)} calls>"
