"""Reuses the memory of large results that the caller has let go of.

The system hands out fresh memory page by page, as it is first written. For a decoder's cache, which is a new result in
every call, that takes several times as long as the copy itself.
"""

import math
from typing import Any
from weakref import ref

import numpy as np

from armnb.graph import Array

LEAST_BYTES = 16 * 1024  # the allocator itself reuses smaller blocks
KEPT = 2  # for each output: the latest result, which is often the next input, and the one before

new_array = np.empty


class ResultMemory:
    """The memory of one output's latest results. Only the call that has borrowed the arena uses it."""

    def __init__(self) -> None:
        self._blocks: list[tuple[memoryview, ref[Array]]] = []

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Return an array that nothing else refers to."""
        size = math.prod(shape) * dtype.itemsize
        if size < LEAST_BYTES:
            return new_array(shape, dtype)
        for place, (block, result) in enumerate(self._blocks):
            if result() is None and size <= len(block) <= 2 * size:
                del self._blocks[place]
                break
        else:
            room = size + size // 4 if self._blocks and size > len(self._blocks[-1][0]) else size  # it is growing
            block = new_array(room, np.uint8).data
        # Every view of this array keeps it alive, since what it lies in is no array.
        array = np.frombuffer(block, dtype, size // dtype.itemsize)
        self._blocks = [*self._blocks, (block, ref(array))][-KEPT:]
        return array.reshape(shape)
