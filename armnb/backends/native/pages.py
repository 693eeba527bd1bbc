"""Keeps packed weights together, in huge pages.

The CPU translates each page's address before it can read there, and its prefetcher stops at the end of a page. With the
usual pages of 4 KB, that slows a model whose weights stream from memory. numpy asks the system for pages of 2 MB, but
only for large arrays. So the weights of many layers are cut from one large array.
"""

from weakref import ref

import numpy as np

from armnb.graph import Array

ALIGNMENT = 64
HUGE_PAGE = 2**21
SLAB_BYTES = 8 * HUGE_PAGE
SMALLEST = 2**16  # a smaller block is not worth keeping a slab alive
LARGEST = 2 * HUGE_PAGE  # numpy gives a larger block huge pages of its own

_unused: list[tuple["ref[Array]", int]] = []
"""A slab, and where its free part starts. The slab lives only as long as a block of it does."""


def aligned_empty(size: int) -> Array:
    """Return bytes that start on a cache line, so that no vector load straddles two lines."""
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def from_slab(size: int) -> Array:
    """Return aligned bytes, which lie next to those of the call before if their size suits a slab."""
    if not SMALLEST <= size <= LARGEST:
        return aligned_empty(size)
    try:
        latest, start = _unused.pop()  # one step, so that two threads never get the same place
        slab = latest()
    except IndexError:
        slab, start = None, 0
    if slab is None or start + size > len(slab):
        slab = np.empty(SLAB_BYTES + HUGE_PAGE, np.uint8)
        start = -slab.ctypes.data % HUGE_PAGE
    _unused.append((ref(slab), start + size + -size % ALIGNMENT))
    return slab[start : start + size]
