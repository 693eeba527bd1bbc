"""This module completes a region's C steps for the sizes of one call, and runs them.

A RegionPlan is read-only. All that changes during a run is in an arena, which each call borrows.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from armnb._native import ffi, lib
from armnb.backends import Workload, reference
from armnb.backends.steps import WORD, word_of
from armnb.errors import Cancelled, Error, out_of_memory
from armnb.graph import Array, Tensor
from armnb.graph.limits import require_memory
from armnb.graph.substitution import Substitution
from armnb.runtime import handover, recycling
from armnb.runtime.arena import FIRST_ARRAY, Arena
from armnb.runtime.calls import Call, RegionEvent, Sizing, Token
from armnb.runtime.memory import align
from armnb.runtime.schedule import LateWorkload
from armnb.runtime.template import Shapes, Template, Unfit
from armnb.runtime.words import STEP, STEP_WORDS

BYTES = ffi.typeof("char[]")
pointer_to, new_array = ffi.from_buffer, np.empty


class RegionPlan:
    """A RegionPlan is a region's template, with the numbers for one set of sizes filled in.

    `earlier` has the values of the earlier regions' symbols, and `arriving` the shapes of the tensors that give this
    region its own sizes.
    """

    def __init__(self, template: Template, earlier: tuple[int, ...], arriving: Shapes) -> None:
        self.template, self.sizes = template, template.bind(earlier, arriving)
        self.numbers, self.output_types = template.evaluate(self.sizes, arriving)
        self.substitution = Substitution(dict(zip(template.region.symbols, self.sizes, strict=True)))
        self.offsets, self.arena_size = template.layout.offsets(self.numbers)
        self.words, self._tables = template.words.filled(self.numbers, self.offsets, self.substitution.values)

        count, threads = template.step_count, template.options.threads
        self.steps = ffi.cast(STEP, self.words.ctypes.data)
        costs = ffi.cast("armnb_cost *", self.words.ctypes.data + WORD * template.words.first_cost)
        self.threads = lib.armnb_choose_threads(self.steps, costs, count, threads, handover.measured())
        self.scratch_size = align(lib.armnb_scratch_size(self.steps, costs, count))
        self.sizing = Sizing(template, self.sizes, self.step_field("threads").astype(np.int16))
        needed = self.arena_size + self.threads * self.scratch_size + int(self.numbers[template.result_bytes])
        require_memory(needed, "one run of the model", beside=template.kept_bytes)
        self.has_large_results = int(self.numbers[template.result_bytes]) >= recycling.LEAST_BYTES
        self._idle, self._segments = template.idle_arenas, template.segments

    def step_field(self, name: str) -> Array:
        """Return one field of every step, such as "items"."""
        return self.words[word_of(STEP, name) :: STEP_WORDS][: self.template.step_count]

    def borrow_arena(self) -> Arena:
        """Return an arena that is fitted to this plan. No other call uses it until `give_back`."""
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = self.template.new_arena()
        if arena.steps is not self.steps:
            arena.fit(self.steps, self.arena_size, self.scratch_size, self.threads)
        return arena

    def give_back(self, arena: Arena) -> None:
        """Let other calls use a borrowed arena."""
        self._idle.append(arena)

    def run(self, inputs: Sequence[Array], token: Token, call: Call | None = None) -> list[Array]:
        """Return the region's outputs for checked inputs. A `call` gets the timestamps."""
        arena = self.borrow_arena()
        try:
            if self.has_large_results:
                outputs = [memory.array(*kind) for memory, kind in zip(arena.results, self.output_types, strict=True)]
            else:
                outputs = [new_array(shape, dtype) for shape, dtype in self.output_types]
            arrays, bases, base = [*inputs, *outputs], arena.bases, FIRST_ARRAY
            for array in arrays:
                bases[base] = pointer_to(BYTES, array)
                base += 1
            self.run_in(arena, arrays, token, call)
            return outputs
        except MemoryError as error:
            raise out_of_memory(error) from None
        finally:
            self._idle.append(arena)

    def run_in(self, arena: Arena, arrays: list[Array], token: Token, call: Call | None) -> None:
        """Run in a borrowed arena whose bases point to `arrays`, which are the inputs and then the outputs."""
        if call is None:
            self._execute(arena, arrays, token, None)
            return
        arena.call.thread_times = arena.thread_times
        try:
            self._execute(arena, arrays, token, call)
        finally:
            arena.call.thread_times = ffi.NULL
        clock = arena.clock[: 1 + self.threads] if self.threads > 1 else arena.times
        call.add(RegionEvent(self.sizing, clock.tobytes()))

    def _execute(self, arena: Arena, arrays: list[Array], token: Token, call: Call | None) -> None:
        for segment in self._segments:
            begin, end = segment.begin, segment.end
            if segment.in_python is None:
                while (status := lib.armnb_execute(self.steps, begin, end, arena.call, token)) == lib.ARMNB_PAUSED:
                    begin = arena.call.position
                if status:
                    self._fail(status, self.template.owners[arena.call.position], arena, arrays)
            else:
                require_not_cancelled(token, segment.in_python)
                arena.times[begin, 0] = lib.armnb_now()
                self._run_in_python(segment.in_python, arena, arrays, token, call)
                arena.times[begin, 1] = lib.armnb_now()

    def _run_in_python(
        self, workload: Workload, arena: Arena, arrays: list[Array], token: Token, call: Call | None
    ) -> None:
        operands = [self._view(tensor, arena, arrays) for tensor in workload.inputs]
        for operand in operands:  # other layers and the caller still need these values
            operand.flags.writeable = False
        if isinstance(workload, LateWorkload):
            results: Sequence[Array] = workload.runner.run(operands, self.substitution.values, token, call)
        else:
            assert workload.function is not None
            results = workload.function(operands)
        for tensor, result in zip(workload.outputs, results, strict=True):
            target = self._view(tensor, arena, arrays)
            if isinstance(workload, LateWorkload) and result.shape != target.shape:
                raise Unfit(f"{workload.main} gave another shape than its rule did for symbolic sizes")
            target[...] = result

    def _fail(self, status: int, workload: Workload, arena: Arena, arrays: list[Array]) -> NoReturn:
        node = workload.main
        if status == lib.ARMNB_CANCELLED:
            raise _cancelled(workload)
        # C reports only that the data is bad. CpuRef meets the same fault, and raises an error that explains it.
        reference.evaluate(self.substitution.node(node), [self._view(tensor, arena, arrays) for tensor in node.inputs])
        raise Error(f"{node}: an operand holds a value that the layer cannot take")

    def _view(self, tensor: Tensor, arena: Arena, arrays: list[Array]) -> Array:
        region, shape = self.template.region, self.substitution.tensor(tensor).sizes
        owner = region.owner(tensor)
        if (position := self.template.layout.positions.get(owner)) is not None:
            return np.ndarray(shape, tensor.dtype, arena.memory, self.offsets[position])
        if owner.value is None or owner in region.array_positions:
            return arrays[region.array_positions[owner]].reshape(shape)
        return owner.value.reshape(shape)


def require_not_cancelled(token: Token, workload: Workload) -> None:
    """Raise Cancelled if the call was cancelled. The C executor makes the same check before each step."""
    if token[0]:
        raise _cancelled(workload)


def _cancelled(workload: Workload) -> Cancelled:
    return Cancelled(f"the run was cancelled before {workload.main}")
