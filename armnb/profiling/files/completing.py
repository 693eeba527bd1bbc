"""This module adds what an imported profile's file lacks: the layers and their work, and a warm-up."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from armnb import writers
from armnb.errors import Error
from armnb.graph import Network
from armnb.profiling.files import benchmark_model
from armnb.profiling.matching import match
from armnb.profiling.peers import xnnpack
from armnb.profiling.peers.work import Layers, Timed
from armnb.profiling.trace import Trace, members, table, table_of_rows
from armnb.profiling.workloads import layer_rows
from armnb.runtime import compile
from armnb.runtime.samples import Sizes, sample_shapes


def without_first_runs(trace: Trace, count: int) -> Trace:
    """Return the trace in which the first `count` inferences belong to the warm-up."""
    later = trace.inferences[trace.inferences.inference >= count]
    if not len(later):
        timed = int((trace.inferences.inference >= 0).sum())
        raise Error(f"warmup={count} leaves nothing to time: the profile has only {timed} in all")
    origin = np.nan_to_num(later.start.iloc[0])

    def shifted(spans: pd.DataFrame) -> pd.DataFrame:
        moved = spans.assign(start=spans.start - origin)
        return moved.assign(inference=spans.inference - count) if "inference" in spans else moved

    tables = {name: shifted(getattr(trace, name)) for name in ("inferences", "executions", "threads", "kernels")}
    return replace(trace, **tables)


def with_network(trace: Trace, net: Network, sizes: Sizes | None) -> Trace:
    """Return the trace with each workload named after its layers in `net`, and given their operations and bytes."""
    layers, theirs = Layers(net), trace.workloads
    symbols = layers.symbols(list(sample_shapes(net, sizes).values()))
    durations = trace.executions.groupby("workload").duration.median().reindex(theirs.index, fill_value=0).tolist()
    if trace.runtime == benchmark_model.RUNTIME:
        events = list(map(benchmark_model.event_of, theirs.workload, theirs.kernel, theirs.backend))
        timed = xnnpack.attribute(_tflite_operators(net), events)
    else:
        found = _layers_by_name(trace, net, layers, sizes, durations)
        kernels = theirs.kernel.fillna(theirs.type).fillna("")
        timed = list(map(Timed, theirs.workload, kernels, theirs.backend, found))
    if not any(each.layers for each in timed):
        raise Error(f"none of its workloads is a layer of {net.name!r}; give the network that was profiled")
    rows, _ = layers.rows(timed, durations, symbols)
    workloads = table_of_rows("workloads", (row | {"threads": trace.thread_count or 1} for row in rows))
    return replace(trace, workloads=workloads, layers=table_of_rows("layers", layer_rows(net, ())))


def _tflite_operators(net: Network) -> list[xnnpack.FileOperator]:
    if (file := net.source_file) and file.format == "tflite":
        return xnnpack.operators_in_file(file.read(), net)
    # the operators are numbered as `net.save` numbers them
    return xnnpack.operators_written(writers.translate(net, "tflite"))


def _layers_by_name(
    trace: Trace, net: Network, layers: Layers, sizes: Sizes | None, durations: list[float]
) -> list[tuple[str, ...]]:
    """Return the names of the layers behind each imported workload.

    Workloads are first matched with single layers. A layer that is left over joins the layers that armnb fuses it with.
    """
    singles, _ = layers.rows([Timed(name, "", "", (name,)) for name in layers.names], [0] * len(layers.names), {})
    unfused = Trace(net.name, "armnb", table_of_rows("workloads", singles), table("inferences"), table("executions"))
    found: list[list[str]] = [[] for _ in durations]
    for ours in unfused, compile(net).profile(runs=1, warmup=0, sizes=sizes).trace:
        taken, (their_groups, our_groups) = {name for names in found for name in names}, match(trace, ours)
        offered: dict[int, tuple[str, ...]] = defaultdict(tuple)
        for group, names in zip(our_groups, members(ours.workloads), strict=True):
            offered[group] += names
        for row in np.argsort(durations)[::-1]:
            names = offered[their_groups[row]]
            found[row] += [name for name in names if name not in taken] or ([] if found[row] else names)
            taken.update(names)
    return list(map(tuple, found))
