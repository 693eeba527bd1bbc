"""This module defines the Timeline widget."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from traitlets import Dict, Int, List, Unicode, observe

from armnb.errors import Error
from armnb.files import PathLike
from armnb.profiling import Comparison, Profile, load_profile
from armnb.widgets.base import Widget, script
from armnb.widgets.lanes import Lanes, chart, placed

Source = Profile | PathLike
Shown = Source | Comparison | Sequence[Source] | None


class Timeline(Widget):
    """A Timeline shows every execution of a profile, to zoom into and select from. `selection` holds what is selected.

    It takes a Profile or the path of a profile. Given two profiles, or a Comparison, it also shows what changed.
    """

    _esm = script("spans", "roofline", "details", "rankings", "picker", "gestures", "timeline")
    selected = Unicode().tag(sync=True)
    """The name of the selected layer or workload, or ""."""
    height = Int(360).tag(sync=True)
    """The greatest height of the lanes, in pixels."""
    _chart = Dict().tag(sync=True, pictured=True)
    _stretch = List[Any]().tag(sync=True)
    """The selected stretch of time, as a start and an end in microseconds for each profile. It may be empty."""

    def __init__(self, profile: Shown, other: Source | None = None) -> None:
        shown = _read(profile, other)
        super().__init__()
        self._show(shown)

    def show(self, profile: Shown, other: Source | None = None) -> None:
        """Show another profile, pair of profiles or Comparison."""
        self._show(_read(profile, other))

    def _show(self, shown: Profile | Comparison | None) -> None:
        self._shown = shown
        self._lanes = Lanes(self.profiles)
        with self.hold_sync():
            self._stretch, self._chart = [], chart(self._lanes, self.comparison) if shown else {}

    @property
    def profiles(self) -> list[Profile]:
        """Return the one or two profiles that are shown."""
        if isinstance(self._shown, Comparison):
            return [self._shown.a, self._shown.b]
        return [self._shown] if self._shown else []

    @property
    def comparison(self) -> Comparison | None:
        """Return the Comparison if two profiles are shown, and otherwise None. Its `layers` is the table of changes."""
        return self._shown if isinstance(self._shown, Comparison) else None

    @property
    def selection(self) -> pd.DataFrame:
        """Return a frame of the executions of the selected workload, or in the selected stretch of time.

        With two profiles, the column `profile` says which one each row is from.
        """
        frames = [profile.executions[self._is_chosen(side)] for side, profile in enumerate(self.profiles)]
        if len(frames) < 2:
            return frames[0] if frames else pd.DataFrame()
        return pd.concat([frame.assign(profile=name) for name, frame in zip("ab", frames, strict=True)])

    def select(self, layer: str | None) -> None:
        """Select the workload that has this name, or that does this layer's work. None clears the selection."""
        if layer is not None and layer not in self._lanes.by_name:
            raise Error(f"{layer!r} is not a workload, or a layer that a workload runs; profile.workloads lists them")
        with self.hold_sync():
            self._stretch, self.selected = [], self._lanes.layer_for(layer) if layer else ""

    def picture(self) -> Figure:
        """Return a figure of one inference or of the differences, which a notebook shows where the widget
        cannot run.
        """
        if not isinstance(shown := self._shown, Profile):
            return shown.plot() if shown else Figure((1, 0.2))
        return shown.plot() if shown.executions.start_us.notna().all() else shown.plot_top()

    @observe("selected")
    def _drop_the_stretch(self, change: object) -> None:
        if self.selected:
            self._stretch = []

    def _is_chosen(self, side: int) -> Any:
        _, executions = placed(self.profiles[side])
        if self._stretch:
            start, end = np.array(self._stretch[side]) * 1e3
            return ((executions.start < end) & (executions.start + executions.duration > start)).to_numpy()
        return self._lanes.of_workloads[side][executions.workload] == self._lanes.by_name.get(self.selected, -1)


def _read(first: Shown, second: Source | None) -> Profile | Comparison | None:
    if isinstance(first, Comparison):
        return first
    given: list[Any] = [*first, second] if isinstance(first, list | tuple) else [first, second]
    sources = [source for source in given if source is not None]
    for source in sources:
        if not isinstance(source, Profile | str | os.PathLike):
            raise Error(f"a Timeline takes profiles, such as model.profile(), not {type(source).__name__}")
    if len(sources) > 2:
        raise Error(f"a Timeline shows one profile or two, not {len(sources)}")
    profiles = [source if isinstance(source, Profile) else load_profile(source) for source in sources]
    return Comparison(profiles[0], profiles[1]) if len(profiles) == 2 else next(iter(profiles), None)
