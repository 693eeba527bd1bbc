"""The errors with which the importers refuse a model."""

from collections import Counter
from collections.abc import Iterable

from armnb.errors import Error, FileError, LimitError, UnsupportedError

ADVICE = "Export the model without them, or load it with strict=False and cut them off with net.extract"


def as_refusal(error: Error, place: str) -> Error:
    """What went wrong with one operator, as a fault of its file unless it is armnb that falls short."""
    return (type(error) if isinstance(error, UnsupportedError | LimitError) else FileError)(f"{place}: {error}")


def refuse_missing(operators: Iterable[str]) -> None:
    if missing := Counter(operators):
        listed = ", ".join(f"{name} ({count}x)" for name, count in sorted(missing.items()))
        raise UnsupportedError(f"armnb lacks these operators: {listed}. {ADVICE}")
