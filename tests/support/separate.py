"""A pytest plugin for AddressSanitizer, which sees an overrun only at the edge of an allocation.

Importing it gives each tensor of a run, and each block of packed weights, an allocation of exactly its size.
"""

import math

import cffi
import numpy as np

from armnb.backends.native import kernels, pages
from armnb.runtime import Plan, arena, execution, recycling
from support import guarded

_c = cffi.FFI()
_c.cdef("int posix_memalign(void **, size_t, size_t); void free(void *);")
_libc = _c.dlopen(None)


def exact_empty(shape, dtype=np.uint8):
    size = math.prod(np.atleast_1d(shape).astype(int).tolist()) * np.dtype(dtype).itemsize
    if _libc.posix_memalign(start := _c.new("void **"), pages.ALIGNMENT, size):
        raise MemoryError
    memory = np.frombuffer(_c.buffer(_c.gc(start[0], _libc.free), size), np.uint8)
    memory[:] = 0xFF  # NaN as a float
    return memory.view(dtype).reshape(shape)


def _runner(plan):
    """Run a twin of the plan that has no arena, since each of its tensors is an array of its own."""
    if "_separate" not in vars(plan):
        plan._separate = Plan(plan.program, plan.input_shapes, plan.sizes, keep_all=True)
    return plan._separate._run_regions


Plan.runner, recycling.LEAST_BYTES = _runner, 2**62
kernels.from_slab = arena.aligned_empty = execution.new_array = guarded.guarded_empty = exact_empty
