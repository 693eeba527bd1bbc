import pytest

import armnb
from armnb import layers
from support import conv_abs


def test_counts():
    summary = conv_abs()[0].summary().set_index("layer")
    assert list(summary.index) == ["Input", "Weights", "Bias", "Conv2d", "Abs", "Output"]
    assert summary.loc["Conv2d", ["output_shape", "parameters", "operations", "bytes"]].tolist() == [
        (1, 5, 5, 3),
        54 + 3,
        2 * 75 * 18,
        4 * (50 + 54 + 3 + 75),
    ]
    assert summary.parameters.sum() == 57


def test_free_dimensions():
    net = armnb.examples.digits()
    one, five = net.summary(), net.summary({"image": (5, 8, 8, 1)})
    assert (one.output_shape.iloc[-1], five.output_shape.iloc[-1]) == (("batch", 10), (5, 10))
    assert five.operations.sum() == 5 * one.operations.sum()
    with pytest.raises(armnb.InputError, match="the inputs are"):
        net.summary({"picture": (5, 8, 8, 1)})


def test_counts_are_missing_where_no_example_shape_fits():
    net = armnb.Network()
    net.add(layers.Reshape((7, 3)), net.input("x", (None,)))
    assert net.summary().operations.isna().all()
