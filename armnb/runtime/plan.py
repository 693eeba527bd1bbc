"""A plan: a schedule for fixed shapes, laid out in memory and ready to execute.

A plan is read-only. All that changes during a run is in an arena, which each call borrows.
"""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from armnb._native import ffi, lib
from armnb.backends import reference
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import aligned_empty
from armnb.errors import Cancelled, Error
from armnb.graph import Array, Tensor
from armnb.runtime.memory import align, plan_memory, require_memory
from armnb.runtime.schedule import Schedule

CYCLES_PER_THREAD = 4000
"""The least work worth handing to another thread: a few times what the handing costs."""

ABSOLUTE, ARENA, FIRST_ARRAY = range(3)
"""A call's bases: none, for constants; the arena; then each input and each output array."""

BYTES = ffi.typeof("char[]")

Token = Any
"""A C int that is set to cancel the calls that were given it."""


class Arena:
    """The memory of one running call: its tensors, each thread's scratch, and the timestamps."""

    def __init__(self, plan: "Plan") -> None:
        self.memory = aligned_empty(plan.arena_size + plan.threads * plan.scratch_size)
        self.times = np.zeros((plan.step_count, 2), np.int64)
        start = ffi.from_buffer(self.memory)
        self.bases = ffi.new("void *[]", FIRST_ARRAY + len(plan.schedule.inputs) + len(plan.schedule.outputs))
        self.bases[ARENA] = start
        fields = {
            "bases": self.bases,
            "scratch": start + plan.arena_size,
            "scratch_size": plan.scratch_size,
            "threads": plan.threads,
            "times": ffi.from_buffer("int64_t[]", self.times),
        }
        self.call = ffi.new("armnb_call *", fields)


class Plan:
    def __init__(self, schedule: Schedule, threads: int, reuse_memory: bool = True) -> None:
        self.schedule = schedule
        self.blocks = plan_memory(schedule, reuse_memory)
        self.arena_size = max((block.end for block in self.blocks.values()), default=0)
        self._arrays = {tensor: i for i, tensor in enumerate([*schedule.inputs, *schedule.outputs])}
        self._output_types = [(tensor.sizes, tensor.dtype) for tensor in schedule.outputs]
        self._idle: list[Arena] = []

        # A workload without steps of its own still gets a blank one, which holds its timestamps.
        steps: list[dict[str, Any]] = []
        self._owners: list[Workload] = []
        self._segments: list[tuple[int, int, Workload | None]] = []
        spans = []
        for workload in schedule.workloads:
            begin = len(steps)
            steps += [self._describe(step, threads) for step in workload.steps] or [{"threads": 1}]
            self._owners += [workload] * (len(steps) - begin)
            spans.append((2 * begin, 2 * len(steps) - 1))
            if workload.function is None and self._segments and self._segments[-1][2] is None:
                begin = self._segments.pop()[0]
            self._segments.append((begin, len(steps), workload if workload.function else None))
        self._spans = np.array(spans, np.intp)
        self.step_count = len(steps)
        self.threads = max(step["threads"] for step in steps)
        scratch_users = [step for workload in schedule.workloads for step in workload.steps if step.kernel.scratch_size]
        self.scratch_size = align(max((step.kernel.scratch_size(step.params) for step in scratch_users), default=0))
        require_memory(self.arena_size + self.threads * self.scratch_size, "one run of the model")
        self._steps = ffi.new("armnb_step[]", steps)

    def run(self, inputs: Sequence[Array], token: Token, times: Array | None = None) -> list[Array]:
        """The outputs for checked inputs. `times` receives each workload's start and end, in nanoseconds."""
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = Arena(self)
        try:
            outputs = self._new_outputs()
            self._execute(arena, [*inputs, *outputs], token)
            if times is not None:
                arena.times.take(self._spans, out=times)
            return outputs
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

    def _execute(self, arena: Arena, arrays: list[Array], token: Token) -> None:
        for base, array in enumerate(arrays, FIRST_ARRAY):
            arena.bases[base] = ffi.from_buffer(BYTES, array)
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
        results = workload.function([self._view(tensor, arena, arrays) for tensor in workload.inputs])
        for tensor, result in zip(workload.outputs, results, strict=True):
            self._view(tensor, arena, arrays)[...] = result
        times[1] = lib.armnb_now()

    def _fail(self, status: int, workload: Workload, arena: Arena, arrays: list[Array]) -> NoReturn:
        node = workload.nodes[0]
        if status == lib.ARMNB_CANCELLED:
            raise Cancelled(f"the run was cancelled before {node}")
        # C only knows that the data is bad. The reference meets the same fault, and can put it into words.
        reference.evaluate(node, [self._view(tensor, arena, arrays) for tensor in node.inputs])
        raise Error(f"{node}: an index is out of range")

    def _view(self, tensor: Tensor, arena: Arena, arrays: list[Array]) -> Array:
        home = self.schedule.home(tensor)
        if block := self.blocks.get(home):
            return np.ndarray(tensor.sizes, tensor.dtype, arena.memory, block.offset)
        memory = arrays[self._arrays[home]] if home.value is None else home.value
        return memory.reshape(tensor.sizes)

    def _address(self, tensor: Tensor) -> tuple[int, int]:
        home = self.schedule.home(tensor)
        if block := self.blocks.get(home):
            return ARENA, block.offset
        if home.value is None:
            return FIRST_ARRAY + self._arrays[home], 0
        return ABSOLUTE, home.value.ctypes.data

    def _describe(self, step: Step, threads: int) -> dict[str, Any]:
        """The fields of an `armnb_step`."""
        worthwhile_pieces = max(1, int(step.cycles // CYCLES_PER_THREAD))
        threads = max(1, min(threads, step.items, worthwhile_pieces))
        pieces_each = min(step.pieces_per_thread, worthwhile_pieces // threads)
        return {
            "run": step.kernel.run,
            "params": step.params,
            "inputs": [self._address(tensor) for tensor in step.inputs],
            "output": self._address(step.output),
            "items": step.items,
            "threads": threads,
            "grain": math.ceil(math.ceil(step.items / threads) / pieces_each),
        }
