"""This module records guards: assumptions that a program makes about sizes that are not known yet.

Each plan checks the guards once the input shapes are known.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


class NeedsSizes(TypeError):
    """This error means that code needed a plain number, but was given a symbolic size.

    The caller tries again when the number is known.
    """


@dataclass(frozen=True)
class Guard:
    """A guard says that the symbolic size `value` is equal to 0, unequal to 0, or at least 0."""

    value: Any
    relation: str

    def __str__(self) -> str:
        return f"{self.value} {self.relation} 0"


Guards = dict[Guard, None]
"""A set of guards. It is stored as a dict so that it keeps its order."""

_recorded: ContextVar[Guards | None] = ContextVar("guards", default=None)


def assume(value: Any, relation: str) -> None:
    """Record the assumption `value <relation> 0` as a guard, to be checked once the sizes are known."""
    recorded = _recorded.get()
    if recorded is None:
        raise NeedsSizes(f"whether {Guard(value, relation)} depends on the sizes of a call")
    recorded[Guard(value, relation)] = None


@contextmanager
def recording() -> Iterator[Guards]:
    """Collect the guards that are assumed inside the block."""
    guards: Guards = {}
    outer = _recorded.set(guards)
    try:
        yield guards
    finally:
        _recorded.reset(outer)


@contextmanager
def attempt() -> Iterator[None]:
    """Keep the guards that are assumed inside the block only if the block ends without an exception."""
    guards: Guards = {}
    outer = _recorded.set(guards)
    try:
        yield
    finally:
        _recorded.reset(outer)
    for guard in guards:
        assume(guard.value, guard.relation)
