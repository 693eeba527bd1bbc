"""The memory that one running call has to itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.native.pages import aligned_empty
from armnb.errors import blaming
from armnb.graph.limits import limits
from armnb.runtime.recycling import ResultMemory

ABSOLUTE, ARENA, FIRST_ARRAY = range(3)
"""The bases of a step's addresses: none, for constants; the arena; each input; each output."""


class Arena:
    """Holds a region's inner tensors, each thread's scratch memory, and the timestamps. It serves plans of any size."""

    def __init__(
        self, step_count: int, input_count: int, output_count: int, threads: int, cores: Sequence[int]
    ) -> None:
        self.memory = np.empty(0, np.uint8)
        self.steps: Any = None
        """Those of the plan that it was last fitted to."""
        self.clock = np.zeros((1 + threads, step_count, 2), np.int64)
        """Each step's start and end: first as a whole, then for each thread."""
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
        """Get ready for a plan. Memory that has to grow doubles, so that a growing cache seldom needs more."""
        self.steps = None
        if (size := tensor_bytes + threads * scratch_size) > len(self.memory):
            doubled = min(2 * len(self.memory), limits.total_bytes // 4)
            self.memory = np.empty(0, np.uint8)
            with blaming("one run of the model"):
                self.memory = aligned_empty(max(size, doubled))
        self.bases[ARENA] = start = ffi.from_buffer(self.memory)
        self.call.scratch, self.call.scratch_size, self.call.threads = start + tensor_bytes, scratch_size, threads
        self.steps = steps
