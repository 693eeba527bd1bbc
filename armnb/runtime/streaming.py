"""This module speeds up repeated calls of a tiny model, such as one that listens to a stream of audio.

Such a model computes for a few microseconds. Python takes longer than that to give C the address of each input, output
and variable. So here all those addresses stay fixed, and the few bytes are copied in and out instead.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray  # a name of this module is found faster than an attribute of numpy

from armnb._native import ffi, lib
from armnb.graph import Array
from armnb.runtime.arena import FIRST_ARRAY
from armnb.runtime.calls import Call, Token
from armnb.runtime.execution import BYTES, RegionPlan, pointer_to
from armnb.runtime.plan import Plan
from armnb.runtime.state import LARGEST_IN_PLACE, State, Store

MOST_CYCLES = 1_000_000  # in a longer run, the few microseconds that a Stream saves do not count


class Stream:
    """A Stream runs one plan in an arena of its own, for one call at a time."""

    def __init__(self, plan: Plan, region: RegionPlan, state: State | None) -> None:
        self.plan = plan
        self._region, self._arena = region, region.borrow_arena()
        self._has_state, self._store = state is not None, state.store if state else Store()
        variables, assigned = ([*state.slots.values()], state.assigned) if state else ([], [])
        self._inputs = [
            (tensor.name, tensor.dtype, shape, np.empty(shape, tensor.dtype))
            for tensor, shape in zip(plan.program.inputs, plan.input_shapes, strict=False)
        ]
        results = [np.empty(shape, dtype) for shape, dtype in region.output_types]
        self._outputs = results[: len(results) - len(assigned)]
        self._arrays = [*(array for *_, array in self._inputs), *(slot.present for slot in variables), *results]
        for base, array in enumerate(self._arrays, FIRST_ARRAY):
            self._arena.bases[base] = pointer_to(BYTES, array)
        # A run writes the variables' new values to spare arrays, so a run that fails leaves the state as it was.
        pairs = zip(assigned, results[len(self._outputs) :], strict=True)
        self._moves = ffi.new(
            "armnb_move[]", [(pointer_to(s.present), pointer_to(new), new.nbytes) for s, new in pairs]
        )
        self._arena.call.moves, self._arena.call.move_count = self._moves, len(assigned)
        self.has_one_input_and_output = len(self._inputs) == len(self._outputs) == 1
        self._execute = partial(lib.armnb_execute, region.steps, 0, region.template.step_count, self._arena.call)

    @classmethod
    def of(cls, plan: Plan, state: State | None) -> "Stream | None":
        """Return a Stream if the plan is one short run of C steps on small arrays, and else None."""
        region = plan.native_region()
        if region is None or region.has_large_results or region.step_field("cycles").sum() > MOST_CYCLES:
            return None
        tensors = [*plan.program.inputs, *(slot.tensor for slot in (state.slots.values() if state else ()))]
        sizes = (np.prod(shape) * x.dtype.itemsize for x, shape in zip(tensors, plan.input_shapes, strict=True))
        return cls(plan, region, state) if max(sizes, default=0) <= LARGEST_IN_PLACE else None

    def run_one(self, inputs: Any, token: Token) -> Array | None:
        """Return the only output of a plan with one input, for a call that is not recorded.

        This is `run` without its loops and lists, which cost a tiny model about 6% of its time. Return None where `run`
        would, and also if the input comes in a list or a tuple.
        """
        name, dtype, shape, copy = self._inputs[0]
        x = inputs.get(name) if type(inputs) is dict and len(inputs) == 1 else inputs
        lock = self._store.lock
        if type(x) is not ndarray or x.dtype is not dtype or x.shape != shape or lock.locked():
            return None
        with lock:
            copy[...] = x
            return None if self._execute(token) else self._outputs[0].copy()

    def run(self, inputs: Any, token: Token, call: Call | None) -> list[Array] | None:
        """Return the outputs, and advance any state.

        Return None if the inputs are not exactly what the plan takes, if another thread is using the Stream, or if the
        run did not finish. The model then makes an ordinary call, which also reports any error.
        """
        by_name, lock = type(inputs) is dict, self._store.lock
        if not by_name and type(inputs) is not tuple:
            inputs = inputs if type(inputs) is list else (inputs,)
        if len(inputs) != len(self._inputs) or (not self._has_state and lock.locked()):
            return None
        with lock:
            position = 0
            for name, dtype, shape, copy in self._inputs:
                x = inputs.get(name) if by_name else inputs[position]
                if type(x) is not ndarray or x.dtype is not dtype or x.shape != shape:
                    return None
                copy[...] = x
                position += 1  # noqa: SIM113 (enumerate is slower)
            if call is not None:
                call.sizes = self.plan.sizes
                self._region.run_in(self._arena, self._arrays, token, call)
            elif self._execute(token):
                return None
            outputs = self._outputs
            return [outputs[0].copy()] if len(outputs) == 1 else [array.copy() for array in outputs]
