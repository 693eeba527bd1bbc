"""This module formats frames for reading. It rounds numbers, shortens long names, and escapes users' text."""

from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd

from armnb.display.text import shorten

ROWS_DISPLAYED = 10
PERCENTAGES = ("share", "of_limit", "error", "own_error")
RATIOS = ("ratio", "low", "high")


def readable(frame: pd.DataFrame) -> pd.DataFrame:
    def cell(column: str, value: Any) -> str:
        if isinstance(value, str):
            return shorten(value)
        if pd.isna(value):
            return ""
        if isinstance(value, float):
            return format(value, ".1%" if column in PERCENTAGES else ".3f" if column in RATIOS else ",.1f")
        return f"{value:,}"

    return pd.DataFrame({column: [cell(column, value) for value in frame[column].tolist()] for column in frame})


def as_report(headline: str, sentences: Iterable[str], frame: pd.DataFrame) -> str:
    """Return a report as HTML for a notebook. Its CSS classes stop MathJax from treating "$" in a name as maths."""
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
    table = readable(frame.head(ROWS_DISPLAYED)).to_html(index=False, border=0)
    more = f"<p>… and {len(frame) - ROWS_DISPLAYED:,} more.</p>" if len(frame) > ROWS_DISPLAYED else ""
    return (
        f'<div class="armnb-report tex2jax_ignore mathjax_ignore"><p><b>{escape(headline)}</b></p><ul>{items}</ul>'
        f'<div style="overflow-x: auto">{table}</div>{more}</div>'
    )
