"""This module plots the quantization error, layer by layer."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from armnb.display.figures import PALETTE, axes, finished
from armnb.display.text import shorten
from armnb.profiling.plots.gantt import largest_apart

MOST_LABELS = 40


def error_plot(layers: pd.DataFrame, title: str, ax: Axes | None) -> Figure:
    ax, places = axes(ax, 4.8), np.arange(len(layers))
    ax.bar(places, layers.own_error, color=PALETTE[1], label="the layer's own error")
    ax.plot(places, layers.error, ".-" if len(layers) < 100 else "-", color=PALETTE[0], label="all error so far")
    named = largest_apart(layers.own_error.fillna(0).to_numpy(), MOST_LABELS)
    names = [shorten(name, 24) for name in layers.layer.take(named)]
    ax.set_xticks(named, names, rotation=50, ha="right", rotation_mode="anchor", fontsize=8, parse_math=False)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(ylabel="error against float (relative RMS)", xlim=(-0.7, len(layers) - 0.3))
    ax.legend(frameon=False, fontsize=9)
    return finished(ax, title)
