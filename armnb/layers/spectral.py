"""This module has the Fourier transform, and the layer that takes its complex results apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.graph.sizes import typical
from armnb.layers import checks

Part = Literal["Real", "Imag", "Abs"]
COMPLEX, FLOAT = np.dtype("complex64"), np.dtype("float32")


@dataclass(frozen=True)
class Fourier(Layer):
    """This layer gives the discrete Fourier transform of float32 or complex64 along `axes`, as in `numpy.fft`.

    The output is complex64.

    The signal is first cut, or padded with zeros, to `lengths`. With `onesided` the signal is real, and only the first
    length // 2 + 1 frequencies are kept on the last of the axes. A `onesided` transform with `inverse` gives float32.
    """

    takes_complex = True

    axes: int | tuple[int, ...] = -1
    lengths: tuple[int, ...] | None = None
    onesided: bool = False
    inverse: bool = False

    def __post_init__(self) -> None:
        axes = checks.integers("an axis", self.axes)
        self._set(axes=axes, lengths=None if self.lengths is None else checks.integers("a length", self.lengths, 1))
        if not axes or (self.lengths is not None and len(self.lengths) != len(axes)):
            raise GraphError("Fourier needs one axis or more, and either a length for each or none")

    def infer(self, x: TensorInfo) -> TensorInfo:
        allowed = ("float32",) if self.onesided and not self.inverse else ("float32", "complex64")
        if x.dtype.name not in allowed:
            raise GraphError(f"needs a {' or '.join(allowed)} operand, not {x}; Cast it first")
        axes, shape = checks.distinct_axes(self.axes, x.rank), list(x.shape)
        for position, axis in enumerate(axes):
            is_halved = self.onesided and axis == axes[-1]
            length = x.shape[axis] if self.lengths is None else self.lengths[position]
            if is_halved and self.inverse and self.lengths is None:
                length = 2 * (length - 1) if shapes.is_known(length) else None
            if shapes.is_known(length) and length < 1:
                raise GraphError(f"axis {axis} of {x} is too short to transform")
            if is_halved and not self.inverse:
                length = length // 2 + 1 if shapes.is_known(length) else None
            shape[axis] = length
        return TensorInfo(tuple(shape), FLOAT if self.onesided and self.inverse else COMPLEX)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        """Return the number of operations.

        By the usual count, a complex transform of n points takes 5 n log2(n) operations.
        """
        points = math.prod(typical(outputs[0].sizes[axis]) for axis in checks.items(self.axes))
        return 5 * outputs[0].size * (points - 1).bit_length()


@dataclass(frozen=True)
class ComplexPart(Layer):
    """This layer gives the real part, the imaginary part or the magnitude of each complex64 element, as float32."""

    takes_complex = True

    part: Part = "Abs"

    def __post_init__(self) -> None:
        self._set(part=checks.choice("the part", self.part, Part))

    @property
    def variant(self) -> str:
        return self.part

    def infer(self, x: TensorInfo) -> TensorInfo:
        if x.dtype != COMPLEX:
            raise GraphError(f"needs a complex64 operand, such as the output of Fourier, not {x}")
        return TensorInfo(x.shape, FLOAT)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 4 * outputs[0].size if self.part == "Abs" else 0
