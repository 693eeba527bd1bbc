"""Measures the most float arithmetic that one core of this CPU can do."""

import numpy as np

from armnb._native import ffi, lib
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.kernels import kernels_for

ROUNDS = 200_000  # about half a millisecond


def peak_flops(isa: str | None = None, tries: int = 20) -> float:
    """float32 operations a second, a multiply-add counting as two: the median of `tries` short bursts."""
    (kernel,) = kernels_for(choose_isa(isa))["peak"]
    memory = ffi.new("float[]", kernel.rows * kernel.lanes)
    work, times = ffi.new("armnb_work *", {"output": memory}), []
    for _ in range(tries):
        start = lib.armnb_now()
        kernel.run(work, 0, ROUNDS)
        times.append(lib.armnb_now() - start)
    return 2e9 * ROUNDS * len(memory) / float(np.median(times))
