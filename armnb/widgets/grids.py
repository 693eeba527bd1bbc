"""This module describes a tensor for the browser to draw, as a window of rows and columns."""

import math
from typing import Any

import numpy as np

from armnb.graph import Array, Tensor, dtypes

MOST_ROWS, MOST_COLUMNS = 64, 64


def grid(title: str, tensor: Tensor, values: Array, wrong: Array | None = None) -> dict[str, Any]:
    """Lay a tensor out with its last axis across and all other axes down.

    For a large tensor, only a window around its first mismatch is included.
    """
    columns = values.shape[-1] if values.ndim else 1
    table = values.reshape(math.prod(values.shape[:-1]), columns)
    marks = np.zeros(table.shape, bool) if wrong is None else np.reshape(wrong, table.shape)
    first = next(iter(np.argwhere(marks)[:1].tolist()), None)
    row, column = first or (0, 0)
    top, left = row - row % MOST_ROWS, column - column % MOST_COLUMNS
    window = np.s_[top : top + MOST_ROWS, left : left + MOST_COLUMNS]
    shown = table[window]
    numbers = np.nan_to_num(shown.astype(np.float64), posinf=1e300, neginf=-1e300)
    finite = np.abs(numbers[np.abs(numbers) < 1e300])
    return {
        "title": title,
        "name": tensor.name,
        "about": f"{tensor}, {tensor.quantization}" if tensor.quantization else str(tensor),
        "is_part": shown.size < table.size,
        "rows": [", ".join(map(str, np.unravel_index(top + at, values.shape[:-1]))) for at in range(len(shown))],
        "origin": [top, left],
        "texts": [[_text(cell, is_exact=title != "difference") for cell in line] for line in shown],
        "heat": np.clip(numbers / (finite.max(initial=0) or 1), -1, 1).round(2).tolist(),
        "wrong": marks[window].tolist(),
        "first": first and [row - top, column - left],
    }


def _text(value: np.generic, is_exact: bool) -> str:
    """Return a value as text. If `is_exact`, it is the shortest text that identifies the value in its type."""
    if not dtypes.is_float(value.dtype):
        return str(value)
    return str(value).removesuffix(".0") if is_exact else f"{value:.3g}"
