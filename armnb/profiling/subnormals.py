"""This module finds subnormal floats: tiny nonzero values that many CPUs compute with dozens of times slower."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from armnb.backends import Workload
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.peak import subnormal_slowdown
from armnb.errors import LimitError
from armnb.graph import Array
from armnb.profiling.statistics import statistics
from armnb.profiling.trace import Trace
from armnb.runtime import Model

CHUNK = 2**16  # elements at a time, so that the temporary arrays stay in a cache
SUSPECT_OF_LIMIT = 0.1
SUSPECT_SHARE = 0.01


def count_subnormals(array: Array) -> int:
    """Count an array's subnormal numbers.

    Only float32 and float64 count, since the smaller floats are widened before any arithmetic.
    """
    if array.dtype.name not in ("float32", "float64"):
        return 0
    values, least, count = array.reshape(-1), np.finfo(array.dtype).smallest_normal, 0
    for start in range(0, len(values), CHUNK):
        sizes = np.abs(values[start : start + CHUNK])
        count += int(np.count_nonzero((sizes < least) & (sizes > 0)))
    return count


def subnormals_of(workload: Workload, values: Mapping[str, Array]) -> int:
    """Count the subnormal numbers in a workload's weights, and in those of its tensors that `values` has by name."""
    tensors = {tensor for node in workload.nodes for tensor in (*node.inputs, *node.outputs)}
    arrays = (values.get(tensor.name) if tensor.value is None else tensor.value for tensor in tensors)
    return sum(count_subnormals(array) for array in arrays if array is not None)


def with_subnormals(trace: Trace, model: Model, workloads: list[Workload], inputs: list[Array] | None) -> Trace:
    """Return the trace with each workload's count of subnormal numbers and, if there are any, this CPU's slowdown.

    Weights are always searched, and so are `inputs` if they are given. Searching the inner tensors takes another run,
    so that is done only if a native workload is unexpectedly slow.
    """
    values = {tensor.name: array for tensor, array in zip(model.source.inputs, inputs or (), strict=False)}
    if inputs is not None and _has_suspect(trace):
        with suppress(LimitError):  # keeping every tensor can take more memory than the run itself
            computed = model.inner_tensors(inputs)[: -len(model.source.outputs)]
            values |= {inner.tensor.name: inner.value for inner in computed}
    values = {name: array for name, array in values.items() if count_subnormals(array)}
    # Moving a subnormal number costs nothing extra.
    computes = trace.workloads.operations > 0
    counts = [subnormals_of(each, values) if matters else 0 for each, matters in zip(workloads, computes, strict=True)]
    slowdown = subnormal_slowdown(choose_isa()) if any(counts) else None
    return replace(
        trace, workloads=trace.workloads.assign(subnormals=pd.array(counts, "Int64")), subnormal_slowdown=slowdown
    )


def _has_suspect(trace: Trace) -> bool:
    workloads = trace.workloads
    measured = statistics(workloads, trace.timed, np.arange(len(workloads)), trace.machine)
    is_native_float = (workloads.backend == "CpuAcc") & (workloads["dtype"] == "float32")
    return bool((is_native_float & (measured.of_limit < SUSPECT_OF_LIMIT) & (measured.share > SUSPECT_SHARE)).any())
