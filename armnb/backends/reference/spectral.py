"""This module has CpuRef's functions for the Fourier transform, and the parts of complex numbers."""

from typing import Any

import numpy as np

from armnb.backends.reference.table import on_real_values
from armnb.graph import Array
from armnb.layers import ComplexPart, Fourier, checks

PARTS: dict[str, Any] = {"Real": np.real, "Imag": np.imag, "Abs": np.abs}


@on_real_values(Fourier)
def fourier(layer: Fourier, x: Array) -> Array:
    transform: Any
    if layer.onesided:
        transform = np.fft.irfftn if layer.inverse else np.fft.rfftn
    else:
        transform = np.fft.ifftn if layer.inverse else np.fft.fftn
    return transform(x, layer.lengths, checks.items(layer.axes))


@on_real_values(ComplexPart)
def complex_part(layer: ComplexPart, x: Array) -> Array:
    return PARTS[layer.part](x)
