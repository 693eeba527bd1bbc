"""This module has the layer tests of the Fourier transform, and the parts of complex numbers."""

import cmath
from typing import Any

from armnb.layers import ComplexPart, Fourier
from armnb.layertests.cases.define import define, each, grid, plain, quarters

SIGNAL = plain(quarters(2, 5) + 1j * quarters(2, 5, seed=1), "complex64")


def _transform(length: int, bins: int, sign: int = -1) -> Any:
    def formula(x: Any) -> Any:
        def element(row: int, k: int) -> complex:
            terms = (
                value * cmath.exp(sign * 2j * cmath.pi * k * n / length) for n, value in enumerate(x[row, :length])
            )
            return sum(terms) / (length if sign > 0 else 1)

        return grid((len(x), bins), element)

    return formula


def _real_inverse(x: Any) -> Any:
    """Compute the inverse transform of a real signal.

    The input has five of the nine frequencies. The other four are complex conjugates of them.
    """
    whole = grid((len(x), 9), lambda row, k: x[row, k] if k < 5 else x[row, 9 - k].conjugate())
    return _transform(9, 9, sign=1)(whole).real


TOLERANCE = 1e-5
for name, layer, operand, formula in [
    ("Complex", Fourier(), SIGNAL, _transform(5, 5)),
    ("Inverse", Fourier(inverse=True), SIGNAL, _transform(5, 5, sign=1)),
    ("RealPadded", Fourier(-1, (8,), onesided=True), quarters(2, 5), _transform(8, 5)),
    ("RealCut", Fourier(-1, (3,), onesided=True), quarters(2, 5), _transform(3, 2)),
    ("RealInverse", Fourier(-1, (9,), onesided=True, inverse=True), SIGNAL, _real_inverse),
]:
    define(f"Fourier{name}", layer, [operand], formula, ["float32"], tolerance=TOLERANCE)

define("ComplexPartReal", ComplexPart("Real"), [SIGNAL], each(lambda z: z.real), ["float32"])
define("ComplexPartImag", ComplexPart("Imag"), [SIGNAL], each(lambda z: z.imag), ["float32"])
define("ComplexPartAbs", ComplexPart("Abs"), [SIGNAL], each(abs), ["float32"])
