"""This module draws still pictures of the widgets, for a notebook that is read where no widget can run."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from armnb.display.figures import NotebookFigure, axes, finished, name_rows
from armnb.widgets.graph.placing import HEIGHT, PITCH, WIDTH

MOST_ROWS = 14
FILLS = {"end": "#eeeeee", "weighted": "#d6e6f7", "elementwise": "#fdeccf", "other": "#ddf0dc", "group": "#e8e0f3"}
STATUS_COLOURS = {"passed": "#2e7d32", "failed": "#c62828", "unsupported": "#999999"}


def graph_picture(scene: Mapping[str, Any]) -> Figure:
    boxes = [box for box in scene["boxes"] if box["y"] < MOST_ROWS * PITCH]
    across = [box["x"] for box in boxes] or [0]
    left, bottom = min(across) - WIDTH * 0.7, max((box["y"] for box in boxes), default=0) + PITCH
    right = min(max(across) + WIDTH, left + 5 * WIDTH)
    figure = NotebookFigure(figsize=((right - left) / 100, (bottom + 10) / 100))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, -10))
    ax.set_axis_off()

    def write(x: float, y: float, text: str, **style: Any) -> None:
        ax.text(x, y, text, fontsize=8, va="center", parse_math=False, clip_on=True, **style)

    edges = [edge for edge in scene["edges"] if edge["points"][-1][1] < bottom]
    ax.add_collection(LineCollection([edge["points"] for edge in edges], colors="0.4", linewidths=1, zorder=0))
    labels: dict[tuple[int, int], set[str]] = {}
    for edge in edges:
        labels.setdefault(tuple(edge["points"][0]), set()).add(edge["label"])
    for (x, y), texts in labels.items():
        write(x + 6, y + 9, texts.pop() if len(texts) == 1 else "several tensors", color="0.35")
    for box in boxes:
        fill = to_rgba(box["colour"], 0.35) if box.get("colour") else FILLS[box["family"]]
        fill = _heat_colour(box["heat"]) if box.get("heat") is not None else fill
        x, y = box["x"] - WIDTH / 2, box["y"]
        ax.add_patch(Rectangle((x, y), WIDTH, HEIGHT, facecolor=fill, edgecolor="red" if box["problem"] else "0.6"))
        write(x + 8, y + 10, box["title"], weight="bold")
        write(x + 8, y + 25, box["name"])
        write(x + WIDTH - 8, y + 10, box.get("note") or box["aside"], ha="right")
    if hidden := sum(len(box["layers"]) for box in scene["boxes"] if box["y"] >= MOST_ROWS * PITCH):
        write(left + 10, bottom - 10, f"… and {hidden:,} more layers")
    elif not boxes:
        write(left + 10, PITCH / 2, "An empty GraphBuilder. Run the cell to use it.")
    return figure


def _heat_colour(heat: float) -> Any:
    return colormaps["Oranges" if heat >= 0 else "Blues"](0.7 * abs(heat))


def results_picture(results: pd.DataFrame, count: int) -> Figure:
    counts = pd.crosstab(results.backend, results.status).reindex(columns=list(STATUS_COLOURS), fill_value=0)
    ax, ends = axes(None, 1.2 + 0.35 * len(counts)), counts.cumsum(axis="columns")
    for status, colour in STATUS_COLOURS.items():
        ax.barh(range(len(counts)), counts[status], left=ends[status] - counts[status], color=colour, label=status)
    name_rows(ax, range(len(counts)), counts.index)
    ax.set_xlim(0, max(count, 1))
    if len(counts):
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    advice = "" if len(counts) else ". Run the cell, then press Run."
    return finished(ax, f"LayerTests: {count} cases{advice}")
