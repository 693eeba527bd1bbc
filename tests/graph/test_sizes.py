"""Symbolic sizes, against Python's own integers."""

import operator
import random

import pytest

from armnb.graph import guards, shapes, sizes
from armnb.graph.guards import RELATIONS, NeedsSizes
from armnb.graph.sizes import Size, Symbol
from armnb.graph.substitution import substitute
from armnb.runtime.formulas import Formulas

SYMBOLS = [Symbol(name, 8) for name in "abc"]
A, B, C = (symbol.size for symbol in SYMBOLS)
OPERATIONS = [  # on sizes, and the same on integers
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, operator.floordiv),
    (operator.mod, operator.mod),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.at_least, lambda a, b: int(a >= b)),
]


def expression(rng, values, depth):
    """Return a random size, and the integer that the same steps give."""
    if depth == 0 or rng.random() < 0.2:
        symbol, number = rng.choice(SYMBOLS), rng.randint(-3, 9)
        return (symbol.size, values[symbol]) if rng.random() < 0.6 else (number, number)
    (left, a), (right, b) = expression(rng, values, depth - 1), expression(rng, values, depth - 1)
    symbolic, plain = rng.choice(OPERATIONS)
    if b == 0 and plain in (operator.floordiv, operator.mod):
        return left, a
    return symbolic(left, right), plain(a, b)


def cases(count):
    rng = random.Random(0)
    for _ in range(count):
        values = {symbol: rng.choice([0, 1, 2, 3, 7, 64, 2**31]) for symbol in SYMBOLS}
        yield values, expression(rng, values, 4), expression(rng, values, 2)


def hold(assumed, values):
    return all(RELATIONS[guard.relation](guard.value.at(values), 0) for guard in assumed)


def test_arithmetic_and_bounds_agree_with_integers():
    for values, (size, expected), _ in cases(2000):
        formulas = Formulas(SYMBOLS)
        place = formulas.place(size)
        assert substitute(size, values) == formulas.evaluate(list(values.values()))[place] == expected, size
        assert sizes.bounds(size)[0] <= expected <= sizes.bounds(size)[1], size
        assert expected >= 0 or not sizes.never_negative(size), size


@pytest.mark.parametrize("ask", [operator.lt, operator.ge, shapes.conflict, lambda a, b: bool(a - b)])
def test_an_answer_is_right_if_and_only_if_its_guards_hold(ask):
    for values, (left, a), (right, b) in cases(500):
        with guards.recording() as assumed:
            answer = ask(left, right)
        assert (answer == ask(a, b)) == hold(assumed, values), (left, right)


def test_slices_follow_pythons_rules():
    rng, bounds = random.Random(0), [None, 0, 1, 3, -1, -4, 2**63 - 1, -(2**63), B, -B, B + 1, A - 1]
    checked = 0
    for _ in range(3000):
        values = {symbol: rng.randint(0, 6) for symbol in SYMBOLS}
        cut = rng.choice(bounds), rng.choice(bounds), rng.choice([1, 1, 2, 3, -1, -2])
        with guards.recording() as assumed:
            start, count = substitute(shapes.slice_range(A, slice(*cut)), values)
        if hold(assumed, values):
            checked += 1
            picked = range(values[SYMBOLS[0]])[slice(*substitute(cut, values))]
            assert list(picked) == list(range(start, start + count * cut[2], cut[2])), cut
    assert checked > 2500


def test_equal_sizes_are_equal_objects():
    assert (A + B) * 12 * C // (4 * C) == 3 * B + 3 * A
    assert ((A + 1) // 2 + 1) // 2 == (A + 3) // 4
    assert sizes.minimum(A + B, A) == A
    assert sizes.maximum(A - A // 2, 0) == A - A // 2
    assert not isinstance(A * B - B * A, Size)
    assert str(2 * A * B - (C + 1) // 2 + 3) == "2*a*b + 3 - ((c + 1) // 2)"


def test_what_needs_a_number_is_refused():
    for use in int, float, bool, range, lambda size: size / 2, lambda size: size * 0.5:
        with pytest.raises(NeedsSizes):
            use(A)
