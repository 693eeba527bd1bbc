"""This module evaluates many symbolic sizes at once."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from armnb.graph.sizes import Call, Factor, Size, Symbol

OPERATIONS: dict[str, Callable[[int, int], int]] = {"//": lambda a, b: a // b if b else 0, "min": min, "max": max}


class Formulas:
    """This class computes a list of symbolic sizes, as a sequence of additions, multiplications and the like.

    A part that several sizes have in common is computed once.

    A transformer has thousands of sizes in its steps, but only some hundred different ones.
    """

    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self._places: dict[Any, int] = {symbol: place for place, symbol in enumerate(symbols)}
        self._numbers = [0] * len(symbols)
        self._operations: list[tuple[int, Callable[[int, int], int], int, int]] = []

    def place(self, size: Any) -> int:
        """Return the index of this size in the list that `evaluate` returns. The size may be a plain number."""
        if (place := self._places.get(size)) is None:
            place = self._places[size] = self._sum(size) if isinstance(size, Size) else self._new(int(size))
        return place

    def places(self, sizes: Iterable[Any]) -> list[int]:
        """Return the index of each size in the list that `evaluate` returns."""
        return [self.place(size) for size in sizes]

    def evaluate(self, values: Sequence[int]) -> list[int]:
        """Return all numbers, for these values of the symbols."""
        numbers = [*values, *self._numbers[len(values) :]]
        for place, operation, left, right in self._operations:
            numbers[place] = operation(numbers[left], numbers[right])
        return numbers

    def _sum(self, size: Size) -> int:
        total, *others = (self._term(term, times) for term, times in size.terms.items())
        for term in others:
            total = self._apply(operator.add, total, term)
        return total

    def _term(self, factors: Sequence[Factor], times: int) -> int:
        product, *others = [*map(self._factor, factors), *([self.place(times)] if times != 1 or not factors else [])]
        for factor in others:
            product = self._apply(operator.mul, product, factor)
        return product

    def _factor(self, factor: Factor) -> int:
        if isinstance(factor, Call):
            return self._apply(OPERATIONS[factor.function], self.place(factor.left), self.place(factor.right))
        return self._places[factor]

    def _apply(self, operation: Callable[[int, int], int], left: int, right: int) -> int:
        if (key := (operation, left, right)) not in self._places:
            self._places[key] = self._new(0)
            self._operations.append((self._places[key], *key))
        return self._places[key]

    def _new(self, number: int) -> int:
        self._numbers.append(number)
        return len(self._numbers) - 1
