"""Users' text, made fit for a label."""


def shorten(text: str, width: int = 40) -> str:
    """One printable line of at most `width` characters. Long names differ at their ends, so the middle goes."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return line if len(line) <= width else f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"
