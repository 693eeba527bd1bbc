"""The one error that lists all that a model needs and armnb lacks."""

from collections import Counter
from collections.abc import Iterable

from armnb.errors import UnsupportedError

ADVICE = "Export the model without them, or load it with strict=False and cut them off with net.extract"


def refuse_missing(operators: Iterable[str]) -> None:
    if missing := Counter(operators):
        listed = ", ".join(f"{name} ({count}x)" for name, count in sorted(missing.items()))
        raise UnsupportedError(f"armnb lacks these operators: {listed}. {ADVICE}")
