"""The roofline: no workload computes faster than the flat roof, or gets its bytes faster than the sloping one."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from armnb.display.figures import axes, finished
from armnb.display.text import counted, shorten
from armnb.errors import Error
from armnb.profiling.plots.keys import TypeColours
from armnb.profiling.profile import Profile
from armnb.profiling.roofs import roofs

NAMED = 5


def roofline(profile: Profile, ax: Axes | None) -> Figure:
    if profile.machine is None:
        raise Error(
            f"a roofline needs operation counts and the CPU's limits, which a file from {profile.runtime} lacks"
        )
    (flat, sloping), colours = roofs(profile), TypeColours(profile.workloads)
    every = profile.workloads
    shown = every[(every.operations > 0) & (every.bytes > 0) & (every.gops > 0)].sort_values("share", ascending=False)
    intensity, highest = (shown.operations / shown.bytes).to_numpy(float), max(flat.values())
    left = min(intensity.min(initial=1), highest / max(sloping.values())) / 3
    right = max(intensity.max(initial=1), highest / min(sloping.values())) * 3
    bottom, top = min(shown.gops.to_numpy().min(initial=highest), left * min(sloping.values())) / 2, highest * 2

    ax = axes(ax, 5.5)
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top))
    keys = []
    for name, gops in flat.items():
        ax.plot([gops / max(sloping.values()), right], [gops, gops], "k", linewidth=1.2)
        ax.text(right, gops * 1.04, f"{name}: {gops:.0f} Gop/s", ha="right", va="bottom", fontsize=9)
    for (name, rate), style in zip(sloping.items(), ["-", "--", "-.", ":"], strict=False):
        line = {"color": "0.35", "linewidth": 1, "linestyle": style}
        ax.plot([left, highest / rate], [left * rate, highest], **line)  # type: ignore[arg-type]
        keys.append(Line2D([], [], label=f"{name}: {rate:.0f} GB/s", **line))  # type: ignore[arg-type]
    sizes = 12 + 300 * shown.share / (shown.share.max() or 1) * min(1, 8 / np.sqrt(len(shown) or 1))
    ax.scatter(intensity, shown.gops, sizes, colours.of(shown.type), alpha=0.7, edgecolors="w", lw=0.5, zorder=3)
    _name_points(ax, shown.assign(intensity=intensity).head(NAMED))

    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    hidden = f"; not shown: {counted(len(every) - len(shown), 'workload')} without arithmetic" * (
        len(every) > len(shown)
    )
    ax.set(xlabel=f"operations for each byte (area: time{hidden})", ylabel="billions of operations a second")
    colours.explain(ax, *keys)
    return finished(ax, f"{shorten(profile.name, 60)}: roofline for {counted(profile.thread_count or 1, 'thread')}")


def _name_points(ax: Axes, points: pd.DataFrame) -> None:
    """In a column in the lower right corner, where a roofline is empty. The points themselves often overlap."""
    for line, point in enumerate(points.sort_values("gops").itertuples()):
        ax.annotate(
            f"{shorten(point.layer, 24)}  {point.share:.0%}",
            (point.intensity, point.gops),
            (0.72, 0.04 + 0.05 * line),
            textcoords="axes fraction",
            fontsize=8,
            parse_math=False,
            arrowprops={"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "relpos": (0, 0.5)},
            zorder=2,
        )
