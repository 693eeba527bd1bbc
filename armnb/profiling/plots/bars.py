"""This module draws the plots that have a row for each of the slowest layers."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from armnb.display.figures import OTHER_COLOUR, PALETTE, axes, finished, name_rows
from armnb.display.text import duration, time_unit
from armnb.graph import Array
from armnb.profiling.plots.keys import TypeColours
from armnb.profiling.profile import Profile
from armnb.profiling.record import require_whole_number
from armnb.profiling.statistics import quantiles
from armnb.profiling.trace import display_names

ROW_INCHES = 0.26


def top(profile: Profile, count: int, by: str, ax: Axes | None) -> Figure:
    require_whole_number("count", count, 1)
    summary, colours = profile.summary(by), TypeColours(profile.workloads, profile.is_busy)
    shown, others = summary.head(count), summary.iloc[count:]
    names = list(display_names(shown) if by == "layer" else shown[by].fillna("not known"))
    ax = axes(ax, max(2.8, 1.4 + ROW_INCHES * len(shown)))
    unit, scale = time_unit(shown.median_us.max())
    fills = colours.of(shown.type) if "type" in shown else PALETTE[0]
    bars = ax.barh(range(len(shown)), shown.median_us / scale, color=fills)
    ax.bar_label(bars, [f"{share:.1%}" for share in shown.share], padding=3, fontsize=8)
    name_rows(ax, range(len(shown)), names)
    rest = f"; the other {len(others):,} take {others.share.sum():.0%}" if len(others) else ""
    ax.set(xlabel=f"median time ({unit}){rest}", ylim=(len(shown) - 0.4, -0.6))
    ax.margins(x=0.08)
    if by in ("layer", "workload"):
        colours.explain(ax)
    return finished(ax, f"{profile.title}: the slowest {by}s of {duration(profile.latency_us)}")


def spread(profile: Profile, durations: Array, count: int, ax: Axes | None) -> Figure:
    """Plot how times vary. `durations` is [workload, inference], and each row is shown relative to its own median."""
    require_whole_number("count", count, 1)
    slowest = profile.workloads[profile.workloads.median_us > 0].nlargest(count, "median_us")
    table = np.vstack([profile.inferences.duration_us.to_numpy() * 1e3, durations[slowest.index]])
    least, p5, low, median, high, p95, most = quantiles(table, 0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
    least, p5, low, high, p95, most = np.array([least, p5, low, high, p95, most]) / np.maximum(median, 1) - 1
    rows, ax = np.arange(len(table)), axes(ax, max(2.8, 1.4 + ROW_INCHES * len(table)))
    ax.hlines(rows, p5, p95, OTHER_COLOUR, label="90% of the runs", zorder=1)
    ax.barh(rows, high - low, 0.6, low, color=["0.2", *[PALETTE[0]] * len(slowest)], label="the middle half")
    edge = max(0.02, 1.5 * p95.max())  # otherwise one very slow run would squeeze all other rows
    ax.plot(np.r_[least, np.minimum(most, edge)], np.r_[rows, rows], "|", color="0.2", label="fastest and slowest")
    for row in np.flatnonzero(most > edge).tolist():
        ax.text(edge, row, f"  {most[row]:+.0%}", va="center", fontsize=8)
    ax.axvline(0, color="k", linewidth=0.8)
    name_rows(ax, rows, ["whole inference", *display_names(slowest)])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="difference from the row's median time", ylim=(len(rows) - 0.4, -0.6))
    ax.use_sticky_edges = False
    ax.margins(x=0.08)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return finished(ax, f"{profile.title}: the spread over {len(profile.inferences):,} inferences")
