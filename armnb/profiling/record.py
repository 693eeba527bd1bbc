"""Runs a plan, along the same path as `Model.run`, and keeps the timestamps."""

from numbers import Integral

import numpy as np

from armnb._native import lib
from armnb.errors import Error
from armnb.graph import Array
from armnb.profiling.profile import Profile
from armnb.profiling.workloads import describe_workloads
from armnb.runtime.plan import Plan, Token


def record(name: str, threads: int, plan: Plan, arrays: list[Array], token: Token, runs: int, warmup: int) -> Profile:
    for what, value, least in (("runs", runs, 1), ("warmup", warmup, 0)):
        if not isinstance(value, Integral) or value < least:
            raise Error(f"{what} is a whole number of at least {least}, not {value!r}")
    workloads = plan.schedule.workloads
    times, spans = np.zeros((runs, len(workloads), 2), np.int64), np.zeros((runs, 2), np.int64)
    for _ in range(warmup):
        plan.run(arrays, token)
    for run_times, span in zip(times, spans, strict=True):
        start = lib.armnb_now()
        plan.run(arrays, token, run_times)
        span[:] = start, lib.armnb_now()
    return Profile(name, threads, describe_workloads(workloads), times, spans)
