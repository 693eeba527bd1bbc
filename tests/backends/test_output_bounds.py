"""The bounds that a kernel clamps its quantized results to."""

import math

import numpy as np
import pytest

from armnb import Quantization, TensorInfo
from armnb.backends.native.kernels import format_of


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("bounds", [(-math.inf, math.inf), (0, math.inf), (0, 6), (-1, 1), (-1e300, 2.5), (0.5, 1.5)])
def test_bounds_are_rounded_as_values_are(dtype, bounds):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    for scale in 1, 0.2, 6 / 255, 1e-44, 1e38, *10 ** rng.uniform(-5, 1, 50):
        tensor = TensorInfo((), np.dtype(dtype), Quantization(scale, rng.integers(limits.min, limits.max + 1)))
        fields = format_of(tensor, bounds)
        assert [fields["low"], fields["high"]] == tensor.steps(tensor.quantize(bounds)).tolist()
