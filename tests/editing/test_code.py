import ast
import builtins

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.editing import Sketch, as_python
from armnb.runtime.samples import sample_inputs
from support import shared
from support.profiles import HOSTILE


def rebuilt(code):
    exec(code, variables := {})
    return variables["net"]


def assert_same_results(net, other, inputs=None):
    inputs = sample_inputs(net) if inputs is None else inputs
    np.testing.assert_equal(
        dict(armnb.compile(other, "CpuRef").run(inputs)), dict(armnb.compile(net, "CpuRef").run(inputs))
    )


def test_layers_named_like_builtins_do_not_rebind_them(tmp_path):
    net = armnb.Network()
    net.output(net.add(layers.ElementwiseUnary("Abs"), net.input("input", (3,)), name="abs"))
    exec(as_python(net, tmp_path), made := {})
    assert not made.keys() & vars(builtins).keys() - {"__builtins__"}
    assert [node.name for node in made["net"].nodes][:2] == ["input", "abs"]


def test_a_built_graph_reads_as_one_would_write_it(tmp_path):
    sketch = Sketch()
    sketch.add("Output", after=sketch.add("Activation", "ReLu", sketch.add("Convolution2d", after=sketch.add("Input"))))
    sketch.set("convolution2d", padding="same")
    code = as_python(sketch.network, tmp_path, sketch.build.recipes)
    assert code.splitlines()[-3:] == [
        "convolution2d = net.add(layers.Convolution2d(padding='same'), input_2, convolution2d_weights, "
        "convolution2d_bias, name='convolution2d')",
        "relu = net.add(layers.Activation('ReLu'), convolution2d, name='relu')",
        "net.output(relu, 'output')",
    ]
    assert not list(tmp_path.iterdir())
    assert_same_results(sketch.network, rebuilt(code))


def test_every_layer_in_every_type_is_rebuilt(tmp_path):
    cases = {(case.layer, case.dtype): case for case in map(armnb.layertests.case, armnb.layertests.names())}
    for case in cases.values():
        assert_same_results(case.network, rebuilt(as_python(case.network, tmp_path)), case.inputs)


@pytest.mark.parametrize("name", ["kws_dscnn_int8.tflite", "mnist_float32.onnx", "ultraface_rfb_320_float32.onnx"])
def test_real_models_are_rebuilt(name, tmp_path):
    net = armnb.load(shared(f"models/{name}"))
    assert_same_results(net, rebuilt(as_python(net, tmp_path)))


def test_state_is_rebuilt(tmp_path):
    net = armnb.Network()
    total = net.variable([1.0, 2.0], "total")
    net.assign(total, result := net.add(layers.ElementwiseBinary("Add"), total, net.input("x", (2,))))
    net.output(result)
    model = armnb.compile(rebuilt(as_python(net, tmp_path)))
    assert [model([1.0, 1.0]).tolist() for _ in range(2)] == [[2, 3], [3, 4]]


def test_names_stay_text(tmp_path):
    names = [*HOSTILE, "net", "np", "class", "1", "a b", "a_b", "'''", "\\"]
    net = armnb.Network("../" + HOSTILE[2])
    x = net.add(layers.Prelu(), net.input("x'\n", (HOSTILE[2], 3)), net.constant([1.0, 2, 3], "/w\n"))
    for name in names:
        x = net.add(layers.Softmax(), x, name=name)
    net.output(x, HOSTILE[0])
    code = as_python(net, tmp_path)
    assert [
        alias.name for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Import) for alias in node.names
    ] == ["numpy", "armnb"]
    assert [node.name for node in rebuilt(code).nodes[3:-1]] == names
    assert len(list(tmp_path.iterdir())) == 1
