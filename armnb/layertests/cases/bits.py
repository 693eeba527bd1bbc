"""This module has the layer tests of the bitwise layers and of Random."""

import math
import operator
import struct
from typing import Any

from armnb.layers import Bitcast, Bitwise, Random
from armnb.layertests.cases.define import INTEGERS, define, each, moves, plain, quarters

OPERATIONS: dict[Any, Any] = {
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "ShiftLeft": operator.lshift,
    "ShiftRight": operator.rshift,
}
for name, operation in OPERATIONS.items():
    moves(f"Bitwise{name}", Bitwise(name), [quarters(2, 3, 4), quarters(3, 1, low=0)], each(operation), INTEGERS)

moves(
    "BitcastToInt32",
    Bitcast("int32"),
    [quarters(2, 3)],
    each(lambda value: struct.unpack("<i", struct.pack("<f", value))[0]),
    ["float32"],
)
moves("BitcastToBytes", Bitcast("uint8"), [quarters(5)], lambda x: [list(struct.pack("<i", n)) for n in x], ["int32"])


def _split_mix(state: int, position: int) -> int:
    """Return one output of SplitMix64, counted from 1, in Python's own integers."""
    z = (state + position * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def _fractions(seed: int, key: Any, count: int, bits: int) -> list[float]:
    state = _split_mix(seed, 1) ^ int(key[0])
    return [(_split_mix(state, 1 + i) >> 64 - bits) / 2**bits for i in range(count)]


def _normal(key: Any) -> list[float]:
    fractions = _fractions(7, key, 12, 53)
    pairs = zip(fractions[::2], fractions[1::2], strict=True)
    return [math.sqrt(-2 * math.log(1 - radius)) * math.cos(2 * math.pi * turn) for radius, turn in pairs]


moves("RandomUniform", Random((6,), seed=7), [plain([3], "int64")], lambda key: _fractions(7, key, 6, 24), ["float32"])
define("RandomNormal", Random((6,), "Normal", seed=7), [plain([3], "int64")], _normal, ["float32"])
