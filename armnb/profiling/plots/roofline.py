"""This module plots the roofline. The flat roof is the limit for arithmetic, and a sloping roof is one for memory."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from armnb.display.figures import axes, finished
from armnb.display.text import counted, shorten
from armnb.errors import Error
from armnb.profiling.plots.keys import TypeColours
from armnb.profiling.profile import Profile
from armnb.profiling.roofs import roofs

NAMED = 5
CROWDED = 0.05  # points closer than this share of the axes get a joint label


def roofline(profile: Profile, ax: Axes | None) -> Figure:
    if profile.workloads.operations.isna().all():
        raise Error(
            f"a roofline needs operation counts, which a file from {profile.runtime} lacks; "
            "give the model too: load_profile(path, network=net)"
        )
    (flat, sloping), colours = roofs(profile), TypeColours(profile.workloads, profile.is_busy)
    every = profile.workloads
    shown = every[(every.operations > 0) & (every.bytes > 0) & (every.gops > 0)].sort_values("share", ascending=False)
    intensity, rates = (shown.gops / shown.gb_per_s).to_numpy(float), shown.gops.to_numpy()
    highest = max(flat.values(), default=rates.max(initial=1))  # without a machine there are points and no roofs
    corners = [highest / rate for rate in sloping.values()]
    left, right = min([1, *intensity, *corners]) / 3, max([1, *intensity, *corners]) * 3
    bottom, top = min([highest, *rates, *(left * rate for rate in sloping.values())]) / 2, highest * 2

    ax = axes(ax, 5.5)
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top))
    keys = []
    for (name, gops), colour in zip(flat.items(), ["k", "darkblue"], strict=False):
        keys += ax.plot([gops / max(sloping.values()), right], [gops, gops], colour, label=f"{name}: {gops:.0f} Gop/s")
    for (name, rate), style in zip(sloping.items(), ["-", "--", "-.", ":"], strict=False):
        label = f"{name}: {rate:.0f} GB/s"
        keys += ax.plot([left, highest / rate], [left * rate, highest], style, color="0.4", linewidth=1, label=label)
    sizes = 12 + 300 * shown.share / (shown.share.max() or 1) * min(1, 8 / np.sqrt(len(shown) or 1))
    ax.scatter(intensity, shown.gops, sizes, colours.of(shown.type), alpha=0.7, edgecolors="w", lw=0.5, zorder=3)
    _name_points(ax, shown.assign(intensity=intensity).head(NAMED), profile.is_busy)

    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    left_out = len(every) - len(shown)
    hidden = f"; not shown: {counted(left_out, 'workload')} without arithmetic" if left_out else ""
    ax.set(xlabel=f"operations for each byte (area: time{hidden})", ylabel="billions of operations a second")
    colours.explain(ax, *keys)
    about = f"for {counted(profile.thread_count or 1, 'thread')}" if flat else "without roofs (the machine is unknown)"
    return finished(ax, f"{profile.title}: roofline {about}")


def _name_points(ax: Axes, points: pd.DataFrame, is_busy: bool) -> None:
    """Number the points, and list their names in the lower right corner, where a roofline is empty."""
    places = (ax.transScale + ax.transLimits).transform(points[["intensity", "gops"]].to_numpy(float))
    neighbours: dict[int, list[str]] = {}
    for rank, place in enumerate(places):
        nearest = next((first for first in neighbours if np.abs(places[first] - place).max() < CROWDED), rank)
        neighbours.setdefault(nearest, []).append(str(rank + 1))
    for first, ranks in neighbours.items():
        ax.annotate(",".join(ranks), places[first], (0, -18), "axes fraction", "offset points", ha="center", fontsize=9)
    names = [
        shorten(row.layer) if is_busy else f"{shorten(row.layer)} ({row.share:.0%})" for row in points.itertuples()
    ]
    lines = [f"{name}  {rank}" for rank, name in enumerate(names, 1)]
    ax.text(0.99, 0.02, "\n".join(lines), transform=ax.transAxes, ha="right", va="bottom", size=8, parse_math=False)
