"""This module describes profiles for the browser to draw: lanes, spans as binary arrays, findings and changes."""

import re
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from armnb.display.text import duration, shorten
from armnb.graph import Array
from armnb.profiling import Comparison, Profile
from armnb.profiling.findings import NAME_WIDTH
from armnb.profiling.matching import match
from armnb.profiling.plots.keys import TypeColours
from armnb.profiling.roofs import roofs
from armnb.profiling.spans import thread_spans
from armnb.profiling.trace import display_names, fell_back, members
from armnb.widgets.base import plain


class Lanes:
    """Lanes holds the timeline rows of one or two profiles. Workloads that do the same work share a lane."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self.profiles = profiles
        self.of_workloads = _lanes_of(profiles)
        """For each profile, the lane of each workload."""
        self.by_name: dict[str, int] = {}
        """Maps the name of each workload and each layer to its lane."""
        sides = [
            (profile.workloads, lanes.tolist()) for profile, lanes in zip(profiles, self.of_workloads, strict=True)
        ]
        for workloads, lanes in sides:
            self.by_name = dict(zip(workloads.workload, lanes, strict=True)) | self.by_name
        for workloads, lanes in sides:
            for layers, lane in zip(members(workloads), lanes, strict=True):
                for layer in layers:
                    self.by_name.setdefault(layer, lane)

    def layer_for(self, name: str) -> str:
        """Return the layer for a name: the name itself if it is a layer's, or else that workload's main layer.

        The graph can select only layers, not workloads.
        """
        is_layer = any(name in layers for profile in self.profiles for layers in members(profile.workloads))
        return name if is_layer or name not in self.by_name else self.choices()[self.by_name[name]]

    def labels(self) -> list[str]:
        labels: dict[int, str] = {}
        for profile, lanes in zip(self.profiles, self.of_workloads, strict=True):
            is_alone = len(self.profiles) == 1 and profile.runtime == "armnb"
            names = profile.workloads.workload if is_alone else display_names(profile.workloads)
            shown = list(map(_label, names, profile.workloads.parent))
            labels = dict(zip(lanes[::-1].tolist(), shown[::-1], strict=True)) | labels
        return [labels[lane] for lane in range(len(labels))]

    def choices(self) -> list[str]:
        """Return, for each lane, the name to select when it is clicked.

        A layer of b is preferred, as the graph shows b.
        """
        choices = {lane: name for name, lane in self.by_name.items()}
        for profile, lanes in zip(self.profiles, self.of_workloads, strict=True):
            by_time = profile.workloads.assign(lane=lanes).sort_values("median_us")
            pairs = zip(by_time.lane, by_time.layer, strict=True)
            choices |= {lane: layer for lane, layer in pairs if self.by_name.get(layer) == lane}
        return [choices.get(lane, "") for lane in range(max(choices) + 1)]


def _label(name: str, parent: str | None) -> str:
    """Return a lane's label. A workload inside an If or a Loop gets an arrow in place of its parent's name."""
    return f"↳ {name.replace(f'{parent}/', '')}" if isinstance(parent, str) else name


def _lanes_of(profiles: Sequence[Profile]) -> list[Array]:
    if len(profiles) < 2:
        return [pd.factorize(profile.workloads.workload)[0] for profile in profiles]
    groups = match(profiles[0].trace, profiles[1].trace)
    progress = np.concatenate([np.linspace(0, 1, len(side)) for side in groups])
    ranks = pd.Series(progress).groupby(np.concatenate(groups)).mean().rank(method="first").to_numpy(int) - 1
    return [ranks[side] for side in groups]


def placed(profile: Profile) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the profile's inferences and executions. If a file has no start times, they are laid end to end."""
    runs, executions = profile.runs, profile.timed
    if runs.start.isna().any() or executions.start.isna().any():
        runs = runs.assign(start=runs.duration.cumsum() - runs.duration)
        within = executions.groupby("inference").duration.cumsum() - executions.duration
        executions = executions.assign(start=runs.start.to_numpy()[executions.inference] + within)
    return runs, executions


def chart(lanes: Lanes, comparison: Comparison | None) -> dict[str, Any]:
    profiles = lanes.profiles
    colours = TypeColours(pd.concat([profile.workloads[["type", "share"]] for profile in profiles]))
    return {
        "id": uuid4().hex,
        "lanes": lanes.labels(),
        "choices": lanes.choices(),
        "lane_by_name": list(lanes.by_name.items()),
        "keys": colours.keys(),
        "sides": [_side(*side, colours) for side in zip(profiles, lanes.of_workloads, strict=True)],
        "findings": [] if comparison else _findings(profiles[0], lanes),
        "changes": _changes(comparison, lanes) if comparison else None,
    }


