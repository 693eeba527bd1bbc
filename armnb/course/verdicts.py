"""This module has what all checks share: printing a verdict, and recognizing a known mistake by its result."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

CORRECT = "✓ Correct."
NOT_YET = "✗ Not yet:"
NO_ANSWER = "write your answer in place of None, and run the cell again."

Arguments = ParamSpec("Arguments")


def check(find_mistake: Callable[Arguments, str | None]) -> Callable[Arguments, None]:
    """Turn a function into a check, which prints a verdict. The function returns a hint, or None for a right answer."""

    @wraps(find_mistake)
    def run_check(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        try:
            hint = find_mistake(*arguments, **options)
        except Exception as error:  # a first attempt may raise anything, and Run All should go on
            hint = f"{type(error).__name__}: {error}"
        print(CORRECT if hint is None else f"{NOT_YET} {hint}")

    return run_check


def is_same(answer: Any, expected: Any, tolerance: float = 1e-4) -> bool:
    """Return whether two words, numbers or arrays agree. Numbers may differ by `tolerance`, absolute or relative."""
    if isinstance(answer, str) or isinstance(expected, str):
        return str(answer).strip(" ().").lower() == str(expected).lower()
    return np.shape(answer) == np.shape(expected) and np.allclose(answer, expected, rtol=tolerance, atol=tolerance)


def hint_for(answer: Any, mistakes: Mapping[str, Any], otherwise: str, tolerance: float = 1e-4) -> str:
    """Return the hint of the first known mistake that gives this answer. `mistakes` maps each hint to its result."""
    return next((hint for hint, result in mistakes.items() if is_same(answer, result, tolerance)), otherwise)
