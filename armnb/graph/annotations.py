"""This module reads type annotations in the same way on every version of Python and numpy."""

from typing import Any, get_origin


def unaliased(hint: Any) -> Any:
    """Return what a `type` alias stands for, or any other annotation as it is.

    From Python 3.12 on, numpy's `NDArray` is such an alias, and a user's layer may have its own.
    """
    while hasattr(alias := get_origin(hint) or hint, "__value__"):
        hint = alias.__value__
    return hint
