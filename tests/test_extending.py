"""A layer or a backend that is written outside the package."""

from dataclasses import dataclass

import numpy as np
import pytest

import armnb
from armnb import layers
from support import compute, single

X = np.array([[1, -2], [-3, 4]], np.float32)


def new_layer(function=None, infer=lambda self, x: x):
    kind = dataclass(frozen=True)(type("Mine", (armnb.Layer,), {"infer": infer, "__module__": "notebook"}))
    if function:
        armnb.computes(kind)(function)
    return kind()


def test_a_layer_runs_between_native_ones_in_every_type():
    @dataclass(frozen=True)
    class Shrink(armnb.Layer):
        by: float = 1.0

        def infer(self, x):
            return x

    @armnb.computes(Shrink)
    def shrink(layer, x):
        return np.sign(x) * np.maximum(abs(x) - layer.by, 0)

    for dtype, quantization in ("float32", None), ("float16", None), ("int8", (0.5, 3)):
        net = armnb.Network()
        x = net.input("x", ("n", 2), dtype, quantization)
        y = net.output(net.add(layers.Activation("ReLu"), net.add(Shrink(1.5), x, name="mine")))
        model = armnb.compile(net)
        assert y.dequantize(model(x.quantize(X))).tolist() == [[0, 0], [0, 2.5]]
        assert model.workloads.backend.tolist() == ["CpuRef", "CpuAcc"]
        assert "Shrink" in net.summary().type.tolist()


def test_a_layer_may_have_several_outputs():
    low, high = compute(new_layer(lambda layer, x: (x.min(0), x.max(0)), lambda self, x: (x.reshaped((2,)),) * 2), X)
    assert (low.tolist(), high.tolist()) == ([-3, -2], [1, 4])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: new_layer(), r"give it one with @armnb.computes\(Mine\)"),
        (lambda: new_layer(lambda layer, x: x[0]), r"'layer' \(Mine\): .*returned float32 \[2\], but the output is"),
        (lambda: new_layer(lambda layer, x: None), "must return 1 array"),
        (lambda: new_layer(infer=lambda self, x: x.shape), "must return a TensorInfo"),
        (lambda: new_layer(infer=lambda self, x: x.reshaped((2.5,))), "a dimension must be a size"),
        (lambda: armnb.Layer(), "no shape rule"),
    ],
)
def test_a_mistake_in_a_layer_is_put_into_words(make, message):
    with pytest.raises(armnb.Error, match=message):
        compute(make(), X)


def test_a_function_cannot_change_its_operand():
    given = X.copy()
    with pytest.raises(ValueError, match="read-only"):
        compute(new_layer(lambda layer, x: np.negative(x, out=x)), given)
    assert given.flags.writeable


def test_no_pass_takes_a_subclass_for_its_base():
    class Unchanged(layers.Transpose):
        pass

    armnb.computes(Unchanged)(lambda layer, x: x)
    net = armnb.Network()
    net.output(net.add(layers.Transpose((1, 0)), net.add(Unchanged((1, 0)), net.input("x", (2, 2)))))
    np.testing.assert_array_equal(armnb.compile(net)(X), X.T)


def test_a_backend_sees_plain_layers_and_shows_in_the_profile():
    class Mine(armnb.Backend):
        def declines(self, node):
            return None if node.layer == layers.Activation("ReLu") else "only ReLu"

        def compute(self, node, x):
            return x.clip(0)

    net = armnb.Network()
    doubled = net.add(layers.FullyConnected(), net.input("x", (2, 2)), net.constant(2 * np.eye(2)))
    net.output(net.add(layers.Activation("ReLu"), doubled))
    model = armnb.compile(net, [Mine(), "CpuAcc"])
    np.testing.assert_array_equal(model(X), 2 * X.clip(0))
    assert model.workloads.reason.tolist() == ["Mine: only ReLu", ""]
    assert model.profile(runs=1).executions.backend.tolist() == ["CpuAcc", "Mine"]


def test_a_backend_that_returns_the_wrong_shape_is_named():
    class Short(armnb.Backend):
        name = "Brief"

        def declines(self, node):
            return None

        def compute(self, node, x):
            return x[:1]

    with pytest.raises(armnb.Error, match=r"backend Brief: layer 'layer'.*\[1, 2\], but the output is"):
        armnb.compile(single(layers.Floor(), X)[0], Short)(X)
