"""This module reuses the memory of large results that the caller no longer refers to.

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
    """This class keeps the memory of one output's latest results. Only the call that borrowed the arena uses it."""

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
            room = size + size // 4 if self._blocks and size > len(self._blocks[-1][0]) else size  # spare room to grow
            block = new_array(room, np.uint8).data
        # The base of this array is a memoryview, so numpy makes this array the base of every view of it. The weak
        # reference therefore lives as long as any view does.
        array = np.frombuffer(block, dtype, size // dtype.itemsize)
        self._blocks = [*self._blocks, (block, ref(array))][-KEPT:]
        return array.reshape(shape)
