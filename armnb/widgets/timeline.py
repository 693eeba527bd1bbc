"""The Timeline."""

import os
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from traitlets import Dict, Int

from armnb.errors import Error
from armnb.files import PathLike
from armnb.profiling import Comparison, Profile, load_profile
from armnb.profiling.trace import members
from armnb.widgets.base import Widget, script
from armnb.widgets.lanes import chart, lanes_of, placed

Source = Profile | PathLike


class Timeline(Widget):
    """Every execution of a profile, to zoom into and choose from. `selection` is the frame of what is chosen.

    It takes a Profile or the path of one; or two of those, or a Comparison, to show against each other.
    """

    _esm = script("spans", "details", "timeline")
    height = Int(360).tag(sync=True)
    """The most that the lanes take, in pixels."""
    _chart = Dict().tag(sync=True, pictured=True)
    _chosen = Dict().tag(sync=True)
    """A `lane`; or `spans`, a start and an end in microseconds for each profile."""

    def __init__(self, profile: Source | Comparison | None, other: Source | None = None) -> None:
        profiles = _profiles(profile, other)
        super().__init__()
        self._show(profiles)

    def show(self, profile: Source | Comparison | None, other: Source | None = None) -> None:
        """Show something else."""
        self._show(_profiles(profile, other))

    def _show(self, profiles: list[Profile]) -> None:
        self.profiles = profiles
        self._lanes = lanes_of(profiles) if profiles else []
        with self.hold_sync():
            self._chosen, self._chart = {}, chart(profiles, self._lanes) if profiles else {}

    @property
    def selection(self) -> pd.DataFrame:
        """The executions of the chosen workload, or in the chosen stretch of time. Two profiles add `profile`."""
        frames = [profile.executions[self._is_chosen(side)] for side, profile in enumerate(self.profiles)]
        if len(frames) < 2:
            return frames[0] if frames else pd.DataFrame()
        return pd.concat([frame.assign(profile=name) for name, frame in zip("ab", frames, strict=True)])

    def select(self, layer: str | None) -> None:
        """Choose the workload that has this name, or that does this layer's work; or with None, nothing."""
        lane = self._lane_of(layer)
        if lane is None and layer is not None:
            raise Error(f"no workload is, or runs, {layer!r}; profile.workloads lists them")
        self._chosen = {} if lane is None else {"lane": lane}

    def picture(self) -> Figure:
        """One inference, or the differences, as a notebook shows them where the widget cannot run."""
        if len(self.profiles) != 1:
            return Comparison(self.profiles[0], self.profiles[1]).plot() if self.profiles else Figure((1, 0.2))
        (profile,) = self.profiles
        return profile.plot() if profile._timed.start.notna().all() else profile.plot_top()

    def _lane_of(self, layer: str | None) -> int | None:
        for profile, lanes in zip(self.profiles, self._lanes, strict=True):
            for lane, name, layers in zip(lanes, profile.workloads.workload, members(profile.workloads), strict=True):
                if layer == name or layer in layers:
                    return int(lane)
        return None

    def _is_chosen(self, side: int) -> Any:
        _, executions = placed(self.profiles[side])
        if "spans" in self._chosen:
            start, end = np.array(self._chosen["spans"][side]) * 1e3
            return ((executions.start < end) & (executions.start + executions.duration > start)).to_numpy()
        return self._lanes[side][executions.workload] == self._chosen.get("lane", -1)


def _profiles(first: Source | Comparison | None, second: Source | None) -> list[Profile]:
    sources = [first.a, first.b] if isinstance(first, Comparison) else [s for s in (first, second) if s is not None]
    for source in sources:
        if not isinstance(source, Profile | str | os.PathLike):
            raise Error(f"a Timeline takes profiles, such as model.profile(), not {type(source).__name__}")
    return [source if isinstance(source, Profile) else load_profile(source) for source in sources]
