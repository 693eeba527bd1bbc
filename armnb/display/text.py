"""Names and figures, made fit for a label."""

from unicodedata import east_asian_width


def shorten(text: str, width: int = 40) -> str:
    """One printable line of at most `width` columns. Long names differ at their ends, so the middle goes."""
    line = "".join(character if character.isprintable() else " " for character in text)
    if any(east_asian_width(character) in "WF" for character in line):
        width //= 2
    return line if len(line) <= width else f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def time_unit(microseconds: float) -> tuple[str, float]:
    """The unit in which to show a time of this size, and the microseconds in it."""
    return ("s", 1e6) if microseconds >= 999_500 else ("ms", 1e3) if microseconds >= 999.5 else ("µs", 1.0)


def duration(microseconds: float) -> str:
    unit, scale = time_unit(abs(microseconds))
    return f"{microseconds / scale:.3g} {unit}"
