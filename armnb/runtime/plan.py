"""A plan: a schedule for fixed shapes, laid out in memory and ready to execute.

A plan is read-only. All that changes during a run is in an arena, which each call borrows.
"""

import math
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from armnb._native import ffi, lib
from armnb.backends import reference
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import aligned_empty
from armnb.errors import Cancelled, Error, blaming, out_of_memory
from armnb.graph import Array, Tensor
from armnb.graph.limits import require_memory
from armnb.runtime.memory import align, plan_memory
from armnb.runtime.schedule import Schedule
from armnb.runtime.sharing import thread_counts, worthwhile_pieces

ABSOLUTE, ARENA, FIRST_ARRAY = range(3)
"""A call's bases: none, for constants; the arena; each input; the old and new state, if any; each output."""

USABLE = 0x101  # numpy's flags for C-contiguous and aligned
BYTES = ffi.typeof("char[]")
pointer_to = ffi.from_buffer

Token = Any
"""A C int that is set to cancel the calls that were given it."""

Entry = tuple["Plan", threading.Thread, int, int, bytes]
"""One timed run: its plan, its caller, its start and end in nanoseconds, and its arena's `clock`."""
Logs = Sequence[list[Entry]]


class Arena:
    """The memory of one running call: its tensors, each thread's scratch, and the timestamps."""

    def __init__(self, plan: "Plan") -> None:
        with blaming("one run of the model"):
            self.memory = aligned_empty(plan.arena_size + plan.threads * plan.scratch_size)
        self.clock = np.zeros(plan.clock_shape, np.int64)
        self.times = self.clock[0]
        self.thread_times = ffi.from_buffer("int64_t[]", self.clock[1:]) if plan.threads > 1 else ffi.NULL
        start = ffi.from_buffer(self.memory)
        self.bases = ffi.new("void *[]", FIRST_ARRAY + plan.array_count)
        self.bases[ARENA] = start
        fields = {
            "bases": self.bases,
            "scratch": start + plan.arena_size,
            "scratch_size": plan.scratch_size,
            "threads": plan.threads,
            "cores": plan.cores,
            "times": ffi.from_buffer("int64_t[]", self.times),
            "thread_stride": self.times.size,
        }
        self.call = ffi.new("armnb_call *", fields)


