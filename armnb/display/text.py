"""This module formats names and numbers for labels."""

import re
from unicodedata import east_asian_width

NAME_PART = re.compile(r"[^/.]+(?:[./]\d+(?![^/.]))*[/.]?|[/.]")  # "mlp/", or a word with its number: "layers.12/"


def shorten(text: str, width: int = 40) -> str:
    """Return one printable line of at most `width` columns.

    Long names usually differ in their numbers and at their ends. So the parts without a number are removed first, and
    if that is not enough, the middle is removed.
    """
    line = "".join(character if character.isprintable() else " " for character in text)
    if any(east_asian_width(character) in "WF" for character in line):
        width //= 2
    if len(line) <= width:
        return line
    return _numbered_parts(line, width) or f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"


def _numbered_parts(name: str, width: int) -> str | None:
    """Return a path such as "/model/layers.12/mlp/MatMul" without its first unnumbered parts, if that makes it fit."""
    parts = NAME_PART.findall(name)
    if " " in name or not any(re.search(r"\d", part) for part in parts[:-1]):
        return None
    for place, part in enumerate(parts[:-1]):
        if not re.search(r"\d", part):
            parts[place] = "…"
            if len(short := re.sub("…+", "…", "".join(parts))) <= width:
                return short
    return None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def time_unit(microseconds: float) -> tuple[str, float]:
    """Return the unit in which to show a time of this size, and the number of microseconds in that unit."""
    return ("s", 1e6) if microseconds >= 999_500 else ("ms", 1e3) if microseconds >= 999.5 else ("µs", 1.0)


def duration(microseconds: float) -> str:
    unit, scale = time_unit(abs(microseconds))
    return f"{microseconds / scale:.3g} {unit}"
