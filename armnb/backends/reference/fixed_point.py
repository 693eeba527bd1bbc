"""This module has fixed-point arithmetic, rounded at every step as LiteRT's integer kernels round it.

A 16-bit number with `i` integer bits stands for `stored / 2 ** (15 - i)`. All arrays here are int64, so that no
product overflows.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from armnb.graph import Array

ONE = 2**15 - 1
"""The value closest to 1 that a number with no integer bits can hold."""
NEWTON_ROUNDS = 3


def saturated(x: Array) -> Array:
    """Return the values clamped to the range of int16."""
    return np.clip(x, -(2**15), ONE)


def shifted_right(x: Array, bits: ArrayLike) -> Array:
    """Return `x / 2 ** bits`, with a half rounded away from zero."""
    half = (1 << np.asarray(bits, np.int64)) >> 1
    return np.sign(x) * ((np.abs(x) + half) >> bits)


def split_multiplier(multiplier: ArrayLike) -> tuple[Array, Array]:
    """Return a real factor as a 31-bit mantissa and a power of two."""
    fraction, exponent = np.frexp(np.asarray(multiplier, np.float64))
    is_negligible = exponent < -31
    mantissa = np.where(is_negligible, 0, np.minimum(np.rint(fraction * 2**31), 2**31 - 1))
    return mantissa.astype(np.int64), np.clip(exponent, -31, 30).astype(np.int64)


def scaled(x: Array, multiplier: ArrayLike) -> Array:
    """Return integers times a real factor.

    The product is rounded twice: after the mantissa, and after the power of two.
    """
    mantissa, exponent = split_multiplier(multiplier)
    widened = np.clip(x << np.maximum(exponent, 0), -(2**31), 2**31 - 1)
    return shifted_right((widened * mantissa + 2**30) >> 31, np.maximum(-exponent, 0))


@cache
def sigmoid_table() -> Array:
    """Return a table of the sigmoid of every 16-bit number with 3 integer bits, from the lowest up.

    The results have no integer bits.
    """
    x = np.arange(-(2**15), 2**15)
    of_positive = saturated(_two_over_one_plus(_exp(-np.abs(x), 3)) << 1)
    return np.select([x > 0, x < 0], [of_positive, ONE - of_positive], 2**14)


@cache
def tanh_table(integer_bits: int) -> Array:
    """Return a table of the tanh of every 16-bit number with `integer_bits` integer bits, from the lowest up.

    The results have no integer bits.
    """
    x = np.arange(-(2**15), 2**15)
    exp_of_double = _exp(-np.abs(x), integer_bits + 1)  # reading x with one more integer bit doubles its value
    return np.sign(x) * saturated((_two_over_one_plus(exp_of_double) - _constant(1, 2)) << 2)


def look_up(table: Array, x: Array) -> Array:
    return table[x + 2**15]


def _constant(value: float, integer_bits: int = 0) -> int:
    return round(value * 2 ** (15 - integer_bits))


def _times(a: Array | int, b: Array | int) -> Array:
    """Return the fixed-point product. Its number of integer bits is the sum of the two factors' numbers."""
    return (np.multiply(a, b) + 2**14) >> 15


def _exp(x: Array, integer_bits: int) -> Array:
    """Return e ** x for x <= 0.

    A Taylor series handles x modulo 1/4. Each higher bit of x that is set then contributes a constant factor.
    """
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (x & (quarter - 1)) - quarter
    t = (last_quarter << integer_bits) + _constant(1 / 8)  # the distance from -1/8
    square = _times(t, t)
    higher_terms = _times(shifted_right(_times(square, square), 2) + _times(square, t), _constant(1 / 3))
    centre = _constant(math.exp(-1 / 8))
    result = saturated(centre + _times(centre, t + shifted_right(higher_terms + square, 1)))

    whole_quarters = last_quarter - x
    for power in range(-2, min(integer_bits, 5)):
        has_bit = whole_quarters & (1 << (fraction_bits + power))
        result = np.where(has_bit, _times(result, _constant(math.exp(-(2.0**power)))), result)
    return np.select([x == 0, x < -32 * 2**fraction_bits], [ONE, 0], result)


def _two_over_one_plus(x: Array) -> Array:
    """Return 2 / (1 + x) for x from 0 to 1, by Newton's method. The result has 2 integer bits."""
    half_denominator = (x + ONE + 1) >> 1
    estimate = _constant(48 / 17, 2) + _times(half_denominator, _constant(-32 / 17, 2))
    for _ in range(NEWTON_ROUNDS):
        error = _constant(1, 2) - _times(half_denominator, estimate)
        estimate = estimate + saturated(_times(estimate, error) << 2)
    return estimate
