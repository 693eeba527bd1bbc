"""This module has a small cache that keeps the most recently used values."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")

CAPACITY = 8


class Recent(Generic[Value]):
    """This cache keeps the `capacity` most recently used values.

    Threads may share the cache. At worst, a value is made twice.
    """

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._values: dict[Hashable, Value] = {}

    def get(self, key: Hashable) -> Value | None:
        """Return the value under this key, or None."""
        value = self._values.pop(key, None)
        if value is not None:
            self._values[key] = value
        return value

    def put(self, key: Hashable, value: Value) -> Value:
        """Keep a value, and return it."""
        self._values[key] = value
        for oldest in list(self._values)[: -self._capacity]:
            self._values.pop(oldest, None)
        return value

    def __len__(self) -> int:
        return len(self._values)
