"""This module defines `compare`, which tells whether one model or profile is faster than another."""

import math
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from armnb.display.tables import as_report
from armnb.display.text import counted, duration
from armnb.errors import Error, FileError
from armnb.files import PathLike
from armnb.graph import Array
from armnb.profiling import intervals
from armnb.profiling.matching import match
from armnb.profiling.profile import Profile
from armnb.profiling.statistics import by_inference, quantiles
from armnb.profiling.trace import TRANSLATED_NOTE, display_names, members, own_durations
from armnb.profiling.turns import in_turns
from armnb.runtime import Engine
from armnb.runtime.inputs import Inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

VERDICTS = {
    "faster": "b is faster",
    "slower": "b is slower",
    "same": "No difference shows",
    "busy": "Too busy to judge",
}


def compare(
    a: Engine | Profile, b: Engine | Profile, inputs: Inputs | None = None, seconds: float = 2.0
) -> "Comparison":
    """Return a Comparison of b's time with a's, in total and layer by layer. Each side is a model or a profile.

    Two models run in turns for about `seconds`, on `inputs` or else on random data. This gives a much narrower
    confidence interval than two profiles that were taken one after the other.
    """
    for side in a, b:
        if not isinstance(side, Engine | Profile):
            raise Error(f"compare takes models from armnb.compile, or profiles, not {type(side).__name__}")
    if not isinstance(seconds, Real) or not 0 <= seconds < math.inf:
        raise Error(f"seconds must be a number of at least 0, not {seconds!r}")
    if isinstance(a, Engine) and isinstance(b, Engine):
        return Comparison(*in_turns(a, b, inputs, seconds))
    if isinstance(a, Profile) and isinstance(b, Profile) and inputs is not None:
        raise Error("inputs= is only for models; leave it out, as the two profiles have already run")
    first, second = (side.profile(inputs) if isinstance(side, Engine) else side for side in (a, b))
    return Comparison(first, second)


