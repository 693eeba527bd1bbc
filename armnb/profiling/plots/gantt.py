"""This module plots the timeline of one inference."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from armnb.display.figures import axes, finished, name_rows
from armnb.display.text import duration, shorten, time_unit
from armnb.graph import Array
from armnb.profiling.plots.keys import TypeColours
from armnb.profiling.profile import Profile
from armnb.profiling.trace import display_names, fell_back

MOST_LABELS = 60
ROW_INCHES = 0.15
FALLBACK_HATCH = "////"
CHARACTERS_ACROSS = 100


def gantt(profile: Profile, spans: pd.DataFrame, by: str, total_us: float, title: str, ax: Axes | None) -> Figure:
    """Draw a bar for each span, coloured by layer type. Workloads that fell back are hatched."""
    workloads, colours = profile.workloads.take(spans.workload), TypeColours(profile.workloads, profile.is_busy)
    names = workloads.workload if profile.runtime == "armnb" else display_names(workloads)
    if by == "thread":
        first = int(spans.thread.min()) // (profile.thread_count or 1) * (profile.thread_count or 1)
        lanes, count = spans.thread.to_numpy(int) - first, profile.thread_count or 1
    else:
        lanes, count = np.arange(len(spans)), len(spans)
    ax = axes(ax, max(2.8, 1.6 + ROW_INCHES * min(count, MOST_LABELS), 1.6 + 0.3 * min(count, 12)))
    unit, scale = time_unit(total_us)
    starts, ends = spans.start_us.to_numpy() / scale, spans.end_us.to_numpy() / scale

    fills, hatched = np.array(colours.of(workloads.type)), fell_back(workloads).to_numpy()
    corners = boxes(starts, ends, lanes - 0.4, lanes + 0.4)
    for chosen, hatch in (~hatched, ""), (hatched, FALLBACK_HATCH):
        # A coloured outline keeps the shortest workloads visible. In a thread's lane, a white one separates them.
        edges = "k" if hatch else "w" if by == "thread" else fills[chosen]
        width = 0.6 if by == "workload" else min(0.6, 30 / len(spans))
        bars = PolyCollection(list(corners[chosen]), facecolors=fills[chosen], edgecolors=edges, lw=width, hatch=hatch)
        ax.add_collection(bars)

    if by == "thread":
        busy = np.bincount(lanes, spans.duration_us, count) / (total_us or 1)
        name_rows(ax, range(count), [f"thread {first + lane}: {share:.0%} busy" for lane, share in enumerate(busy)])
        room = (spans.duration_us.to_numpy() / (total_us or 1) * CHARACTERS_ACROSS).astype(int)
        for bar in np.flatnonzero(room >= 5):
            middle, name = (starts[bar] + ends[bar]) / 2, shorten(names.iloc[bar], room[bar])
            ax.text(middle, lanes[bar], name, ha="center", va="center", fontsize=7, color="w", parse_math=False)
    else:
        labelled = largest_apart(spans.duration_us.to_numpy(), MOST_LABELS)
        name_rows(ax, labelled, names.take(labelled), 9 if count <= 30 else 7)
    ax.set(xlim=(0, max(total_us, 1e-3) / scale), ylim=(count - 0.4, -0.6), xlabel=f"time ({unit})")
    keys = [Patch(fc="w", ec="k", hatch=FALLBACK_HATCH, label="fell back")] if hatched.any() else []
    colours.explain(ax, *keys)
    return finished(ax, f"{title}: {duration(total_us)}")


def boxes(left: Array, right: Array, bottom: Array, top: Array) -> Array:
    """Return the corners of rectangles, as [box, corner, x or y]."""
    return np.stack([np.stack([left, right, right, left], -1), np.stack([bottom, bottom, top, top], -1)], -1)


def largest_apart(values: Array, most: int) -> list[int]:
    """Return the positions of the largest values, skipping any whose label would collide with a larger value's."""
    gap = math.ceil(len(values) / most)
    free, rows = np.ones(len(values), bool), []
    for row in np.argsort(-values).tolist():
        if free[row]:
            rows.append(row)
            free[max(0, row - gap + 1) : row + gap] = False
    return sorted(rows)
