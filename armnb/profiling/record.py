"""Runs a plan, along the same path as `Model.run`, and keeps the timestamps."""

from numbers import Integral

import numpy as np

from armnb.errors import Error
from armnb.graph import Array
from armnb.profiling.profile import Profile
from armnb.profiling.workloads import describe_workloads
from armnb.runtime import Model
from armnb.runtime.plan import Entry, Plan, Token


def record(model: Model, plan: Plan, arrays: list[Array], token: Token, runs: int, warmup: int) -> Profile:
    for what, value, least in (("runs", runs, 1), ("warmup", warmup, 0)):
        if not isinstance(value, Integral) or value < least:
            raise Error(f"{what} is a whole number of at least {least}, not {value!r}")
    log: list[Entry] = []
    for run in range(warmup + runs):
        plan.run(arrays, token, [log] * (run >= warmup))
    steps = np.frombuffer(b"".join(entry[4] for entry in log), np.int64).reshape(runs, *plan.clock_shape)[:, 0]
    last_steps = np.array([*plan.first_steps[1:], plan.step_count]) - 1
    times = np.stack([steps[:, plan.first_steps, 0], steps[:, last_steps, 1]], axis=-1)
    workloads = describe_workloads(plan.schedule.workloads)
    return Profile(model.network.name, model.threads, workloads, times, np.array([entry[2:4] for entry in log]))
