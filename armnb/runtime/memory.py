"""This module plans memory: tensors whose lifetimes do not overlap share the same bytes of one arena."""

from bisect import bisect_left, insort
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

import numpy as np

from armnb.backends.native.pages import ALIGNMENT
from armnb.graph import Array, Tensor
from armnb.graph.sizes import typical
from armnb.runtime.formulas import Formulas
from armnb.runtime.regions import Region


@dataclass(frozen=True)
class Block:
    """A Block is a tensor's place in the arena: `size` bytes at `offset`, from workload `first` to workload `last`."""

    offset: int
    size: int
    first: int
    last: int

    @property
    def end(self) -> int:
        return self.offset + self.size


def align(size: Any) -> Any:
    """Round a number of bytes, or each number in an array, up to whole cache lines."""
    return (size + ALIGNMENT - 1) & -ALIGNMENT


class ArenaLayout:
    """This class divides the arena into slots, and says which tensors of a region take turns in each slot.

    Each plan makes a slot as large as its largest tensor, and puts each tensor in the middle of its slot. Threads
    divide a tensor into contiguous shares, so each half of a slot stays with the same cores from one tensor to the
    next. That matters because a core writes slowly to memory that is in another core's cache.
    """

    def __init__(self, region: Region, formulas: Formulas) -> None:
        self.lifetimes = _lifetimes(region)
        slots = _choose_slots(self.lifetimes)
        by_slot = sorted(slots, key=slots.__getitem__)
        self.positions = {tensor: position for position, tensor in enumerate(by_slot)}
        """Where each tensor stands in the array that `offsets` returns."""
        self._slots = np.array([slots[tensor] for tensor in by_slot], np.intp)
        self._firsts = np.flatnonzero(np.diff(self._slots, prepend=-1))
        self._sizes = np.array(formulas.places(tensor.nbytes for tensor in by_slot), np.intp)

    def offsets(self, numbers: Array) -> tuple[Array, int]:
        """Return each tensor's offset, and the size of the arena, for the numbers that the formulas gave."""
        if not self.positions:
            return np.zeros(0, np.int64), 0
        sizes = align(numbers[self._sizes])
        slot_sizes = np.maximum.reduceat(sizes, self._firsts)
        slot_ends = slot_sizes.cumsum()
        margins = align((slot_sizes[self._slots] - sizes) >> 1)
        return (slot_ends - slot_sizes)[self._slots] + margins, int(slot_ends[-1])

    def blocks(self, numbers: Array) -> dict[Tensor, Block]:
        """Return each tensor's place and lifetime, in the order in which the tensors are written."""
        offsets, sizes = self.offsets(numbers)[0].tolist(), align(numbers[self._sizes]).tolist()
        places = {tensor: (offsets[position], sizes[position]) for tensor, position in self.positions.items()}
        return {tensor: Block(*places[tensor], *lifetime) for tensor, lifetime in self.lifetimes.items()}


def _choose_slots(lifetimes: dict[Tensor, tuple[int, int]]) -> dict[Tensor, int]:
    """Return a slot number for each tensor.

    When a tensor is written, it gets the smallest free slot that holds it. If none does, the largest free slot grows.
    """
    slots: dict[Tensor, int] = {}
    sizes: list[int] = []
    busy: list[tuple[int, int]] = []  # a heap of the slots' (last workload, number)
    free: list[tuple[int, int]] = []  # the free slots' (size, number), in order
    for tensor, (first, last) in lifetimes.items():
        while busy and busy[0][0] < first:
            number = heappop(busy)[1]
            insort(free, (sizes[number], number))
        size = align(typical(tensor.nbytes))
        if free:
            number = free.pop(bisect_left(free, (min(size, free[-1][0]), 0)))[1]
        else:
            number = len(sizes)
            sizes.append(0)
        heappush(busy, (last, number))
        slots[tensor], sizes[number] = number, max(sizes[number], size)
    return slots


def _lifetimes(region: Region) -> dict[Tensor, tuple[int, int]]:
    """Return the first and last workload to use each tensor of the arena, in the order in which they are written."""
    lifetimes: dict[Tensor, tuple[int, int]] = {}
    outputs = set(region.outputs)
    for index, workload in enumerate(region.workloads):
        for owner in map(region.owner, workload.inputs):
            if owner in lifetimes:
                lifetimes[owner] = lifetimes[owner][0], index
        for tensor in (*workload.outputs, *workload.temporaries):
            if region.owner(tensor) is tensor and tensor not in outputs:
                lifetimes[tensor] = index, index
    return lifetimes