def _findings(profile: Profile, lanes: Lanes) -> list[list[Any]]:
    """Return each finding as a list of pieces of text. A layer's name is a pair: [text to show, layer to select]."""
    findings = []
    for rest, layers in zip(profile.findings.text, profile.findings.layers, strict=True):
        pieces: list[Any] = []
        for layer in layers:
            name = shorten(layer, NAME_WIDTH)
            # A short name can also be a word of the sentence, so look first for the name with its share.
            found = re.search(rf"^{re.escape(name)} is |{re.escape(name)} \(\d+%\)", rest)
            start = found.start() if found else rest.rfind(name)
            if start >= 0:
                pieces += [rest[:start], [name, lanes.layer_for(layer)]]
                rest = rest[start + len(name) :]
        findings.append([*pieces, rest])
    return findings


def _changes(comparison: Comparison, lanes: Lanes) -> dict[str, Any]:
    layers = comparison.layers
    sides = [
        dict(zip(profile.workloads.workload, side.tolist(), strict=True))
        for profile, side in zip(lanes.profiles, lanes.of_workloads, strict=True)
    ]
    pairs = zip(layers.a_workloads, layers.b_workloads, strict=True)
    rows = layers.assign(lane=[sides[0][in_a[0]] if in_a else sides[1][in_b[0]] for in_a, in_b in pairs])
    shown = rows.drop(columns=["a_workloads", "b_workloads", "fused"])
    return {"headline": comparison.headline, "notes": comparison.notes, "rows": plain(shown.to_dict("records"))}


def _side(profile: Profile, lanes: Array, colours: TypeColours) -> dict[str, Any]:
    workloads, (runs, executions) = profile.workloads, placed(profile)
    described = workloads.assign(lane=lanes, colour=colours.of(workloads.type), fell_back=fell_back(workloads))
    described["is_parent"] = workloads.workload.isin(workloads.parent.dropna())
    threads = thread_spans(profile.trace, executions)
    has_threads = threads.thread.notna().all()
    flat, sloping = roofs(profile)
    return {
        "headline": profile.headline,
        "has_starts": bool(profile.timed.start.notna().all()),
        "workloads": plain(described.to_dict("records")),
        "roofs": {"flat": flat, "sloping": sloping},
        "first": int(np.argsort(runs.duration.to_numpy(), kind="stable")[(len(runs) - 1) // 2]),
        "thread_count": int(max(threads.thread.max() + 1, profile.thread_count or 1)) if has_threads else 0,
        "runs": _packed(runs),
        "run_notes": _run_notes(profile),
        "medians": _packed(_medians(workloads), "workload"),
        "executions": _packed(executions.sort_values("start", kind="stable"), "workload", "inference"),
        "threads": _packed(threads.sort_values("start"), "workload", "inference", "thread") if has_threads else None,
    }


def _run_notes(profile: Profile) -> list[list[Any]]:
    """Return [inference number, text] pairs that give the sizes and the planning time.

    A pair is added at each change.
    """
    notes: list[list[Any]] = []
    for number, (sizes, plan_us) in enumerate(zip(profile.inferences.sizes, profile.inferences.plan_us, strict=True)):
        parts = [f"{name}={size}" for name, size in sizes.items()]
        text = ", ".join([*parts, f"{duration(plan_us)} of planning"] if plan_us > 0 else parts)
        if not notes or notes[-1][1] != text:
            notes.append([number, text])
    return notes


def _medians(workloads: pd.DataFrame) -> pd.DataFrame:
    """Return a span for each workload, as long as its median time, laid end to end."""
    durations = workloads.median_us.fillna(0).to_numpy(float) * 1e3
    return pd.DataFrame(
        {"workload": range(len(workloads)), "start": durations.cumsum() - durations, "duration": durations}
    )


def _packed(spans: pd.DataFrame, *numbers: str) -> dict[str, bytes]:
    times = {"start": spans.start.to_numpy("<f8") / 1e3, "duration": (spans.duration / 1e3).to_numpy("<f4")}
    return {name: array.tobytes() for name, array in (times | {n: spans[n].to_numpy("<u4") for n in numbers}).items()}
