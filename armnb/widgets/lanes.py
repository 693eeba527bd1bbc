"""Profiles as the browser draws them: lanes, and spans as binary arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from armnb.graph import Array
from armnb.profiling import Profile
from armnb.profiling.matching import match
from armnb.profiling.plots.keys import TypeColours
from armnb.profiling.roofs import roofs
from armnb.profiling.spans import thread_spans
from armnb.profiling.trace import display_names, fell_back
from armnb.widgets.base import plain


def lanes_of(profiles: Sequence[Profile]) -> list[Array]:
    """For each profile, the lane of each workload. Workloads of two profiles that do the same work share one."""
    if len(profiles) == 1:
        return [pd.factorize(profiles[0].workloads.workload)[0]]
    groups = match(profiles[0]._trace, profiles[1]._trace)
    progress = np.concatenate([np.linspace(0, 1, len(side)) for side in groups])
    ranks = pd.Series(progress).groupby(np.concatenate(groups)).mean().rank(method="first").to_numpy(int) - 1
    return [ranks[side] for side in groups]


def placed(profile: Profile) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Its inferences and its executions. Where a file has no starts, they are laid end to end."""
    runs, executions = profile._runs, profile._timed
    if runs.start.isna().any() or executions.start.isna().any():
        runs = runs.assign(start=runs.duration.cumsum() - runs.duration)
        within = executions.groupby("inference").duration.cumsum() - executions.duration
        executions = executions.assign(start=runs.start.to_numpy()[executions.inference] + within)
    return runs, executions


def chart(profiles: Sequence[Profile], lanes: Sequence[Array]) -> dict[str, Any]:
    colours = TypeColours(pd.concat([profile.workloads[["type", "share"]] for profile in profiles]))
    labels: dict[int, str] = {}
    for profile, lane in zip(profiles, lanes, strict=True):
        is_alone = len(profiles) == 1 and profile.runtime == "armnb"
        names = profile.workloads.workload if is_alone else display_names(profile.workloads)
        labels = dict(zip(lane[::-1].tolist(), names[::-1], strict=True)) | labels
    return {
        "lanes": [labels[lane] for lane in range(len(labels))],
        "keys": colours.keys(),
        "sides": [_side(profile, lane, colours) for profile, lane in zip(profiles, lanes, strict=True)],
    }


def _side(profile: Profile, lanes: Array, colours: TypeColours) -> dict[str, Any]:
    workloads, (runs, executions) = profile.workloads, placed(profile)
    described = workloads.assign(lane=lanes, colour=colours.of(workloads.type), fell_back=fell_back(workloads))
    threads = thread_spans(profile._trace, executions)
    has_threads = threads.thread.notna().all()
    flat, sloping = roofs(profile)
    return {
        "headline": profile.headline,
        "has_starts": bool(profile._timed.start.notna().all()),
        "workloads": plain(described.to_dict("records")),
        "roofs": {"flat": flat, "sloping": sloping},
        "first": profile._position(None),
        "thread_count": int(max(threads.thread.max() + 1, profile.thread_count or 1)) if has_threads else 0,
        "runs": _packed(runs),
        "executions": _packed(executions.sort_values("start", kind="stable"), "workload", "inference"),
        "threads": _packed(threads.sort_values("start"), "workload", "inference", "thread") if has_threads else None,
    }


def _packed(spans: pd.DataFrame, *numbers: str) -> dict[str, bytes]:
    times = {"start": spans.start.to_numpy("<f8") / 1e3, "duration": (spans.duration / 1e3).to_numpy("<f4")}
    return {name: array.tobytes() for name, array in (times | {n: spans[n].to_numpy("<u4") for n in numbers}).items()}