class Comparison:
    """A Comparison holds the profiles `a` and `b`, and says how their times differ. It is made by `armnb.compare`."""

    def __init__(self, a: Profile, b: Profile, rounds: int | None = None) -> None:
        self.a, self.b, self._rounds = a, b, rounds
        totals = (profile.runs.duration.to_numpy()[None] for profile in (a, b))
        ratio, low, high = self._ratios(*totals)[:, 0].tolist()
        self.ratio: float = ratio
        """b's time divided by a's time. Below 1, b is faster."""
        self.interval: tuple[float, float] = (low, high)
        """The 95% confidence interval of `ratio`. It cannot be trusted if the machine `is_busy`."""

    @property
    def is_busy(self) -> bool:
        """Return whether other programs disturbed either measurement. If so, even a narrow interval says little."""
        return any(side.conditions and side.conditions.is_busy for side in (self.a, self.b))

    @property
    def verdict(self) -> str:
        """Return "faster" or "slower" for b, "same" if no difference shows, or "busy" if the machine was too busy."""
        low, high = self.interval
        return "busy" if self.is_busy else "faster" if high < 1 else "slower" if low > 1 else "same"

    @cached_property
    def layers(self) -> pd.DataFrame:
        """Return a frame that compares the two sides layer by layer, with the largest difference first.

        The column `match` is "both", "only a" or "only b".

        Workloads are matched by the names of their original layers, so one fused workload can be compared with several
        unfused ones. A row is named after its slowest workload, and `fused` lists its other layers from both sides.
        """
        groups = match(self.a.trace, self.b.trace)
        rows = pd.RangeIndex(max(side.max() for side in groups) + 1)
        sides, times = [], []
        row_layers: list[dict[str, None]] = [{} for _ in rows]
        for profile, group in zip((self.a, self.b), groups, strict=True):
            table = by_inference(profile.timed, group, own_durations(profile.trace.workloads, profile.timed))
            times.append(np.pad(table, ((0, len(rows) - len(table)), (0, 0)), constant_values=np.nan))
            workloads = profile.workloads.assign(layer=display_names(profile.workloads), group=group)
            for row, layers in zip(group, members(workloads), strict=True):
                row_layers[row] |= dict.fromkeys(layers)
            slowest = workloads.sort_values("median_us").drop_duplicates("group", keep="last").set_index("group")
            names = workloads.groupby("group").workload.agg(lambda names: tuple(dict.fromkeys(names)))
            sides.append(slowest.assign(workload=names).reindex(rows))
        (a, b), (a_us, b_us) = sides, (quantiles(table, 0.5)[0] / 1e3 for table in times)
        is_shared = ~np.isnan(a_us + b_us)
        ratio, low, high = np.where(is_shared, self._ratios(*times), np.nan)
        frame = pd.DataFrame(
            {
                "layer": a.layer.fillna(b.layer),
                "type": a.type.fillna(b.type),
                "match": np.select([is_shared, a.workload.notna()], ["both", "only a"], "only b"),
                "a_us": a_us,
                "b_us": b_us,
                "difference_us": np.nan_to_num(b_us) - np.nan_to_num(a_us),
                "ratio": ratio,
                "low": low,
                "high": high,
            }
            | {
                f"{name}_workloads": [names if isinstance(names, tuple) else () for names in side.workload]
                for name, side in (("a", a), ("b", b))
            }
        )
        frame["fused"] = [
            tuple(name for name in layers if name != main) for layers, main in zip(row_layers, frame.layer, strict=True)
        ]
        return frame.sort_values("difference_us", key=abs, ascending=False, kind="stable", ignore_index=True)

    def plot(self, count: int = 15, ax: "Axes | None" = None) -> "Figure":
        """Draw bars for the `count` largest differences, with their intervals."""
        from armnb.profiling.plots.differences import differences

        return differences(self, count, ax)

    def save(self, path: PathLike) -> None:
        """Write a report as one HTML file, which opens offline and without Python."""
        from armnb import report
        from armnb.profiling.files.trace_events import is_report_name

        if not is_report_name(path):
            raise FileError(f"cannot write {path}: a comparison is saved as *.html; .a.save and .b.save write JSON")
        report.save(self, path)

    @property
    def headline(self) -> str:
        """Return the verdict and the ratio, as one line of text."""
        low, high = self.interval
        figures = f"b takes {self.ratio:.3f} of a's time (95% interval {low:.3f} to {high:.3f})"
        return f"{VERDICTS[self.verdict]}: {figures}" + TRANSLATED_NOTE * (self.a.is_translated or self.b.is_translated)

    @property
    def notes(self) -> list[str]:
        """Return sentences that say why the headline might mislead."""
        a, b = self.a, self.b
        notes = [
            f"The machine was busy: {side.conditions}."
            for side in (a, b)
            if side.conditions and side.conditions.is_busy
        ][:1]
        for name, side in ("a", a), ("b", b):
            notes += [f"In {name}: {text}" for text in side.findings.query("kind in ('enqueued', 'omitted')").text]
        if a.machine and b.machine and (a.machine.host, a.machine.cpu) != (b.machine.host, b.machine.cpu):
            notes.append(f"a ran on {a.machine}, and b on {b.machine}.")
        elif not (a.machine and b.machine):
            notes.append("An imported profile does not say which machine it is from, or how busy that machine was.")
        elif not self._rounds:
            notes.append(
                "The profiles were taken at different times. For a more exact result, compare two models, which then "
                "run in turns."
            )
        for column, name, other in ("a_us", "a", "b"), ("b_us", "b", "a"):
            if len(alone := self.layers[self.layers.match == f"only {name}"]):
                cost = f"{counted(len(alone), 'workload')} of {name}, with {duration(alone[column].sum())}"
                notes.append(f"Nothing in {other} matches {cost}.")
        return notes

    def _ratios(self, a: Array, b: Array) -> Array:
        if self._rounds is None:
            return intervals.unpaired(a, b)
        a, b = (np.median(times.reshape(len(times), self._rounds, -1), axis=2) for times in (a, b))
        return intervals.paired(a, b)

    def __repr__(self) -> str:
        return f"<Comparison. {self.headline}>"

    def _repr_html_(self) -> str:
        sides = [f"a is {self.a.headline}.", f"b is {self.b.headline}."]
        return as_report(
            self.headline, [*sides, *self.notes], self.layers.drop(columns=["a_workloads", "b_workloads", "fused"])
        )
