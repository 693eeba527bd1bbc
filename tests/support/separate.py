"""A pytest plugin for AddressSanitizer, which sees an overrun only at the edge of an allocation.

Importing it gives each tensor of a run, and each block of packed weights, an allocation of exactly its size.
"""

import math

import cffi
import numpy as np

from armnb._native import ffi
from armnb.backends.native import kernels
from armnb.runtime.plan import FIRST_ARRAY, Arena, Plan
from support import guarded

_c = cffi.FFI()
_c.cdef("int posix_memalign(void **, size_t, size_t); void free(void *);")
_libc = _c.dlopen(None)


def exact_empty(shape, dtype=np.uint8):
    size = math.prod(np.atleast_1d(shape).astype(int).tolist()) * np.dtype(dtype).itemsize
    if _libc.posix_memalign(start := _c.new("void **"), kernels.ALIGNMENT, size):
        raise MemoryError
    memory = np.frombuffer(_c.buffer(_c.gc(start[0], _libc.free), size), np.uint8)
    memory[:] = 0xFF  # NaN as a float
    return memory.view(dtype).reshape(shape)


def _make_arena(arena, plan, usual=Arena.__init__):
    usual(arena, plan)
    arena.tensors = {tensor: exact_empty(tensor.sizes, tensor.dtype) for tensor in plan.blocks}
    arena.memory = exact_empty(plan.threads * plan.scratch_size)
    starts = [ffi.cast("void *", array.ctypes.data) for array in arena.tensors.values()]
    arena.call.bases = arena.bases = ffi.new("void *[]", [*arena.bases, *starts])
    arena.call.scratch = ffi.cast("char *", arena.memory.ctypes.data)


def _address(plan, tensor, usual=Plan._address):
    if "_bases" not in vars(plan):
        plan._bases = {home: base for base, home in enumerate(plan.blocks, FIRST_ARRAY + plan.array_count)}
    base = plan._bases.get(plan.schedule.home(tensor))
    return (base, 0) if base else usual(plan, tensor)


def _view(plan, tensor, arena, arrays, usual=Plan._view):
    own = arena.tensors.get(plan.schedule.home(tensor))
    return usual(plan, tensor, arena, arrays) if own is None else own.reshape(tensor.sizes)


Arena.__init__, Plan._address, Plan._view = _make_arena, _address, _view
kernels.aligned_empty = guarded.guarded_empty = exact_empty
