"""A colour for each type of layer, the same in all plots of one profile."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from armnb.display.figures import OTHER_COLOUR, PALETTE
from armnb.display.text import shorten


class TypeColours:
    def __init__(self, workloads: pd.DataFrame) -> None:
        self._shares = workloads.groupby("type").share.sum().sort_values(ascending=False, kind="stable")
        self._colours = dict(zip(self._shares.index, PALETTE, strict=False))

    def of(self, types: Iterable[str]) -> list[str]:
        return [self._colours.get(kind, OTHER_COLOUR) for kind in types]

    def keys(self) -> list[tuple[str, str]]:
        return list(self._colours.items())

    def explain(self, ax: Axes, *more: Artist) -> None:
        """Add the legend, with each type's share of the time."""
        shares = self._shares
        keys = [Patch(color=c, label=f"{shorten(kind, 28)}  {shares[kind]:.0%}") for kind, c in self._colours.items()]
        if len(shares) > len(PALETTE):
            keys.append(Patch(color=OTHER_COLOUR, label=f"other  {shares.iloc[len(PALETTE) :].sum():.0%}"))
        legend = ax.legend(handles=[*keys, *more], loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)
