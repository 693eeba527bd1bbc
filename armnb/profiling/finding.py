"""This module defines Finding, a row of `profile.findings`.

The rules that make them are in findings.py and language.py.
"""

from typing import NamedTuple


class Finding(NamedTuple):
    """A Finding points out something that matters in a profile, with a `kind`, a `value` for how much, and a `text`."""

    kind: str
    value: float
    text: str
    layers: tuple[str, ...] = ()
    """The layers or workloads that the text names, in the order in which it names them."""
