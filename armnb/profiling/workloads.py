"""A plan's workloads as a frame."""

from collections.abc import Sequence

import pandas as pd

from armnb.backends import Workload


def describe_workloads(workloads: Sequence[Workload]) -> pd.DataFrame:
    """A fused workload goes by its main layer, and its own name joins those of all its layers."""
    return pd.DataFrame(
        {
            "workload": workload.name,
            "layer": workload.main.name,
            "type": workload.main.layer.type,
            "backend": workload.backend,
            "kernel": workload.kernel,
            "reason": workload.reason,
            "fused": tuple(name for name in workload.members if name != workload.main.name),
        }
        for workload in workloads
    )
