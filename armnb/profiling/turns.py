"""This module runs two models in short turns, so that any other activity on the machine affects both equally."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from armnb.errors import blaming
from armnb.profiling.conditions import Conditions, Watch
from armnb.profiling.profile import Profile
from armnb.profiling.record import running_seconds
from armnb.runtime import Engine
from armnb.runtime.engine import Log
from armnb.runtime.inputs import Inputs
from armnb.runtime.samples import sample_inputs

LEAST_ROUNDS = 8
MOST_ROUNDS_A_SECOND = 200
TURN_S = 0.002
MOST_RUNS_IN_A_TURN = 20
SELF_WARMING_S = 0.1  # a run this long is not affected by what the other model left in the caches


class _Side:
    def __init__(self, model: Engine, inputs: Inputs | None) -> None:
        given = sample_inputs(model.source) if inputs is None else _quantized_for(model, inputs)
        self.model, self._rehearse = model, model.rehearsal(given)
        self.log: Log = []
        self._rehearse(self.log)
        seconds = running_seconds(self.log)
        if seconds < SELF_WARMING_S:
            self._rehearse(self.log)
            seconds = running_seconds(self.log[1:])
        self._warmup, self._needs_warming = len(self.log), seconds < SELF_WARMING_S
        self.runs_in_a_turn = int(np.clip(TURN_S / seconds, 1, MOST_RUNS_IN_A_TURN))

    def take_turn(self) -> None:
        if self._needs_warming:
            self._rehearse(None)
        for _ in range(self.runs_in_a_turn):
            self._rehearse(self.log)

    def profile(self, conditions: Conditions) -> Profile:
        return Profile(self.model.trace(self.log, self._warmup, conditions))


def in_turns(a: Engine, b: Engine, inputs: Inputs | None, seconds: float) -> tuple[Profile, Profile, int]:
    """Return a profile of each model, and the number of rounds. Which model runs first in a round is random."""
    with blaming("model a"):
        first = _Side(a, inputs)
    with blaming("model b"):
        second = _Side(b, inputs)
    watch, start, rounds, rng = Watch(), time.perf_counter(), 0, np.random.default_rng()
    while rounds < LEAST_ROUNDS or (rounds < MOST_ROUNDS_A_SECOND * seconds and time.perf_counter() < start + seconds):
        for side in (first, second)[:: rng.choice([1, -1])]:
            side.take_turn()
        rounds += 1
    conditions = watch.read(time.perf_counter() - start)
    return first.profile(conditions), second.profile(conditions), rounds


def _quantized_for(model: Engine, inputs: Inputs) -> Inputs:
    """Quantize float inputs where a model wants integers, so that the same inputs serve both models."""
    tensors = model.source.inputs

    def stored(tensor: Any, value: Any) -> Any:
        is_real = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        return tensor.quantize(value) if is_real and tensor and tensor.quantization else value

    if isinstance(inputs, Mapping):
        by_name = {tensor.name: tensor for tensor in tensors}
        return {name: stored(by_name.get(name), value) for name, value in inputs.items()}
    values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    return list(map(stored, tensors, values)) if len(values) == len(tensors) else inputs
