"""This module estimates what it costs to share a step among threads, on this CPU.

native/planning.c says how the costs are used. A step estimates its work in the cycles of a reference core, which does
100 billion float operations a second. A handover (waking a thread and moving cache lines to it) takes much the same
time on every CPU, but the work does not. So on a slower core, such as a Cortex-A53, a handover costs fewer reference
cycles, and smaller steps are shared.
"""

import math
from functools import cache

from armnb.backends.native.caches import L2_BYTES
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.peak import float_loop

REFERENCE_FLOPS = 100e9
PER_THREAD, PER_MOVED_BYTE = 2000, 0.3  # in reference cycles, as measured on AMD Zen 3
ROUNDS = 20_000  # rounds of multiply-adds in one burst; the bursts take under a millisecond in all
MOST_HALVINGS = 4


def for_speed(flops: float) -> dict[str, float]:
    """Return the fields of an `armnb_handover`, for cores that do this many float operations a second.

    The speed counts only in whole halvings, so that noise in its measurement seldom changes a plan. A faster core
    counts as the reference core, because wider vectors do not speed up the light steps for which the choice matters.
    """
    halvings = min(max(math.floor(math.log2(REFERENCE_FLOPS / flops)), 0), MOST_HALVINGS)
    share = 0.5**halvings
    return {"per_thread": PER_THREAD * share, "per_moved_byte": PER_MOVED_BYTE * share, "private_cache": L2_BYTES}


@cache
def measured() -> dict[str, float]:
    """Return the costs for this CPU. Its speed is measured once for the process."""
    return for_speed(float_loop(choose_isa(None), rounds=ROUNDS).best_rate())