class Plan:
    def __init__(self, schedule: Schedule, threads: int, cores: Sequence[int] = (), reuse_memory: bool = True) -> None:
        self.schedule = schedule
        self.blocks = plan_memory(schedule, reuse_memory)
        self.arena_size = max((block.end for block in self.blocks.values()), default=0)
        first_output = len(schedule.inputs) + len(schedule.state)
        self.array_count = first_output + len(schedule.outputs)
        self._places = {
            tensor: (i, 0) for i, tensor in [*enumerate(schedule.inputs), *enumerate(schedule.outputs, first_output)]
        }
        self._places |= {tensor: (i, 0) for i, tensor in enumerate(schedule.state, len(schedule.inputs))}
        self._input_types = [(tensor.name, tensor.sizes, tensor.dtype) for tensor in schedule.inputs]
        self._output_types = [(tensor.sizes, tensor.dtype) for tensor in schedule.outputs]
        self._idle: list[Arena] = []
        self._followers: list[Any] = []
        self.cores = ffi.new("int[]", list(cores)) if cores else ffi.NULL

        # A workload without steps of its own still gets a blank one, which holds its timestamps.
        steps: list[dict[str, Any]] = []
        self._owners: list[Workload] = []
        self._segments: list[tuple[int, int, Workload | None]] = []
        self.first_steps: list[int] = []
        native = [step for workload in schedule.workloads for step in workload.steps]
        counts = iter(thread_counts(native, threads))
        for workload in schedule.workloads:
            begin = len(steps)
            steps += [self._describe(step, next(counts)) for step in workload.steps] or [{"threads": 1}]
            self._owners += [workload] * (len(steps) - begin)
            self.first_steps.append(begin)
            if workload.function is None and self._segments and self._segments[-1][2] is None:
                begin = self._segments.pop()[0]
            self._segments.append((begin, len(steps), workload if workload.function else None))
        self.step_count = len(steps)
        self.step_threads = [step["threads"] for step in steps]
        self.threads = max(self.step_threads, default=1)
        self.clock_shape = (1 + self.threads * (self.threads > 1), self.step_count, 2)
        """Each step's start and end: first as a whole, then for each thread if there are several."""
        scratch_users = [step for step in native if step.kernel.scratch_size]
        self.scratch_size = align(max((step.kernel.scratch_size(step.params) for step in scratch_users), default=0))
        results = sum(tensor.nbytes for tensor in schedule.outputs)
        require_memory(self.arena_size + self.threads * self.scratch_size + results, "one run of the model")
        self._steps = ffi.new("armnb_step[]", steps)

    def as_they_are(self, inputs: Any) -> list[Array] | None:
        """The inputs in order, if they are just what this plan takes. That is the usual case, so it has a short way."""
        by_name = type(inputs) is dict
        if not (by_name or type(inputs) is tuple) or len(inputs) != len(self._input_types):
            return self.as_they_are((inputs,)) if type(inputs) is np.ndarray else None
        arrays: list[Array] = []
        for name, shape, dtype in self._input_types:
            x = inputs.get(name) if by_name else inputs[len(arrays)]
            if type(x) is not np.ndarray or x.dtype is not dtype or x.shape != shape or x.flags.num & USABLE != USABLE:
                return None
            arrays.append(x)
        return arrays

    def run(self, inputs: Sequence[Array], token: Token, logs: Logs = ()) -> list[Array]:
        """The outputs for checked inputs and any state. Each of `logs` gets the run's timestamps."""
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = Arena(self)
        try:
            outputs = self._new_outputs()
            if logs:
                self._execute_timed(arena, [*inputs, *outputs], token, logs)
            else:
                self._execute(arena, [*inputs, *outputs], token)
            return outputs
        except MemoryError as error:
            raise out_of_memory(error) from None
        finally:
            self._idle.append(arena)

    def inspect(self, inputs: Sequence[Array], token: Token) -> dict[Tensor, Array]:
        """A copy of every tensor that a run computes. The plan must not reuse memory."""
        arena = Arena(self)
        arrays = [*inputs, *self._new_outputs()]
        self._execute(arena, arrays, token)
        computed = [tensor for workload in self.schedule.workloads for tensor in workload.outputs]
        return {tensor: self._view(tensor, arena, arrays).copy() for tensor in [*computed, *self.schedule.outputs]}

    def _new_outputs(self) -> list[Array]:
        return [np.empty(shape, dtype) for shape, dtype in self._output_types]

    def _execute_timed(self, arena: Arena, arrays: list[Array], token: Token, logs: Logs) -> None:
        arena.call.thread_times = arena.thread_times
        start = lib.armnb_now()
        try:
            self._execute(arena, arrays, token)
            end = lib.armnb_now()
        finally:
            arena.call.thread_times = ffi.NULL
        entry = self, threading.current_thread(), start, end, arena.clock.tobytes()
        for log in logs:
            log.append(entry)

    def _execute(self, arena: Arena, arrays: list[Array], token: Token) -> None:
        bases, base = arena.bases, FIRST_ARRAY
        for array in arrays:
            bases[base] = pointer_to(BYTES, array)
            base += 1
        for begin, end, in_python in self._segments:
            if in_python is None:
                while (status := lib.armnb_execute(self._steps, begin, end, arena.call, token)) == lib.ARMNB_PAUSED:
                    begin = arena.call.position
                if status:
                    self._fail(status, self._owners[arena.call.position], arena, arrays)
            elif token[0]:
                self._fail(lib.ARMNB_CANCELLED, in_python, arena, arrays)
            else:
                self._call_function(in_python, arena.times[begin], arena, arrays)

    def _call_function(self, workload: Workload, times: Array, arena: Arena, arrays: list[Array]) -> None:
        assert workload.function is not None
        times[0] = lib.armnb_now()
        operands = [self._view(tensor, arena, arrays) for tensor in workload.inputs]
        for operand in operands:  # other layers, and the caller, still need them
            operand.flags.writeable = False
        results = workload.function(operands)
        for tensor, result in zip(workload.outputs, results, strict=True):
            self._view(tensor, arena, arrays)[...] = result
        times[1] = lib.armnb_now()

    def _fail(self, status: int, workload: Workload, arena: Arena, arrays: list[Array]) -> NoReturn:
        node = workload.main
        if status == lib.ARMNB_CANCELLED:
            raise Cancelled(f"the run was cancelled before {node}")
        # C only knows that the data is bad. The reference meets the same fault, and can put it into words.
        reference.evaluate(node, [self._view(tensor, arena, arrays) for tensor in node.inputs])
        raise Error(f"{node}: an operand holds a value that the layer cannot take")

    def _view(self, tensor: Tensor, arena: Arena, arrays: list[Array]) -> Array:
        home = self.schedule.home(tensor)
        if block := self.blocks.get(home):
            return np.ndarray(tensor.sizes, tensor.dtype, arena.memory, block.offset)
        if home.value is not None:
            return home.value.reshape(tensor.sizes)
        index, offset = self._places[home]
        return (
            arrays[index].reshape(-1).view(np.uint8)[offset:][: tensor.nbytes].view(tensor.dtype).reshape(tensor.sizes)
        )

    def _address(self, tensor: Tensor) -> tuple[int, int]:
        home = self.schedule.home(tensor)
        if block := self.blocks.get(home):
            return ARENA, block.offset
        if home.value is None:
            index, offset = self._places[home]
            return FIRST_ARRAY + index, offset
        return ABSOLUTE, home.value.ctypes.data

    def _describe(self, step: Step, threads: int) -> dict[str, Any]:
        """The fields of an `armnb_step`."""
        pieces_each = min(step.pieces_per_thread, max(1, worthwhile_pieces(step) // threads)) if threads > 1 else 1
        addresses = [self._address(tensor) for tensor in step.inputs]
        if step.then:
            self._followers.append(ffi.new("armnb_step *", {"run": step.then.kernel.run, "params": step.then.params}))
            addresses = [*[*addresses, (ABSOLUTE, 0)][:2], *map(self._address, step.then.inputs[1:])]
        return {
            "run": step.kernel.run,
            "params": step.params,
            "then": self._followers[-1] if step.then else ffi.NULL,
            "inputs": addresses,
            "output": self._address(step.output),
            "more_outputs": [self._address(tensor) for tensor in step.more_outputs],
            "items": step.items,
            "threads": threads,
            "grain": math.ceil(math.ceil(step.items / threads) / pieces_each),
        }
