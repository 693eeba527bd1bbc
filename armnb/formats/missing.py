"""This module builds the errors that the importers raise when they cannot load a model."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from armnb.errors import Error, FileError, LimitError, UnsupportedError

MOST_LISTED = 20


def as_refusal(error: Error, place: str) -> Error:
    """Return `error` with the operator's place in front of its message.

    The result is a FileError, unless the cause is a feature that armnb lacks or one of its limits.
    """
    return (type(error) if isinstance(error, UnsupportedError | LimitError) else FileError)(f"{place}: {error}")


class Shortfalls:
    """Shortfalls collects everything that armnb lacks for one model, so that a single error can list it all."""

    def __init__(self, runtime: str) -> None:
        self._runtime = runtime
        self._operators: Counter[str] = Counter()
        self._places: defaultdict[str, list[str]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._operators or self._places)

    def add_operators(self, names: Iterable[str]) -> None:
        """Record operators that armnb does not have at all."""
        self._operators.update(names)

    def add_reason(self, place: str, error: Error) -> None:
        """Record a type, an option or a form of an operator that armnb does not support, and where it is in the
        file.
        """
        self._places[str(error)].append(place)

    def refuse_if_any(self) -> None:
        """Raise one UnsupportedError that lists everything recorded, if there is anything."""
        lines = []
        if self._operators:
            listed = ", ".join(f"{name} ({count}x)" for name, count in sorted(self._operators.items()))
            lines.append(f"armnb lacks these operators: {listed}.")
        for reason, (first, *others) in list(self._places.items())[:MOST_LISTED]:
            lines.append(f"{first} and {len(others)} more: {reason}." if others else f"{first}: {reason}.")
        if len(self._places) > MOST_LISTED:
            lines.append(f"There are {len(self._places) - MOST_LISTED} more reasons.")
        if lines:
            raise UnsupportedError("\n".join([*lines, self._advice()]))

    def _advice(self) -> str:
        return (
            "You can load it with strict=False, to draw it and to run the other layers with net.extract; "
            f"look for another version where you got it, such as a plain float32 one; or run it in {self._runtime}."
        )
