"""The memory plan: tensors whose lifetimes do not overlap share the same bytes of one arena."""

from bisect import bisect_left, insort
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import pairwise

from armnb.backends.native.kernels import ALIGNMENT
from armnb.graph import Tensor
from armnb.runtime.schedule import Schedule


@dataclass(frozen=True)
class Block:
    """A tensor's place: `size` bytes at `offset`, from workload `first` to workload `last`."""

    offset: int
    size: int
    first: int
    last: int

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass
class _Slot:
    """A part of the arena that holds one tensor at a time."""

    offset: int = 0
    size: int = 0


def align(size: int) -> int:
    return size + -size % ALIGNMENT


def plan_memory(schedule: Schedule, reuse: bool = True) -> dict[Tensor, Block]:
    """Give each tensor, as it is born, the smallest free slot that holds it, or else the largest, which then grows.

    A tensor lies in the middle of its slot. Threads divide a tensor into contiguous shares, so the lower half of a
    slot stays with the same cores from one tensor to the next, and so does the upper: a core writes slowly to memory
    that is in another's cache.
    """
    slots: list[_Slot] = []
    placed: dict[Tensor, tuple[_Slot, Block]] = {}
    busy: list[tuple[int, int]] = []  # a heap of the slots' (last workload, number)
    free: list[tuple[int, int]] = []  # their (size, number), in order
    for tensor, (first, last) in _lifetimes(schedule).items():
        while reuse and busy and busy[0][0] < first:
            number = heappop(busy)[1]
            insort(free, (slots[number].size, number))
        size = align(tensor.nbytes)
        if free:
            number = free.pop(bisect_left(free, (min(size, free[-1][0]), 0)))[1]
        else:
            number = len(slots)
            slots.append(_Slot())
        heappush(busy, (last, number))
        slot = slots[number]
        slot.size = max(slot.size, size)
        placed[tensor] = slot, Block(0, size, first, last)
    for below, slot in pairwise(slots):
        slot.offset = below.offset + below.size
    return {
        tensor: replace(block, offset=slot.offset + align((slot.size - block.size) // 2))
        for tensor, (slot, block) in placed.items()
    }


def _lifetimes(schedule: Schedule) -> dict[Tensor, tuple[int, int]]:
    """The first and last workload to touch each tensor that needs a place, in order of birth."""
    lifetimes: dict[Tensor, tuple[int, int]] = {}
    outputs = {*schedule.outputs, *schedule.state}
    for index, workload in enumerate(schedule.workloads):
        for home in map(schedule.home, workload.inputs):
            if home in lifetimes:
                lifetimes[home] = lifetimes[home][0], index
        for tensor in (*workload.outputs, *workload.temporaries):
            if tensor not in schedule.sharing and tensor not in outputs:
                lifetimes[tensor] = index, index
    return lifetimes
