"""The Gantt chart of one inference."""

import io
import math

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from armnb.display.text import shorten

MOST_LABELS = 80
MOST_COLOURS = 9
ROW_INCHES = 0.15
OTHER_COLOUR = "0.6"
FALLBACK_HATCH = "////"


class NotebookFigure(Figure):
    """A figure that shows once in a notebook and needs no pyplot, so it also works on a headless board."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def gantt(executions: pd.DataFrame, total_us: float, title: str, ax: Axes | None) -> Figure:
    """A row for each workload, coloured by layer type. Workloads that fell back are hatched."""
    count = len(executions)
    if ax is None:
        height = 1.6 + max(ROW_INCHES * min(count, MOST_LABELS), 0.3 * min(count, 12))
        ax = NotebookFigure(figsize=(10, height), layout="constrained").add_subplot()
    unit, scale = ("ms", 1e3) if total_us >= 1e3 else ("µs", 1.0)

    by_type = executions.groupby("type").duration_us.sum().sort_values(ascending=False)
    palette = [colormaps["tab10"](i) for i in range(10) if i != 7]  # its grey is for the other types
    colours = dict(zip(by_type.index[:MOST_COLOURS], palette, strict=False))
    fell_back = (executions.reason != "").to_numpy()
    for chosen, hatch in ((~fell_back, ""), (fell_back, FALLBACK_HATCH)):
        rows, part = np.flatnonzero(chosen), executions[chosen]
        fill = [colours.get(kind, OTHER_COLOUR) for kind in part.type]
        corners = [
            [(start, row - 0.4), (end, row - 0.4), (end, row + 0.4), (start, row + 0.4)]
            for row, start, end in zip(rows, part.start_us / scale, part.end_us / scale, strict=True)
        ]
        # The outline keeps the briefest workloads visible.
        ax.add_collection(
            PolyCollection(corners, facecolors=fill, edgecolors="k" if hatch else fill, lw=0.6, hatch=hatch)
        )

    labelled = _rows_to_label(executions.duration_us.to_numpy())
    names = [shorten(name) for name in executions.workload.take(labelled)]
    ax.set_yticks(labelled, names, fontsize=9 if count <= 30 else 7, parse_math=False)
    ax.set(xlim=(0, max(total_us, 1e-3) / scale), ylim=(count - 0.4, -0.6), xlabel=f"time ({unit})")
    ax.set_title(f"{shorten(title, 80)}: {total_us / scale:.3g} {unit}", loc="left", parse_math=False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)

    shares = by_type / (by_type.sum() or 1)
    keys = [Patch(color=colour, label=f"{kind}  {shares[kind]:.0%}") for kind, colour in colours.items()]
    if len(shares) > MOST_COLOURS:
        keys.append(Patch(color=OTHER_COLOUR, label=f"other  {shares.iloc[MOST_COLOURS:].sum():.0%}"))
    if fell_back.any():
        keys.append(Patch(facecolor="w", edgecolor="k", hatch=FALLBACK_HATCH, label="fell back"))
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    figure = ax.figure.figure  # the second step leaves a subfigure
    assert isinstance(figure, Figure)
    return figure


def _rows_to_label(durations: np.ndarray) -> list[int]:
    """The slowest workloads, as far as their labels do not collide."""
    gap = math.ceil(len(durations) / MOST_LABELS)
    free, rows = np.ones(len(durations), bool), []
    for row in np.argsort(-durations).tolist():
        if free[row]:
            rows.append(row)
            free[max(0, row - gap + 1) : row + gap] = False
    return sorted(rows)
