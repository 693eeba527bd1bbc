"""This module plots the arena: each tensor's lifetime against its offset in memory."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from armnb.display.figures import axes, finished
from armnb.display.text import shorten
from armnb.errors import Error
from armnb.profiling.plots.gantt import CHARACTERS_ACROSS, boxes
from armnb.profiling.plots.keys import TypeColours
from armnb.profiling.profile import Profile

LEAST_NAMED_HEIGHT = 0.04
MOST_NAMED_WORKLOADS = 25


def arena(profile: Profile, ax: Axes | None) -> Figure:
    if profile.runtime != "armnb":
        raise Error(f"a file from {profile.runtime} does not say where its tensors are in memory")
    tensors, colours, ax = profile.tensors, TypeColours(profile.workloads, profile.is_busy), axes(ax, 5)
    first, last, offset, size = (tensors[name].to_numpy() for name in ("first", "last", "offset", "bytes"))
    height = (offset + size).max(initial=0)
    unit, scale = ("MiB", 2**20) if height >= 2**20 else ("KiB", 2**10) if height >= 2**11 else ("bytes", 1)
    begin, end = (first.min(), last.max()) if len(tensors) else (0, 0)

    corners = boxes(first - 0.5, last + 0.5, offset / scale, (offset + size) / scale)
    fills, width = colours.of(profile.workloads.type.take(first)), min(0.6, 40 / (end - begin + 1))
    ax.add_collection(PolyCollection(list(corners), facecolors=fills, edgecolors="w", lw=width))
    room = (last - first + 1) * CHARACTERS_ACROSS // (end - begin + 1)
    for row in np.flatnonzero((room >= 6) & (size >= LEAST_NAMED_HEIGHT * height)):
        middle, name = corners[row].mean(axis=0), shorten(tensors.tensor.iloc[row], room[row])
        ax.text(middle[0], middle[1], name, ha="center", va="center", fontsize=7, color="w", parse_math=False)

    ax.set(xlim=(begin - 0.5, end + 0.5), ylim=(0, max(height, 1) / scale), ylabel=f"offset ({unit})")
    ax.set_xlabel("workload, in running order (a tensor has the colour of the workload that writes it)")
    if end - begin < MOST_NAMED_WORKLOADS:
        names = [shorten(name, 20) for name in profile.workloads.layer.iloc[begin : end + 1]]
        ax.set_xticks(range(begin, end + 1), names, rotation=40, ha="right", fontsize=8, parse_math=False)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    colours.explain(ax)
    held = f"{height / scale:.4g} {unit} hold {len(tensors):,} tensors of {size.sum() / scale:.4g} {unit}"
    return finished(ax, f"{profile.title}: {held}")
