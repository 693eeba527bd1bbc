"""This module defines symbolic sizes: integers written as formulas in a model's free dimensions.

A `Size` is a polynomial, such as `384*batch*sequence`. Each factor is a symbol, or a call of `//`, `min` or `max`. A
Size is kept in a standard form, so that two ways to compute the same size nearly always give equal objects. A result
that has no symbol in it is a plain `int`.

Shape rules and kernel builders do arithmetic on a Size as they do on an int. Only comparisons are different:

- `==` is true only if the two sides are equal for all values of the symbols.
- `<` and `>` are false unless they hold for all values, and `bool(size)` is true. This suits checks of the form
  `if size < 3: raise`. Each answer that could not be proved is recorded as a guard.
- To choose between two values without a guard, use `minimum`, `maximum`, `at_least` and `choose`.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, wraps
from itertools import count
from numbers import Integral
from typing import Any, NoReturn

from armnb.graph.guards import NeedsSizes, assume

LARGEST = 2**31
"""The largest value that a symbol may have. Each plan checks this."""
PROOF_DEPTH = 4

# Results are cached, because a model's blocks repeat and so does the arithmetic on their sizes.
_cached: Callable[[Callable[..., Any]], Callable[..., Any]] = lru_cache(maxsize=8192)
_serial_numbers = count()


class Factor:
    """A Factor is one of the things that are multiplied in a term of a polynomial: a Symbol or a Call.

    Its value lies between `low` and `high`, inclusive. `key` identifies it.
    """

    key: str
    low: int
    high: int

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factor) and self.key == other.key


class Symbol(Factor):
    """A Symbol stands for one free dimension. Kernels are chosen for its `typical` size."""

    def __init__(self, name: str, typical: int) -> None:
        self.name, self.typical = name, typical
        self.key, self.low, self.high = f"${next(_serial_numbers)}", 0, LARGEST
        self.size = _of_factor(self)

    def __repr__(self) -> str:
        return self.name if self.name.isidentifier() else f"`{self.name}`"


class Call(Factor):
    """A Call is one of `FUNCTIONS`, applied to two sizes."""

    def __init__(self, function: str, left: Any, right: Any, low: int, high: int) -> None:
        self.function, self.left, self.right, self.low, self.high = function, left, right, low, high
        self.key = f"{function}({_key(left)},{_key(right)})"

    def __repr__(self) -> str:
        if self.function == "//":
            return f"({_bracketed(self.left)} // {_bracketed(self.right)})"
        return f"{self.function}({self.left}, {self.right})"


Terms = dict[tuple[Factor, ...], int]
"""The coefficient of each product of factors. The constant term has no factors."""


def _on_whole_numbers(method: Callable[["Size", Any], Any]) -> Callable[["Size", Any], Any]:
    @wraps(method)
    def checked(self: "Size", other: Any) -> Any:
        if type(other) is not int and type(other) is not Size:
            other = int(other) if isinstance(other, Integral) else self.refuse()
        return method(self, other)

    return checked


class Size:
    """A Size is an integer that depends on the input shapes with which the model is called."""

    __slots__ = ("high", "key", "low", "terms")
    __array_ufunc__ = None  # so that numpy's integers leave the arithmetic to this class

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.key = " ".join(sorted("*".join([str(times), *(f.key for f in term)]) for term, times in terms.items()))
        ranges = [_range_of_term(term, times) for term, times in terms.items()]
        self.low, self.high = sum(low for low, _ in ranges), sum(high for _, high in ranges)

    @property
    def factor(self) -> Factor | None:
        """Return the Symbol or Call if the size consists of just that one factor, and otherwise None."""
        (term, times), *others = self.terms.items()
        return term[0] if len(term) == 1 and times == 1 and not others else None

    def symbols(self) -> Iterator[Symbol]:
        """Yield the symbols that the size depends on. A symbol may be yielded several times."""
        for term in self.terms:
            for factor in term:
                if isinstance(factor, Symbol):
                    yield factor
                elif isinstance(factor, Call):
                    for side in factor.left, factor.right:
                        yield from side.symbols() if isinstance(side, Size) else ()

    def at(self, values: Mapping[Symbol, Any]) -> Any:
        """Return the size with these values in the place of their symbols."""
        return sum(times * math.prod(_factor_at(f, values) for f in term) for term, times in self.terms.items())

    def refuse(self, *unused: Any) -> NoReturn:
        """Raise NeedsSizes. This replaces every operation that needs the size as a number."""
        raise NeedsSizes(f"the size {self} is not known until the model is called")

    __index__ = __int__ = __float__ = __truediv__ = __rtruediv__ = __pow__ = refuse

    @_on_whole_numbers
    def __add__(self, other: Any) -> Any:
        return _add(self, other)

    @_on_whole_numbers
    def __mul__(self, other: Any) -> Any:
        return _multiply(self, other)

    @_on_whole_numbers
    def __floordiv__(self, other: Any) -> Any:
        return _divide(self, other)

    @_on_whole_numbers
    def __rfloordiv__(self, other: Any) -> Any:
        return _divide(other, self)

    __radd__, __rmul__ = __add__, __mul__
    __sub__ = _on_whole_numbers(lambda a, b: a + -b)
    __rsub__ = _on_whole_numbers(lambda a, b: -a + b)
    __mod__ = _on_whole_numbers(lambda a, b: a - a // b * b)
    __rmod__ = _on_whole_numbers(lambda a, b: b - b // a * a)
    __lt__ = _on_whole_numbers(lambda a, b: _is_negative(a - b))
    __gt__ = _on_whole_numbers(lambda a, b: _is_negative(b - a))
    __le__ = _on_whole_numbers(lambda a, b: not _is_negative(b - a))
    __ge__ = _on_whole_numbers(lambda a, b: not _is_negative(a - b))

    def __neg__(self) -> Any:
        return _multiply(self, -1)

    def __bool__(self) -> bool:
        if not never_zero(self):
            assume(self, "!=")
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        def shown(term: tuple[Factor, ...], times: int) -> str:
            factors = sorted(map(repr, term))
            return "*".join(factors if abs(times) == 1 and term else [str(abs(times)), *factors])

        parts = sorted((times < 0, not term, shown(term, times)) for term, times in self.terms.items())
        text = " ".join(f"{'-' if is_negative else '+'} {part}" for is_negative, _, part in parts)
        return text.removeprefix("+ ")


def _key(size: Any) -> str:
    return size.key if isinstance(size, Size) else str(size)


def _bracketed(size: Any) -> str:
    return f"({size})" if isinstance(size, Size) and not size.factor else str(size)


def _terms(size: Any) -> Terms:
    return size.terms if isinstance(size, Size) else {(): size}


def _of_terms(terms: Terms) -> Any:
    kept = {term: times for term, times in terms.items() if times}
    return Size(kept) if any(kept) else kept.get((), 0)


def _of_factor(factor: Factor) -> Any:
    return factor.low if factor.low == factor.high else Size({(factor,): 1})


def _factor_at(factor: Factor, values: Mapping[Symbol, Any]) -> Any:
    if isinstance(factor, Symbol):
        return values.get(factor, factor.size)
    assert isinstance(factor, Call)
    left, right = (side.at(values) if isinstance(side, Size) else side for side in (factor.left, factor.right))
    return FUNCTIONS[factor.function](left, right)


def bounds(size: Any) -> tuple[int, int]:
    """Return a lower bound and an upper bound of the size."""
    return (size.low, size.high) if isinstance(size, Size) else (size, size)


def _range_of_term(term: tuple[Factor, ...], times: int) -> tuple[int, int]:
    low = high = times
    for factor in term:
        corners = low * factor.low, low * factor.high, high * factor.low, high * factor.high
        low, high = min(corners), max(corners)
    return low, high


# ---- Arithmetic ----


@_cached
def _add(a: Any, b: Any) -> Any:
    total = dict(_terms(a))
    for term, times in _terms(b).items():
        total[term] = total.get(term, 0) + times
    return _of_terms(total)


@_cached
def _multiply(a: Any, b: Any) -> Any:
    product: Terms = {}
    for left, left_times in _terms(a).items():
        for right, right_times in _terms(b).items():
            term = tuple(sorted(left + right, key=lambda factor: factor.key))
            product[term] = product.get(term, 0) + left_times * right_times
    return _of_terms(product)


@_cached
def _divide(a: Any, b: Any) -> Any:
    if not isinstance(b, Size):
        return _divide_by_number(a, b) if b >= 0 else _divide_by_number(-a, -b)
    if (quotient := _exact_quotient(a, b)) is not None:
        return quotient
    largest = max(map(abs, bounds(a)))
    is_natural = never_negative(a) and never_negative(b)
    return _of_factor(Call("//", a, b, 0 if is_natural else -largest, largest))


def _divide_by_number(size: Size, divisor: int) -> Any:
    """Return `size // divisor`. Multiples of the divisor are divided exactly, and only the rest needs a `//` Call."""
    whole = _of_terms({term: times // divisor for term, times in size.terms.items()})
    rest = size - whole * divisor
    if not isinstance(rest, Size):
        return whole
    common = math.gcd(divisor, *(times for term, times in rest.terms.items() if term))
    rest, divisor = _of_terms({term: times // common for term, times in rest.terms.items()}), divisor // common
    constant = rest.terms.get((), 0)
    inner = (rest - constant).factor
    if isinstance(inner, Call) and inner.function == "//" and not isinstance(inner.right, Size):
        return whole + (inner.left + constant * inner.right) // (inner.right * divisor)
    return whole + _of_factor(Call("//", rest, divisor, rest.low // divisor, rest.high // divisor))


def _exact_quotient(rest: Any, divisor: Size) -> Any:
    """Return the quotient by long division of polynomials, or None if that leaves a remainder."""

    def leading(size: Any) -> tuple[tuple[Factor, ...], int]:
        return max(_terms(size).items(), key=lambda item: (len(item[0]), [factor.key for factor in item[0]]))

    quotient, (divisor_term, divisor_times) = 0, leading(divisor)
    while rest != 0:
        term, times = leading(rest)
        if times % divisor_times or any(term.count(f) < divisor_term.count(f) for f in divisor_term):
            return None
        factors = list(term)
        for factor in divisor_term:
            factors.remove(factor)
        part = _of_terms({tuple(factors): times // divisor_times})
        quotient, rest = quotient + part, rest - part * divisor
    return quotient


def divide(a: Any, b: Any) -> Any:
    """Return `a // b`, or 0 if `b` is 0.

    A divisor of 0 occurs only in a size that no step uses, or for input shapes that fail a guard.
    """
    return 0 if b == 0 else a // b


def divide_up(a: Any, b: Any) -> Any:
    """Return `a / b` rounded up: the number of parts of size `b` that are needed to hold `a`."""
    return divide(a + b - 1, b)


def minimum(a: Any, b: Any) -> Any:
    """Return the smaller of two sizes, without a guard."""
    if never_negative(b - a):
        return a
    return b if never_negative(a - b) else _extreme(min, a, b)


def maximum(a: Any, b: Any) -> Any:
    """Return the larger of two sizes, without a guard."""
    if never_negative(a - b):
        return a
    return b if never_negative(b - a) else _extreme(max, a, b)


@_cached
def _extreme(pick: Any, a: Any, b: Any) -> Any:
    low, high = map(pick, bounds(a), bounds(b))
    left, right = sorted((a, b), key=_key)
    return _of_factor(Call(pick.__name__, left, right, low, high))


def at_least(a: Any, b: Any) -> Any:
    """Return 1 if `a >= b` and otherwise 0, without a guard.

    Multiply two such results for "and", and subtract a result from 1 for "not".
    """
    return minimum(maximum(a - b + 1, 0), 1)


def choose(condition: Any, if_one: Any, if_zero: Any) -> Any:
    """Return `if_one` if the condition is 1 and `if_zero` if it is 0, without a guard."""
    return if_zero + condition * (if_one - if_zero)


def typical(size: Any) -> Any:
    """Return the size where each symbol has its typical value."""
    return _typical(size) if isinstance(size, Size) else size


@_cached
def _typical(size: Size) -> Any:
    return size.at({symbol: symbol.typical for symbol in size.symbols()})


FUNCTIONS = {"//": divide, "min": minimum, "max": maximum}


# ---- Comparisons ----


def never_negative(size: Any) -> bool:
    """Return whether the size can be shown to be at least 0 for all values of its symbols."""
    return _proves_not_negative(size, PROOF_DEPTH) if isinstance(size, Size) else bool(size >= 0)


def never_zero(size: Any) -> bool:
    """Return whether the size can be shown to be always positive, or always negative."""
    return never_negative(size - 1) or never_negative(-size - 1)


@_cached
def _proves_not_negative(size: Any, depth: int) -> bool:
    """Try to prove that `size >= 0`, by replacing up to `depth` Calls with bounds on their values."""
    low, high = bounds(size)
    if low >= 0 or high < 0 or not depth:
        return low >= 0
    for term, times in size.terms.items():
        if len(term) != 1 or not isinstance(call := term[0], Call):
            continue
        rest = size - times * _of_factor(call)
        if call.function != "//":
            # To subtract a minimum or add a maximum, a proof for either argument is enough. Otherwise the proof must
            # hold for both arguments.
            enough = any if (call.function == "min") == (times < 0) else all
            if enough(_proves_not_negative(rest + times * side, depth - 1) for side in (call.left, call.right)):
                return True
        elif not isinstance(call.right, Size):
            worst_dividend = call.left if times < 0 else call.left - (call.right - 1)
            if _proves_not_negative(call.right * rest + times * worst_dividend + call.right - 1, depth - 1):
                return True
    return False


def _is_negative(size: Any) -> bool:
    if never_negative(-size - 1):
        return True
    if not never_negative(size):
        assume(size, ">=")
    return False


def differ(a: Any, b: Any) -> bool:
    """Return whether two sizes can never be equal. If they might be equal, record a guard that they are."""
    if a == b:
        return False
    if never_zero(a - b):
        return True
    assume(a - b, "==")
    return False
