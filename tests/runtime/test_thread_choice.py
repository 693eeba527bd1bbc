import itertools
from types import SimpleNamespace

import numpy as np

from armnb._native import ffi, lib
from armnb.runtime import handover

HANDOVER = handover.for_speed(handover.REFERENCE_FLOPS)


def step(cycles, elements=1, items=100):
    return SimpleNamespace(cycles=int(cycles), read_bytes=4 * elements, items=items)


def thread_counts(steps, threads, sharing=HANDOVER):
    native = ffi.new("armnb_step[]", [{"items": each.items, "cycles": each.cycles} for each in steps])
    costs = [{"read_bytes": each.read_bytes, "pieces_per_thread": 4} for each in steps]
    lib.armnb_choose_threads(native, ffi.new("armnb_cost[]", costs), len(steps), threads, sharing)
    return [each.threads for each in native]


def test_only_work_that_repays_the_handover_is_shared():
    assert thread_counts([step(100), step(1e6), step(1e6, items=1), step(1e6, items=3)], 4) == [1, 4, 1, 3]
    assert thread_counts([step(1e6)], 1) == [1]
    assert thread_counts([], 2) == []


def test_a_slower_core_shares_smaller_steps_and_a_faster_one_does_not_change():
    counts = [thread_counts([step(2000)], 2, handover.for_speed(flops)) for flops in (10e9, 70e9, 100e9, 300e9)]
    assert counts == [[2], [1], [1], [1]]


def test_a_light_step_on_much_data_follows_its_neighbours():
    light = step(3000, elements=10_000)
    assert thread_counts([step(1e6), light, step(1e6, elements=10_000)], 2) == [2, 2, 2]
    assert thread_counts([step(100), light, step(100)], 2) == [1, 1, 1]


def test_a_tensor_too_large_for_a_cache_is_shared_however_light_the_work():
    assert thread_counts([step(1e6, elements=4_000_000)], 2) == [2]


def test_no_other_choice_is_cheaper():
    def cost(steps, counts):
        work = sum(s.cycles / n + HANDOVER["per_thread"] * (n - 1) for s, n in zip(steps, counts, strict=True))
        moved = sum(s.read_bytes for s, a, b in zip(steps, [1, *counts], counts, strict=False) if a != b)
        return work + moved / 2 * HANDOVER["per_moved_byte"]

    rng = np.random.default_rng(0)
    for _ in range(50):
        steps = [step(cycles, int(cycles * rng.uniform(0.1, 4))) for cycles in rng.uniform(500, 9000, 6)]
        least = min(cost(steps, counts) for counts in itertools.product((1, 2), repeat=6))
        assert cost(steps, thread_counts(steps, 2)) == least
