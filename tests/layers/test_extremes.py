"""Parameters that only a strange file would give."""

import numpy as np
import pytest

import armnb
from armnb import layers
from support import compute

ONE = np.ones(1, np.float32)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: compute(layers.Einsum(",".join("a" * 70)), *[ONE] * 70), "at most 31 operands, not 70"),
        (lambda: layers.Range(-1e308, 1e308, 1e-300, "float64"), "is too long for a tensor"),
        (lambda: layers.Interpolate((0,), (4,), cubic_a=[1, 2]), "cubic_a must be a number"),
        (lambda: layers.Variable(armnb.TensorInfo((1,), ONE.dtype), "alias", initial=ONE), "has no alias"),
        (lambda: layers.Deferred(layers.Reshape(()), ("copy_zeros",), ()), "only numbers can be deferred"),
        (lambda: compute(layers.Deferred(layers.Reshape(()), ("shape",), ())), "an operand for each of its fields"),
    ],
)
def test_is_refused(attempt, message):
    with pytest.raises(armnb.GraphError, match=message):
        attempt()


@pytest.mark.parametrize("bounds", [(0, 2**64, 2**64), (-(2**63), 2**63, 2**62 + 1), (5, -5, -3)])
def test_a_range_of_integers_is_exact(bounds):
    assert compute(layers.Range(*bounds)).tolist() == list(range(*bounds))


@pytest.mark.parametrize("method", ["Bilinear", "NearestNeighbor"])
def test_resize_reads_inside_an_axis_too_long_for_float32(method):
    first, second, _ = layers.Resize(2, method, align_corners=True).samples(0, 2**25)
    assert first.tolist() == second.tolist() == [0, 2**25 - 1]


def test_a_layer_with_thousands_of_outputs():
    parts = compute(layers.Splitter(3000), np.arange(3000.0), backends=["CpuAcc"])
    assert np.concatenate(parts).tolist() == list(range(3000))
