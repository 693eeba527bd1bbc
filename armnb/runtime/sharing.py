"""Which steps are shared among threads.

Sharing costs a handover. It also costs to change between shared and unshared steps, since most of a tensor then moves
from one core's cache to another's. So the choice is made for the whole run, as the cheapest path through it.
"""

from collections.abc import Sequence

from armnb.backends.base import Step

# Cycles, as measured on Zen 3.
PER_THREAD = 2000  # to hand a step over and to wait for its end
PER_MOVED_BYTE = 0.3

MOST_BYTES_PER_CYCLE = 16
PRIVATE_CACHE = 512 * 1024  # the rest of a larger tensor is equally far from every core


def thread_counts(steps: Sequence[Step], threads: int) -> list[int]:
    alone, shared = 0.0, float("inf")  # the cheapest ways to get here, by how the latest step ran
    choices: list[tuple[int, bool, bool]] = []  # a step's threads if shared, and whether each way shared the one before
    for step in steps:
        count = min(threads, step.items, max(2, worthwhile_pieces(step)))
        change = PER_MOVED_BYTE * _moved_bytes(step) * (1 - 1 / threads)
        choices.append((count, shared + change < alone, shared < alone + change))
        alone, shared = (
            min(alone, shared + change) + step.cycles,
            min(shared, alone + change) + (step.cycles / count + PER_THREAD if count > 1 else float("inf")),
        )
    counts, is_shared = [], shared < alone
    for count, before_alone, before_shared in reversed(choices):
        counts.append(count if is_shared else 1)
        is_shared = before_shared if is_shared else before_alone
    return counts[::-1]


def worthwhile_pieces(step: Step) -> int:
    return max(1, int(step.cycles // (2 * PER_THREAD)))


def _moved_bytes(step: Step) -> int:
    """Its inputs; but a gather or a slice reads only a part of them, as its few cycles show."""
    read = sum(tensor.nbytes for tensor in step.inputs if tensor.value is None)
    return min(read, int(step.cycles * MOST_BYTES_PER_CYCLE), PRIVATE_CACHE)
