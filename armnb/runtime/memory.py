"""The memory plan: tensors whose lifetimes do not overlap share the same bytes of one arena."""

import os
from bisect import insort
from dataclasses import dataclass

from armnb.backends.native.kernels import ALIGNMENT
from armnb.errors import Error
from armnb.graph import Node, Tensor
from armnb.runtime.schedule import Schedule

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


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


def align(size: int) -> int:
    return size + -size % ALIGNMENT


def require_memory(size: int, user: object) -> None:
    """Refuse at once what can never fit. The system would grant it, and then end the process when it is used."""
    if size > MEMORY:
        raise Error(
            f"{user} needs {size / 2**30:,.0f} GiB, but this machine has {MEMORY / 2**30:.0f}; "
            "check the layers' parameters and the input's shape"
        )


def require_room(node: Node) -> None:
    require_memory(sum(tensor.nbytes for tensor in node.outputs), node)


def plan_memory(schedule: Schedule, reuse: bool = True) -> dict[Tensor, Block]:
    """Place each tensor, as it is born, in the smallest gap between living ones that holds it."""
    blocks: dict[Tensor, Block] = {}
    living: list[Block] = []
    top = 0
    for tensor, (first, last) in _lifetimes(schedule).items():
        size = align(tensor.nbytes)
        if reuse:
            living = [block for block in living if block.last >= first]
            block = Block(_best_gap(living, size), size, first, last)
            insort(living, block, key=lambda block: (block.offset, block.end))
        else:
            block = Block(top, size, first, last)
            top = block.end
        blocks[tensor] = block
    return blocks


def _lifetimes(schedule: Schedule) -> dict[Tensor, tuple[int, int]]:
    """The first and last workload to touch each tensor that needs a place, in order of birth."""
    lifetimes: dict[Tensor, tuple[int, int]] = {}
    outputs = set(schedule.outputs)
    for index, workload in enumerate(schedule.workloads):
        for home in map(schedule.home, workload.inputs):
            if home in lifetimes:
                lifetimes[home] = lifetimes[home][0], index
        for tensor in workload.outputs:
            if tensor not in schedule.sharing and tensor not in outputs:
                lifetimes[tensor] = index, index
    return lifetimes


def _best_gap(living: list[Block], size: int) -> int:
    ends = [0, *(block.end for block in living)]
    gaps = [(block.offset - end, end) for end, block in zip(ends, living, strict=False) if block.offset - end >= size]
    return min(gaps)[1] if gaps else ends[-1]
