"""This module reads type annotations in the same way on every version of Python and numpy."""

from typing import Any, get_origin


def unaliased(hint: Any) -> Any:
    """Return the type that a `type` alias stands for. Any other annotation is returned unchanged.

    From Python 3.12 on, numpy's `NDArray` is such an alias, and a user's layer may use aliases too.
    """
    while hasattr(alias := get_origin(hint) or hint, "__value__"):
        hint = alias.__value__
    return hint
