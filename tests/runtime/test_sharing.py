import itertools

import numpy as np

import armnb
from armnb.backends.base import Step
from armnb.runtime import sharing
from armnb.runtime.sharing import thread_counts


def step(cycles, elements=1, items=100):
    x = armnb.Network().input("x", (elements,))
    return Step(None, None, (x,), x, items, cycles)


def test_only_work_that_repays_the_handover_is_shared():
    assert thread_counts([step(100), step(1e6), step(1e6, items=1), step(1e6, items=3)], 4) == [1, 4, 1, 3]
    assert thread_counts([step(1e6)], 1) == [1]
    assert thread_counts([], 2) == []


def test_a_light_step_on_much_data_follows_its_neighbours():
    light = step(3000, elements=10_000)
    assert thread_counts([step(1e6), light, step(1e6, elements=10_000)], 2) == [2, 2, 2]
    assert thread_counts([step(100), light, step(100)], 2) == [1, 1, 1]


def test_a_tensor_too_large_for_a_cache_is_shared_however_light_the_work():
    assert thread_counts([step(1e6, elements=4_000_000)], 2) == [2]


def test_no_other_choice_is_cheaper():
    def cost(steps, counts):
        work = sum(s.cycles / n + sharing.PER_THREAD * (n - 1) for s, n in zip(steps, counts, strict=True))
        moved = sum(s.output.size * 4 for s, a, b in zip(steps, [1, *counts], counts, strict=False) if a != b)
        return work + moved / 2 * sharing.PER_MOVED_BYTE

    rng = np.random.default_rng(0)
    for _ in range(50):
        steps = [step(cycles, int(cycles * rng.uniform(0.1, 4))) for cycles in rng.uniform(500, 9000, 6)]
        least = min(cost(steps, counts) for counts in itertools.product((1, 2), repeat=6))
        assert cost(steps, thread_counts(steps, 2)) == least
