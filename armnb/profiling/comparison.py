"""`compare`: did my change help?"""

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
    """Return how b's time differs from a's, in all and layer by layer.

    Two models run in turns for about `seconds`, on `inputs` or else on noise. That gives a far tighter interval than
    two profiles that were taken one after the other.
    """
    for side in a, b:
        if not isinstance(side, Engine | Profile):
            raise Error(f"compare takes models from armnb.compile, or profiles, not {type(side).__name__}")
    if not isinstance(seconds, Real) or not 0 <= seconds < math.inf:
        raise Error(f"seconds is a number of at least 0, not {seconds!r}")
    if isinstance(a, Engine) and isinstance(b, Engine):
        return Comparison(*in_turns(a, b, inputs, seconds))
    if isinstance(a, Profile) and isinstance(b, Profile) and inputs is not None:
        raise Error("inputs are for models; two profiles have already run")
    first, second = (side.profile(inputs) if isinstance(side, Engine) else side for side in (a, b))
    return Comparison(first, second)


class Comparison:
    """The profiles `a` and `b`, and how they differ. Made by `armnb.compare`."""

    def __init__(self, a: Profile, b: Profile, rounds: int | None = None) -> None:
        self.a, self.b, self._rounds = a, b, rounds
        totals = (profile.runs.duration.to_numpy()[None] for profile in (a, b))
        ratio, low, high = self._ratios(*totals)[:, 0].tolist()
        self.ratio: float = ratio
        """b's time over a's: below 1, b is faster."""
        self.interval: tuple[float, float] = (low, high)
        """Where the true ratio lies, 19 times in 20, unless the machine `is_busy`."""

    @property
    def is_busy(self) -> bool:
        """Whether other programs disturbed either side. Even a tight interval then says little about the models."""
        return any(side.conditions and side.conditions.is_busy for side in (self.a, self.b))

    @property
    def verdict(self) -> str:
        """What b is: "faster", "slower", the "same" as far as can be told, or "busy" if the machine was."""
        low, high = self.interval
        return "busy" if self.is_busy else "faster" if high < 1 else "slower" if low > 1 else "same"

    @cached_property
    def layers(self) -> pd.DataFrame:
        """A row for each piece of work, the largest difference first. `match` is "both", "only a" or "only b".

        Workloads are matched through the names of their original layers, so one fused workload can face several.
        The slowest of those names the row, and `fused` has the row's other layers, from both sides.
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
        """Write a report in one HTML file, which opens offline and without Python."""
        from armnb import report
        from armnb.profiling.files.trace_events import is_report_name

        if not is_report_name(path):
            raise FileError(f"cannot write {path}: a comparison is saved as *.html; .a.save and .b.save write JSON")
        report.save(self, path)

    @property
    def headline(self) -> str:
        """The verdict and the ratio in one line."""
        low, high = self.interval
        figures = f"b takes {self.ratio:.3f} of a's time (95% interval {low:.3f} to {high:.3f})"
        return f"{VERDICTS[self.verdict]}: {figures}" + TRANSLATED_NOTE * (self.a.is_translated or self.b.is_translated)

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the headline."""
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
            notes.append("An imported profile tells neither its machine nor how busy that was.")
        elif not self._rounds:
            notes.append("The profiles were taken at different times. Two models, which run in turns, compare better.")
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
