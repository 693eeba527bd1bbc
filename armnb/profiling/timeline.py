"""This module converts a profile to Arm NN's timeline model: entities, their relationships and their events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from armnb.profiling.spans import callers, time_columns
from armnb.profiling.trace import Trace, members

NETWORK = 1


@dataclass(frozen=True, eq=False)
class TimelineModel:
    """A TimelineModel is a profile in the form of Arm NN's timeline. Each GUID is unique within its profile."""

    entities: pd.DataFrame
    """The `guid`, `type`, `name` and `backend` of the network, its layers and workloads, and their executions."""
    relationships: pd.DataFrame
    """The `head`, `tail` and `kind` of each relationship. The kind is "child", "execution_of" or "connection"."""
    events: pd.DataFrame
    """The `entity`, `event` ("start_of_life" or "end_of_life"), `time_us` and `thread` of each event, by time."""

    def __repr__(self) -> str:
        return f"<TimelineModel: {', '.join(f'{len(frame):,} {name}' for name, frame in vars(self).items())}>"


def timeline_model(trace: Trace, inferences: pd.DataFrame, executions: pd.DataFrame) -> TimelineModel:
    workloads, owners = trace.workloads, members(trace.workloads)
    layers = list(dict.fromkeys([*trace.layers.layer, *(name for names in owners for name in names)]))
    sizes = np.cumsum([len(layers), len(workloads), len(inferences), len(executions)])
    layer_ids, workload_ids, inference_ids, execution_ids = np.split(NETWORK + 1 + np.arange(sizes[-1]), sizes[:-1])
    layer_id, ran = dict(zip(layers, layer_ids, strict=True)), executions.workload.to_numpy()
    backends = {name: backend for names, backend in zip(owners, workloads.backend, strict=True) for name in names}

    def entities(kind: str, guids: ArrayLike, names: ArrayLike, backend: ArrayLike | None = None) -> pd.DataFrame:
        columns = {"guid": guids, "type": kind, "name": pd.Series(names, dtype=str)}
        return pd.DataFrame(columns | {"backend": pd.Series(backend, dtype=str)})

    def related(kind: str, heads: ArrayLike, tails: ArrayLike) -> pd.DataFrame:
        return pd.DataFrame({"head": np.asarray(heads, int), "tail": np.asarray(tails, int), "kind": kind})

    connections = [
        (layer_id[source], layer_id[row.layer]) for row in trace.layers.itertuples() for source in row.inputs
    ]
    children = [(layer_id[name], guid) for names, guid in zip(owners, workload_ids, strict=True) for name in names]
    names, on = workloads.workload.to_numpy(), workloads.backend.to_numpy()
    return TimelineModel(
        pd.concat(
            [
                entities("network", [NETWORK], [trace.name]),
                entities("layer", layer_ids, layers, [backends.get(name) for name in layers]),  # type: ignore[arg-type]
                entities("workload", workload_ids, names, on),
                entities("inference", inference_ids, [f"inference {number}" for number in inferences.inference]),
                entities("workload_execution", execution_ids, names[ran], on[ran]),
            ],
            ignore_index=True,
        ),
        pd.concat(
            [
                related("child", NETWORK, layer_ids),
                related("connection", *np.reshape(connections, (-1, 2)).T),
                related("child", *np.reshape(children, (-1, 2)).T),
                related("execution_of", NETWORK, inference_ids),
                related("child", inference_ids[executions.inference], execution_ids),
                related("execution_of", workload_ids[ran], execution_ids),
            ],
            ignore_index=True,
        ),
        _events(
            inferences.assign(entity=inference_ids),
            executions.assign(entity=execution_ids, thread=callers(trace, executions)),
        ),
    )


def _events(inferences: pd.DataFrame, executions: pd.DataFrame) -> pd.DataFrame:
    def events(spans: pd.DataFrame, edge: str) -> pd.DataFrame:
        columns = {"event": f"{edge}_of_life", "time_us": time_columns(spans)[f"{edge}_us"]}
        return spans.assign(**columns)[["inference", "entity", "event", "time_us", "thread"]]

    # A workload ends at exactly the time at which the next begins, so events with equal times must be ordered too.
    inner = pd.concat([events(executions, "start"), events(executions, "end")]).sort_values("entity", kind="stable")
    every = pd.concat([events(inferences, "start"), inner, events(inferences, "end")])
    ordered = every.sort_values("inference", kind="stable").sort_values("time_us", kind="stable", ignore_index=True)
    return ordered.drop(columns="inference")
