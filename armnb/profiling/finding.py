"""One row of `profile.findings`. The rules that make them are in findings.py and language.py."""

from typing import NamedTuple


class Finding(NamedTuple):
    """Something that matters in a profile: its `kind`, a `value` for its size, and its `text`."""

    kind: str
    value: float
    text: str
    layers: tuple[str, ...] = ()
    """The layers or workloads that the text names, in its order."""
