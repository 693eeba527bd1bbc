"""Profiles whose times are made up, so that every figure can be worked out by hand."""

import numpy as np

from armnb.profiling import Machine, Profile
from armnb.profiling.trace import Trace, table

HOSTILE = ["<img src=x onerror=alert(1)>", "$\\frac$", 'a"); import os #', "層\n\x00 & =1+1"]
MACHINE = Machine("host", "cpu", "isa", 2, {"L1": 2**15}, "system", "0", 100, 200, ((2**14, 50), (2**20, 10)))


def made_up(durations_us, names="abc", thread_count=1, machine=MACHINE, conditions=None, **columns):
    """`durations_us` is [inference, workload]. Inferences begin 1000 µs apart, and have no gaps."""
    durations = np.round(np.array(durations_us) * 1000)
    (runs, count), names = durations.shape, list(names)
    starts = np.arange(runs) * 1_000_000
    labels = {"workload": names, "layer": names, "type": ["X"] * count, "backend": ["B"] * count}
    labels |= {"kernel": ["k"] * count, "reason": [""] * count, "fused": [()] * count, "sources": [()] * count}
    labels |= {"dtype": ["float32"] * count, "threads": [1] * count}
    labels |= dict.fromkeys(["operations", "bytes", "constant_bytes"], [0] * count)
    executions = {
        "inference": np.repeat(range(runs), count),
        "workload": np.tile(range(count), runs),
        "start": (starts[:, None] + durations.cumsum(axis=1) - durations).ravel(),
        "duration": durations.ravel(),
    }
    inferences = {"inference": range(runs), "thread": [0] * runs, "start": starts, "duration": durations.sum(axis=1)}
    tables = table("workloads", labels | columns), table("inferences", inferences), table("executions", executions)
    return Profile(Trace("known", "armnb", *tables, thread_count=thread_count, machine=machine, conditions=conditions))
