import numpy as np
import pytest

import armnb
from armnb import layers


@pytest.fixture
def net():
    """x -> neg -> scale -> add -> exp, where add also reads abs(x)."""
    net = armnb.Network()
    x = net.input("x", ("n", 2))
    negated, size = (net.add(layers.ElementwiseUnary(name), x, name=name.lower()) for name in ("Neg", "Abs"))
    factor = net.add(layers.Dequantize(), net.constant([2.0, 3.0], "stored", quantization=(0.5, 0)), name="factor")
    scaled = net.add(layers.ElementwiseBinary("Mul"), negated, factor, name="scale")
    total = net.add(layers.ElementwiseBinary("Add"), scaled, size, name="add")
    net.output(net.add(layers.ElementwiseUnary("Exp"), total, name="exp"), "y")
    return net


@pytest.mark.parametrize(
    ("first", "last", "inputs", "outputs", "expected"),
    [
        ("scale", None, ["neg"], ["scale"], [2, 3]),
        ("neg", "add", ["x", "abs"], ["add"], [-1, -2]),
        ("x", "add", ["x"], ["add"], [-1, -2]),
        ("exp", "y", ["add"], ["y"], [np.e, np.e]),
    ],
)
def test_what_it_reads_becomes_an_input_and_constants_come_along(net, first, last, inputs, outputs, expected):
    part = net.extract(first, last)
    assert ([t.name for t in part.inputs], [t.name for t in part.outputs]) == (inputs, outputs)
    np.testing.assert_allclose(armnb.compile(part)(*[np.ones((3, 2))] * len(inputs)), [expected] * 3, rtol=1e-6)


@pytest.mark.parametrize(
    ("names", "message"), [(("scael",), "did you mean 'scale'"), (("add", "neg"), "name the earlier one first")]
)
def test_wrong_names(net, names, message):
    with pytest.raises(armnb.GraphError, match=message):
        net.extract(*names)
