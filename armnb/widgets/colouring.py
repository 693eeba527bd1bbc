"""Colours for a graph's boxes, from one column of a frame."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from armnb.display.figures import PALETTE
from armnb.display.tables import PERCENTAGES
from armnb.display.text import duration, shorten
from armnb.errors import Error

ADDING_UP = ("share", "operations", "bytes", "parameters")


class Colouring:
    """The frame names layers in its column `layer`, or else in its index. Those `fused` with one take its colour."""

    def __init__(self, frame: pd.DataFrame, column: str) -> None:
        if not isinstance(frame, pd.DataFrame) or column not in frame:
            has = f"; it has {', '.join(map(str, frame))}" if isinstance(frame, pd.DataFrame) else ""
            raise Error(f"color_by takes a frame and one of its columns, not {column!r}{has}")
        self._column, names = str(column), frame.get("layer", frame.index)
        values = frame[column].set_axis(list(names)).dropna()
        self._is_numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        self._adds_up = self._column.endswith("_us") or column in ADDING_UP
        repeated = values.groupby(level=0, sort=False)  # such as a row for each execution
        self._values = (repeated.median().astype(float) if self._is_numeric else repeated.first().map(str)).to_dict()
        fused = zip(names, frame["fused"], strict=True) if "fused" in frame else ()
        self._hosts = {member: name for name, members in fused for member in members or ()}

    def knows(self, layer: str) -> bool:
        return self._hosts.get(layer, layer) in self._values

    def paint(self, boxes: Sequence[Sequence[str]]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """For boxes that each hold these layers: a `heat` from 0 to 1 or a `colour`, and a `note`; and the legend."""
        hosts = [{self._hosts.get(name, name) for name in layers} & self._values.keys() for layers in boxes]
        values = [[self._values[name] for name in names] for names in hosts]
        if not self._is_numeric:
            labels = [each[0] if len(set(each)) == 1 else "mixed" if each else None for each in values]
            common = [label for label, _ in Counter(filter(None, labels)).most_common(len(PALETTE))]
            colours = dict(zip(common, PALETTE, strict=False))
            paints = [{"colour": colours.get(label or ""), "note": shorten(label or "", 14)} for label in labels]
            return paints, {"keys": [[shorten(label), colour] for label, colour in colours.items()]}

        totals = np.array([(sum if self._adds_up else max)(each) if each else np.nan for each in values])
        finite = totals[np.isfinite(totals)]
        low, high = finite.min(initial=0), finite.max(initial=0)
        heats = np.clip((totals - low) / (high - low or 1), 0, 1)
        paints = [
            {"heat": heat, "note": self._text(total) if names & set(layers) else "fused"} if names else {}
            for layers, names, total, heat in zip(boxes, hosts, totals, heats, strict=True)
        ]
        return paints, {"scale": [self._text(low), self._text(high)]}

    def _text(self, value: float) -> str:
        if self._column.endswith("_us"):
            return duration(value)
        return f"{value:.1%}" if self._column in PERCENTAGES else f"{value:.3g}"
