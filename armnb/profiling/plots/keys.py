"""This module gives each type of layer a colour, which is the same in all plots of one profile."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from armnb.display.figures import OTHER_COLOUR, PALETTE
from armnb.display.text import shorten


class TypeColours:
    def __init__(self, workloads: pd.DataFrame, is_busy: bool = False) -> None:
        self._is_busy = is_busy
        self._shares = workloads.groupby("type").share.sum().sort_values(ascending=False, kind="stable")
        self._colours = dict(zip(self._shares.index, PALETTE, strict=False))

    def of(self, types: Iterable[str]) -> list[str]:
        return [self._colours.get(kind, OTHER_COLOUR) for kind in types]

    def keys(self) -> list[tuple[str, str]]:
        return list(self._colours.items())

    def explain(self, ax: Axes, *more: Artist) -> None:
        """Add the legend. It gives each type's share of the time, unless a busy machine has distorted the shares."""
        shares = self._shares
        keys = [Patch(color=c, label=self._label(kind, shares[kind])) for kind, c in self._colours.items()]
        if len(shares) > len(PALETTE):
            keys.append(Patch(color=OTHER_COLOUR, label=self._label("other", shares.iloc[len(PALETTE) :].sum())))
        legend = ax.legend(handles=[*keys, *more], loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)

    def _label(self, kind: str, share: float) -> str:
        return shorten(kind, 28) if self._is_busy else f"{shorten(kind, 28)}  {share:.0%}"
