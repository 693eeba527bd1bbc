"""This module computes statistics of times over the inferences, and how near workloads come to the machine's limits."""

import numpy as np
import pandas as pd

from armnb.graph import Array
from armnb.profiling.machine import Machine
from armnb.profiling.trace import own_durations

# Below this share of its limit, most of a workload's time goes to something else: overhead, or a slow kernel.
FAR_FROM_LIMITS = 0.5


def by_inference(executions: pd.DataFrame, groups: Array, values: Array) -> Array:
    """Return the sum of the executions' `values` as [group, inference].

    `groups` has each workload's group. A cell is NaN where nothing ran.
    """
    runs, count = int(executions.inference.iloc[-1]) + 1, int(groups.max()) + 1
    cells = groups[executions.workload.to_numpy()] * runs + executions.inference.to_numpy()
    sums = np.bincount(cells, values, count * runs)
    return np.where(np.bincount(cells, minlength=count * runs) > 0, sums, np.nan).reshape(count, runs)


def quantiles(table: Array, *shares: float) -> Array:
    """Return each row's quantiles as [share, row], ignoring NaN.

    `np.nanquantile` would loop over the rows in Python.
    """
    ordered, last = np.sort(table, axis=1), np.maximum((~np.isnan(table)).sum(axis=1) - 1, 0)
    places, rows = np.multiply.outer(shares, last), np.arange(len(table))
    below, above = ordered[rows, np.floor(places).astype(int)], ordered[rows, np.ceil(places).astype(int)]
    return below + (above - below) * (places % 1)


def statistics(
    workloads: pd.DataFrame, executions: pd.DataFrame, groups: Array, machine: Machine | None
) -> pd.DataFrame:
    """Return a frame of times, rates and limits, with a row for each group of workloads."""
    durations = by_inference(executions, groups, own_durations(workloads, executions)) / 1e3
    least, low, median, high, most = quantiles(durations, 0, 0.25, 0.5, 0.75, 1)

    def typical(of_each_execution: Array) -> Array:
        return quantiles(by_inference(executions, groups, of_each_execution), 0.5)[0]

    operations, moved = (typical(_work(workloads, executions, name)) for name in ("operations", "bytes"))
    computing, reading = _least_times_us(workloads, executions, machine)
    time = np.where(median > 0, median, np.nan)
    of_limit = typical(np.maximum(computing, reading)) / time
    nearest = np.where(typical(computing - reading) > 0, "compute", "memory")
    bound = np.where(of_limit < FAR_FROM_LIMITS, "neither", nearest)
    return pd.DataFrame(
        {
            "median_us": median,
            "min_us": least,
            "max_us": most,
            "iqr_us": high - low,
            "total_us": np.nansum(durations, axis=1),
            "share": median / (np.nansum(median) or 1),
            "operations": pd.array(np.round(operations), "Int64"),
            "bytes": pd.array(np.round(moved), "Int64"),
            "gops": operations / time / 1e3,
            "gb_per_s": moved / time / 1e3,
            "of_limit": of_limit,
            "bound": pd.Series(bound, dtype=str).where(~np.isnan(of_limit)),
        }
    )


def is_quantized(workloads: pd.DataFrame) -> Array:
    return workloads["dtype"].isin(["int8", "uint8"]).to_numpy()


def _work(workloads: pd.DataFrame, executions: pd.DataFrame, name: str) -> Array:
    """Return each execution's "operations" or "bytes". An execution without its own figure takes its workload's."""
    usual = workloads[name].to_numpy(float, na_value=np.nan)[executions.workload.to_numpy()]
    own = executions[name].to_numpy(float, na_value=np.nan)
    return np.where(np.isnan(own), usual, own)


def _least_times_us(workloads: pd.DataFrame, executions: pd.DataFrame, machine: Machine | None) -> tuple[Array, Array]:
    """Return the shortest possible time for each execution's arithmetic, and for its memory traffic.

    A workload's inputs and outputs may still be in the nearest cache that is large enough for them. Its weights were
    last read a whole inference ago, so they come from a cache that is large enough for all the model's weights.
    """
    if machine is None:
        return np.full(len(executions), np.nan), np.full(len(executions), np.nan)
    rows, repeats = executions.workload.to_numpy(), executions.repeats.to_numpy(float, na_value=1)
    operations, moved = (_work(workloads, executions, name) / repeats for name in ("operations", "bytes"))
    weights, threads = (workloads[name].to_numpy(float)[rows] for name in ("constant_bytes", "threads"))
    weights = np.minimum(weights, moved)  # a Gather reads only part of its table, depending on the sizes
    all_weights = float(workloads.drop_duplicates("workload").constant_bytes.sum())
    peak = np.array([machine.gops(dtype) for dtype in workloads["dtype"]])[rows]
    reading = (moved - weights) / machine.gb_per_s(moved / threads) + weights / machine.gb_per_s(all_weights / threads)
    return repeats * operations / peak / threads / 1e3, repeats * reading / threads / 1e3
