"""This module plots the largest differences in a comparison."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from armnb.display.figures import OTHER_COLOUR, PALETTE, axes, finished, name_rows
from armnb.display.text import time_unit
from armnb.profiling.comparison import Comparison
from armnb.profiling.plots.bars import ROW_INCHES
from armnb.profiling.record import require_whole_number

COLOURS = {
    "b is faster": PALETTE[0],
    "b is slower": PALETTE[1],
    "cannot tell": OTHER_COLOUR,
    "only in a": "#aec7e8",
    "only in b": "#ffbb78",
}


def differences(comparison: Comparison, count: int, ax: Axes | None) -> Figure:
    require_whole_number("count", count, 1)
    shown, others = comparison.layers.head(count), comparison.layers.iloc[count:]
    ax, rows = axes(ax, max(2.8, 1.4 + ROW_INCHES * len(shown))), np.arange(len(shown))
    unit, scale = time_unit(shown.difference_us.abs().max())
    is_known = not comparison.is_busy
    cases = [is_known & (shown.high < 1), is_known & (shown.low > 1), shown.match == "both", shown.match == "only a"]
    kinds = np.select(cases, list(COLOURS)[:4], "only in b")
    ax.barh(rows, shown.difference_us / scale, color=[COLOURS[kind] for kind in kinds])
    centre = shown.a_us * shown.ratio
    low, high = (((shown[edge] * shown.a_us - centre) + shown.difference_us) / scale for edge in ("low", "high"))
    ax.hlines(rows, low, high.where(np.isfinite(high)), "k", linewidth=1)
    ax.axvline(0, color="k", linewidth=0.8)
    name_rows(ax, rows, shown.layer)
    rest = f"; the other {len(others):,} add {others.difference_us.sum() / scale:+.3g}" if len(others) else ""
    ax.set(xlabel=f"b minus a ({unit}), with 95% intervals{rest}", ylim=(len(shown) - 0.4, -0.6))
    keys = [Patch(color=colour, label=kind) for kind, colour in COLOURS.items() if kind in kinds]
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return finished(ax, comparison.headline)
