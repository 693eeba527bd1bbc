"""This module colours a graph's boxes by one column of a frame."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from armnb.display.figures import PALETTE
from armnb.display.tables import PERCENTAGES
from armnb.display.text import duration, shorten
from armnb.errors import Error

ADDING_UP = ("share", "operations", "bytes", "parameters")


class Colouring:
    """A Colouring maps layers to colours, by one column of a frame.

    The layers' names are in the frame's column `layer`, or else in its index. The layers in a row's `fused` column take
    that row's colour.
    """

    def __init__(self, frame: pd.DataFrame, column: str) -> None:
        if not isinstance(frame, pd.DataFrame) or column not in frame:
            has = f"; it has {', '.join(map(str, frame))}" if isinstance(frame, pd.DataFrame) else ""
            raise Error(f"color_by takes a frame and one of its columns, not {column!r}{has}")
        self.column, names = str(column), frame.get("layer", frame.index)
        values = frame[column].set_axis(list(names)).dropna()
        self._is_numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        self._adds_up = self.column.endswith("_us") or column in ADDING_UP
        repeated = values.groupby(level=0, sort=False)  # a layer may have several rows, such as one for each execution
        self._values = (repeated.median().astype(float) if self._is_numeric else repeated.first().map(str)).to_dict()
        fused = zip(names, frame["fused"], strict=True) if "fused" in frame else ()
        self._hosts = {member: name for name, members in fused for member in members or () if name in self._values}
        self._hosts |= {name: name for name in self._values}

    def knows(self, layer: str) -> bool:
        return layer in self._hosts

    def frame(self, layers: Collection[str]) -> pd.DataFrame:
        """Return a row for each of these layers that has a colour, with its value and the layer where that is
        counted.
        """
        carriers = self._carriers(layers)
        rows = [(name, self._values[self._hosts[name]], carriers[name]) for name in layers if name in carriers]
        return pd.DataFrame(rows, columns=["layer", self.column, "counted_at"])

    def paint(self, boxes: Sequence[Sequence[str]]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Return a colour for each box, given as the list of its layers, and the legend.

        A box gets a `heat` from -1 to 1 or a `colour`, and a `note`.
        """
        carriers = self._carriers([name for layers in boxes for name in layers])
        # A value is counted in only one box. A box whose layers are all fused into another box only shares its colour.
        own = [[name for name in layers if carriers.get(name) == name] for layers in boxes]
        shown = [
            mine or list({carriers[name] for name in layers if name in carriers})
            for mine, layers in zip(own, boxes, strict=True)
        ]
        values = [[self._values[self._hosts[name]] for name in names] for names in shown]
        if not self._is_numeric:
            return _paint_labels(values)

        totals = np.array([self._total(each) for each in values])
        finite = totals[np.isfinite(totals)]
        low, high = finite.min(initial=0), finite.max(initial=0)
        heats = np.clip(totals / (max(high, -low) or 1), -1, 1)
        paints = [
            {"heat": heat, "note": self._text(total) if mine else "fused"} if names else {}
            for mine, names, total, heat in zip(own, shown, totals, heats, strict=True)
        ]
        ends = [[self._text(end), end / (max(high, -low) or 1)] for end in (low, high)]
        return paints, {"scale": ends}

    def _carriers(self, layers: Collection[str]) -> dict[str, str]:
        """Return, for each layer that has a value, the layer at which that value is counted.

        That is the layer named in the frame if it is among `layers`, and otherwise the first layer fused with it.
        """
        known = [name for name in layers if name in self._hosts]
        by_host = {self._hosts[name]: name for name in reversed(known)}
        by_host |= {name: name for name in known if self._hosts[name] == name}
        return {name: by_host[self._hosts[name]] for name in known}

    def _total(self, values: list[float]) -> float:
        if not values:
            return np.nan
        return sum(values) if self._adds_up else max(values, key=abs)

    def _text(self, value: float) -> str:
        if self.column.endswith("_us"):
            sign = "+" if self.column == "difference_us" and value > 0 else ""
            return sign + duration(value)
        return f"{value:.1%}" if self.column in PERCENTAGES else f"{value:.3g}"


def _paint_labels(values: list[list[str]]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    labels = [each[0] if len(set(each)) == 1 else "mixed" if each else "" for each in values]
    common = [label for label, _ in Counter(filter(None, labels)).most_common(len(PALETTE))]
    colours = dict(zip(common, PALETTE, strict=False))
    paints = [{"colour": colours.get(label), "note": shorten(label, 14)} for label in labels]
    return paints, {"keys": [[shorten(label), colour] for label, colour in colours.items()]}
