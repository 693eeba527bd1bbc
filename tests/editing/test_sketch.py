from dataclasses import dataclass

import numpy as np
import pytest

import armnb
from armnb.editing import Sketch, forms
from armnb.editing.items import Link
from armnb.runtime.samples import sample_inputs
from support import conv_abs

# What a user has to type, for the layers that cannot guess it from the usual input.
SHAPES = {
    "1d": "1, 8, 3",
    "3d": "1, 4, 4, 4, 3",
    "SequenceLstm": "2, 5, 3",
    "Gru": "2, 5, 3",
    "Rnn": "2, 5, 3",
    "Lstm": "2, 3",
}


def chain(*kinds):
    sketch, last = Sketch(), None
    for kind in kinds:
        last = sketch.add(*kind.split(), after=last)
    return sketch


def shapes(sketch, layer):
    return [tensor.shape for tensor in sketch.build.operands[layer]]


def test_a_chain_computes_what_its_parts_say():
    sketch = chain("Input", "FullyConnected", "ElementwiseUnary Abs", "Output")
    sketch.set("input", shape="1, 2")
    sketch.set_constant("fullyconnected", "weights", [[1.0], [-3.0]])
    sketch.connect(None, "fullyconnected", 2)
    assert armnb.compile(sketch.network).run(np.array([[1.0, 2.0]])) == {"output": 5}


def test_weights_follow_the_input_but_keep_what_was_chosen():
    sketch = chain("Input", "Convolution2d")
    sketch.seed("convolution2d", 1, (16, 5, 3, 3))
    before = sketch.build.operands["convolution2d"][1].value
    sketch.set("convolution2d", padding="same")
    np.testing.assert_array_equal(sketch.build.operands["convolution2d"][1].value, before)
    sketch.set("input", shape="1, 9, 9, 7")
    assert shapes(sketch, "convolution2d") == [(1, 9, 9, 7), (16, 5, 3, 7), (16,)]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    "kind",
    [
        "Convolution1d",
        "Convolution2d",
        "Convolution3d",
        "DepthwiseConvolution2d",
        "TransposeConvolution2d",
        "FullyConnected",
        "Prelu",
        "BatchNormalization",
        "InstanceNormalization",
        "LayerNormalization",
        "Gather",
        "GatherNd",
        "GatherElements",
        "Lstm",
        "Gru",
        "Rnn",
        "UnidirectionalSequenceLstm",
    ],
)
def test_a_new_layer_runs_with_the_constants_that_it_is_given(kind, dtype):
    sketch = chain("Input", kind, "Output")
    shape = next((shape for ending, shape in SHAPES.items() if kind.endswith(ending)), "1, 8, 8, 3")
    sketch.set("input", shape=shape, dtype=dtype, quantization="0.02, 3" if dtype == "int8" else "")
    assert sketch.problems == {}
    result = armnb.compile(sketch.network)(*sample_inputs(sketch.network))
    assert np.isfinite(result).all()
    assert result.std() > 0


def test_every_entry_of_the_palette_can_be_added_and_is_right_or_says_why():
    entries = [entry for entry in forms.palette() if forms.kinds()[entry[0]].__module__.startswith("armnb.")]
    assert {kind for kind, _, _ in entries} == set(armnb.layers.__all__) - {
        "Layer",
        "Deferred",
        "StandIn",
        "If",
        "Loop",
    }
    for kind, variant, _ in entries:
        sketch = chain("Input")
        name = sketch.add(kind, variant, after="input")
        assert (name in sketch.build.nodes) != (name in sketch.problems)
        assert "do not fit (" not in sketch.problems.get(name, "")


def test_an_lstms_options_bring_their_operands():
    sketch = chain("Input", "Lstm")
    sketch.set("input", shape="2, 3")
    sketch.set("lstm", projection=True)
    sketch.set("lstm", peephole=True)
    assert shapes(sketch, "lstm")[-3:] == [(3, 8), (8, 8), (8,)]


