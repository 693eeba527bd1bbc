"""This module has the colours and helpers that all plots share."""

import io
import warnings
from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armnb.display.text import shorten

PALETTE = ["#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf"]
OTHER_COLOUR = "#999999"


class NotebookFigure(Figure):
    """A NotebookFigure is a figure that a notebook displays exactly once. It needs neither pyplot nor a screen."""

    def _repr_png_(self) -> bytes:
        return as_png(self)


def as_png(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a letter that the font lacks already shows as a box
        figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def axes(ax: Axes | None, height: float) -> Axes:
    return ax or NotebookFigure(figsize=(10, height), layout="constrained").add_subplot()


def name_rows(ax: Axes, rows: Iterable[float], names: Iterable[str], size: float = 9) -> None:
    ax.set_yticks(list(rows), [shorten(name) for name in names], fontsize=size, parse_math=False)


def finished(ax: Axes, title: str) -> Figure:
    ax.set_title(shorten(title, 130), loc="left", parse_math=False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    figure = ax.figure.figure  # if the axes are in a subfigure, the second `.figure` gives the top figure
    assert isinstance(figure, Figure)
    return figure
