"""A plan's workloads as a frame."""

from collections.abc import Sequence

import pandas as pd

from armnb.backends import Workload


def describe_workloads(workloads: Sequence[Workload]) -> pd.DataFrame:
    """A fused workload goes by its first layer, and its own name joins those of all its layers."""
    return pd.DataFrame(
        {
            "workload": workload.name,
            "layer": workload.nodes[0].name,
            "type": workload.nodes[0].layer.type,
            "backend": workload.backend,
            "kernel": workload.kernel,
            "reason": workload.reason,
            "fused": tuple(node.name for node in workload.nodes[1:]),
        }
        for workload in workloads
    )