def test_a_mistake_stays_on_its_layer_and_loses_nothing():
    sketch = Sketch(conv_abs()[0])
    sketch.set("Conv2d", stride="0")
    assert list(sketch.problems) == ["Conv2d"]
    assert "stride must be an integer of at least 1" in sketch.problems["Conv2d"]
    assert [node.name for node in sketch.network.nodes] == ["Input"]
    sketch.set("Conv2d", stride="2")
    assert [node.name for node in sketch.network.nodes] == ["Input", "Weights", "Bias", "Conv2d", "Abs", "Output"]
    assert sketch.network.outputs[0].shape == (1, 3, 3, 3)


@pytest.mark.parametrize("text", ["__import__('os').abort()", "(((", "{1: 2}", "1e999", "[None]", "'a' * 3", "\0"])
def test_typed_text_is_never_run(text):
    sketch = chain("Input", "Convolution2d")
    sketch.set("convolution2d", stride=text)
    assert "stride" in sketch.problems["convolution2d"]


def test_insert_rewire_delete_rename_undo_and_redo():
    sketch = Sketch(net := conv_abs()[0])

    def sources():
        return {name: [link.layer for link in item.links] for name, item in sketch.items.items() if item.links}

    sketch.add("ElementwiseBinary", "Add", into=("Abs", 0))
    assert sketch.problems == {"add": "its operand b is not connected"}
    sketch.connect("Conv2d", "add")
    assert sources() == {"Conv2d": ["Input"], "add": ["Conv2d", "Conv2d"], "Abs": ["add"], "Output": ["Abs"]}
    sketch.remove("Abs")
    sketch.rename("add", "twice")
    assert sources() == (edited := {"Conv2d": ["Input"], "twice": ["Conv2d", "Conv2d"], "Output": ["twice"]})
    for _ in range(4):
        sketch.undo()
    assert sketch.network is net
    for _ in range(4):
        sketch.redo()
    assert sources() == edited


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda sketch: sketch.connect("Abs", "Conv2d", 0), "loop"),
        (lambda sketch: sketch.connect("Output", "Abs"), "ends a graph"),
        (lambda sketch: sketch.connect("Abs", "Input"), "reads nothing"),
        (lambda sketch: sketch.rename("Abs", "Conv2d"), "a name of its own"),
        (lambda sketch: sketch.set("Abs", colour=1), "no parameter 'colour'"),
        (lambda sketch: sketch.set_constant("Conv2d", "filter", [1]), "x, weights, bias"),
    ],
)
def test_an_edit_that_makes_no_sense_changes_nothing(edit, message):
    sketch = Sketch(net := conv_abs()[0])
    with pytest.raises(armnb.GraphError, match=message):
        edit(sketch)
    assert sketch.network is net


def test_a_huge_random_constant_is_a_problem_and_not_an_allocation():
    sketch = chain("Input", "FullyConnected")
    sketch.seed("fullyconnected", 1, (192, 10**10))
    assert "at most" in sketch.problems["fullyconnected"]


def test_a_second_output_and_a_users_own_layer():
    @dataclass(frozen=True)
    class Shrink(armnb.Layer):
        by: float = 0.5

        def infer(self, x):
            return x

    sketch = chain("Input", "Splitter")
    sketch.set("splitter", parts=3)
    sketch.set(sketch.add("Shrink", after=Link("splitter", 2)), by="2")
    assert sketch.network.nodes[-1].layer == Shrink(2)
    sketch.set("splitter", parts=1)
    assert "has only 1" in sketch.problems["shrink"]


@pytest.mark.parametrize("name", armnb.layertests.names()[::7])
def test_an_edit_elsewhere_leaves_any_layer_as_it_was(name):
    sketch = Sketch((case := armnb.layertests.case(name)).network)
    sketch.remove(sketch.add("Input"))
    assert sketch.network is not case.network
    case = armnb.layertests.Case(name, sketch.network, case.inputs, case.expected, case.dtype, case.tolerance)
    assert armnb.layertests.check(case, "CpuRef").status == "passed"


def test_two_constants_differ_and_a_shape_may_have_crosses():
    sketch = Sketch()
    for _ in range(2):
        sketch.set(sketch.add("Constant"), shape="2x3 x 4")
    first, second = (node.output.value for node in sketch.network.nodes)
    assert first.shape == second.shape == (2, 3, 4)
    assert not np.any(first == second)
