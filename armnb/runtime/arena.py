"""This module has the arena: the memory that one running call has to itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.native.pages import aligned_empty
from armnb.errors import blaming
from armnb.graph.limits import limits
from armnb.runtime.recycling import ResultMemory

ABSOLUTE, ARENA, FIRST_ARRAY = range(3)
"""The numbers of the base addresses. Each address in a step is an offset from a base: from 0 for a constant, from the
arena, or from the array of an input or an output.
"""


class Arena:
    """An Arena holds a region's inner tensors, each thread's scratch memory, and the timestamps.

    The same arena can serve plans of any size.
    """

    def __init__(
        self, step_count: int, input_count: int, output_count: int, threads: int, cores: Sequence[int]
    ) -> None:
        self.memory = np.empty(0, np.uint8)
        self.steps: Any = None
        """The steps of the plan that the arena was last fitted to."""
        self.clock = np.zeros((1 + threads, step_count, 2), np.int64)
        """The start and end time of each step: first for the step as a whole, and then for each thread."""
        self.times = self.clock[0]
        self.thread_times = ffi.from_buffer("int64_t[]", self.clock[1:])
        self.results = [ResultMemory() for _ in range(output_count)]
        self.bases = ffi.new("void *[]", FIRST_ARRAY + input_count + output_count)
        self._cores = ffi.new("int[]", list(cores)) if cores else ffi.NULL
        fields = {
            "bases": self.bases,
            "cores": self._cores,
            "times": ffi.from_buffer("int64_t[]", self.times),
            "thread_stride": self.times.size,
        }
        self.call = ffi.new("armnb_call *", fields)

    def fit(self, steps: Any, tensor_bytes: int, scratch_size: int, threads: int) -> None:
        """Make the arena large enough for a plan.

        The memory at least doubles when it grows, so that a language model's growing cache seldom needs more.
        """
        self.steps = None
        if (size := tensor_bytes + threads * scratch_size) > len(self.memory):
            doubled = min(2 * len(self.memory), limits.total_bytes // 4)
            self.memory = np.empty(0, np.uint8)
            with blaming("one run of the model"):
                self.memory = aligned_empty(max(size, doubled))
        self.bases[ARENA] = start = ffi.from_buffer(self.memory)
        self.call.scratch, self.call.scratch_size, self.call.threads = start + tensor_bytes, scratch_size, threads
        self.steps = steps
