"""This module measures the distance between two results, and says how large it may be."""

import numpy as np

from armnb.graph import Array, TensorInfo

RELATIVE = {"float64": 1e-9, "float32": 1e-4, "float16": 2e-3, "bfloat16": 1.6e-2, "complex64": 1e-4}
"""The relative error allowed for each float type.

An element may be wrong by this fraction of its own magnitude, plus a tenth of this fraction of its tensor's largest
magnitude.
"""


def _widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def distances(actual: Array, expected: Array) -> Array:
    """Return |actual - expected| for each element.

    Two equal infinities, or two NaNs, have the distance 0. Any other pair with an infinity or a NaN has an infinite
    distance.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        a, b = _widened(actual), _widened(expected)
        apart = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
        if actual.dtype.kind in "iub" and expected.dtype.kind in "iub":
            apart = np.maximum(apart, 1)  # float64 cannot tell all large integers apart
        return np.where((actual == expected) | (np.isnan(a) & np.isnan(b)), 0.0, apart)


def largest(values: Array) -> float:
    """Return the largest absolute value that is finite."""
    sizes = np.abs(_widened(values))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def allowance(tensor: TensorInfo, expected: Array) -> Array:
    """Return the error that a test allows: rounding error for floats, one step if quantized, and otherwise none."""
    if tensor.dtype.name not in RELATIVE:
        return np.array(1.0 if tensor.quantization else 0.0)
    sizes = np.nan_to_num(np.abs(_widened(expected)), posinf=0)
    return RELATIVE[tensor.dtype.name] * (sizes + largest(expected) / 10)
