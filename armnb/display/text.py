"""Users' text, made fit for a label."""

from unicodedata import east_asian_width


def shorten(text: str, width: int = 40) -> str:
    """One printable line of at most `width` columns. Long names differ at their ends, so the middle goes."""
    line = "".join(character if character.isprintable() else " " for character in text)
    if any(east_asian_width(character) in "WF" for character in line):
        width //= 2
    return line if len(line) <= width else f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"
