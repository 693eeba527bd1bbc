"""A quicker way to call a model with small variables, such as one that listens to a stream of audio.

Such a model computes for a few microseconds, and Python takes longer than that to make and to point at an array for
each variable. So here the variables stay where they are. A run writes their new values to spare arrays, and one call
into C then copies those over.
"""

from itertools import starmap

import numpy as np

from armnb._native import ffi, lib
from armnb.graph import Array
from armnb.runtime.arena import FIRST_ARRAY
from armnb.runtime.calls import Call, Token
from armnb.runtime.execution import BYTES, RegionPlan, pointer_to
from armnb.runtime.plan import Plan
from armnb.runtime.state import State


class Stream:
    """Runs one plan with one model's state. The state's lock lets only one call at a time use the arena."""

    def __init__(self, region: RegionPlan, state: State) -> None:
        self._region, self._store, self._arena = region, state.store, region.borrow_arena()
        self._present = [slot.present for slot in state.slots.values()]
        self._spare = [np.empty_like(slot.present) for slot in state.assigned]
        self._output_types = region.output_types[: len(region.output_types) - len(self._spare)]
        first_variable = FIRST_ARRAY + len(region.template.region.inputs) - len(self._present)
        self._first_output = first_variable + len(self._present)
        for first, arrays in (
            (first_variable, self._present),
            (self._first_output + len(self._output_types), self._spare),
        ):
            for base, array in enumerate(arrays, first):
                self._arena.bases[base] = pointer_to(BYTES, array)
        pairs = zip(state.assigned, self._spare, strict=True)
        moves = [(pointer_to(slot.present), pointer_to(spare), spare.nbytes) for slot, spare in pairs]
        self._moves = ffi.new("armnb_move[]", moves)

    @classmethod
    def of(cls, plan: Plan, state: State) -> "Stream | None":
        """Return a stream if the plan is one unbroken run of C steps, and its variables and results are small."""
        region, is_small = plan.native_region(), all(slot.stays_in_place for slot in state.slots.values())
        return cls(region, state) if region and is_small and not region.has_large_results else None

    def run(self, inputs: list[Array], token: Token, call: Call | None) -> list[Array]:
        """Return the outputs for checked inputs, and advance the state."""
        outputs = list(starmap(np.empty, self._output_types))
        with self._store.lock:
            bases = self._arena.bases
            for base, array in enumerate(inputs, FIRST_ARRAY):
                bases[base] = pointer_to(BYTES, array)
            for base, array in enumerate(outputs, self._first_output):
                bases[base] = pointer_to(BYTES, array)
            self._region.run_in(self._arena, [*inputs, *self._present, *outputs, *self._spare], token, call)
            lib.armnb_move_all(self._moves, len(self._spare))
        return outputs
