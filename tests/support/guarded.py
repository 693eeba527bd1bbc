"""Memory that shows a kernel's mistakes: it starts as garbage, and a fault follows its last byte."""

import ctypes
import math
import mmap

import numpy as np

PROT_NONE = 0


def guarded_empty(shape, dtype=np.uint8):
    size = math.prod(np.atleast_1d(shape).astype(int).tolist()) * np.dtype(dtype).itemsize
    usable = size + -size % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    memory[:] = 0xFF  # NaN as a float
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + usable), mmap.PAGESIZE, PROT_NONE) == 0
    return memory[usable - size : usable].view(dtype).reshape(shape)


def guarded(array):
    copy = guarded_empty(array.shape, array.dtype)
    copy[...] = array
    return copy
