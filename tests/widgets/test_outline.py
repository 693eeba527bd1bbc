"""How a graph folds: its units, repeats and sections, and the networks inside its layers."""

import random
from itertools import pairwise

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.display.text import duration
from armnb.editing import Sketch
from armnb.editing.aliases import OTHER_NAMES
from armnb.editing.forms import palette
from armnb.widgets import GraphBuilder, Workbench
from armnb.widgets.graph.groups import Group
from armnb.widgets.graph.outline import Outline
from armnb.widgets.graph.scene import scene
from support import shared

TIMES = "\N{MULTIPLICATION SIGN}"


def nameless_residual_network(blocks):
    """Every third block has no shortcut, and no name tells where a block begins."""
    net, rng = armnb.Network(), random.Random(1)

    def add(layer, *operands):
        return net.add(layer, *operands, name=f"n{rng.getrandbits(40)}")

    x = add(layers.Softmax(), net.input("x", (1, 4, 4, 2)))
    for number in range(blocks):
        y = add(layers.DepthwiseConvolution2d(), x, net.constant(np.ones((1, 1, 1, 2))))
        y = add(layers.Convolution2d(), add(layers.Activation("ReLu"), y), net.constant(np.ones((2, 1, 1, 2))))
        x = add(layers.ElementwiseBinary("Add"), x, y) if number % 3 else y
    net.output(x)
    return net


def branching():
    branches = []
    for layer in layers.Softmax(), layers.Floor():
        branches.append(branch := armnb.Network("branch"))
        branch.output(branch.add(layer, branch.input("x", (3,)), name="work"))
    net = armnb.Network()
    x, flag = net.input("x", (3,)), net.input("flag", (), "bool")
    net.output(net.add(layers.If(*branches), flag, x, name="choice"))
    return net


def titles(builder):
    return [box["title"] for box in builder._scene["boxes"]]


def test_blocks_that_repeat_fold_without_names():
    builder = GraphBuilder(nameless_residual_network(6))
    assert titles(builder) == ["Input", "Softmax", f"6 {TIMES} block", "Output"]
    builder._on_fold(builder._scene["boxes"][2]["id"], unfold=True)
    assert [len(box["layers"]) for box in builder._scene["boxes"][2:-1]] == [3, 4, 4, 3, 4, 4]


def test_an_edit_keeps_the_folding_and_shows_what_is_new():
    builder = GraphBuilder(nameless_residual_network(9))
    builder._on_edit("add", kind="Floor", variant="", after="x", into=None)
    assert titles(builder) == ["Input", "Floor", "Softmax", f"9 {TIMES} block", "Output"]


@pytest.mark.parametrize(
    "name",
    [
        "blazeface_float16.tflite",
        "hand_landmark_float16.tflite",
        "resnet8_int8.tflite",
        "squeezenet_qdq_int8.onnx",
        "ultraface_rfb_320_float32.onnx",
    ],
)
def test_a_real_model_opens_whole_and_readable(name):
    builder = GraphBuilder(shared(f"models/{name}"))
    boxes, (width, height) = builder._scene["boxes"], builder._scene["size"]
    net, across = builder.network, [box["x"] for box in boxes]
    assert [box["title"] for box in boxes if box["family"] == "end"] == [
        *["Input"] * len(net.inputs),
        *["Output"] * len(net.outputs),
    ]
    assert len(boxes) <= 40
    ten_pixel_letters = 10 / 12
    assert (max(box["y"] for box in boxes) + height) * ten_pixel_letters < builder.height
    assert (max(across) - min(across) + width) * ten_pixel_letters < 812


@pytest.mark.parametrize("name", ["squeezenet_qdq_int8.onnx", "ultraface_rfb_320_float32.onnx"])
def test_the_boxes_are_the_files_own_operators(name):
    import onnx

    path = shared(f"models/{name}")
    operators = [node.op_type for node in onnx.load(path).graph.node]
    builder = GraphBuilder(path)
    builder._on_fold(None, unfold=True)
    assert titles(builder).count("Transpose") == operators.count("Transpose")
    assert sum("Convolution" in title for title in titles(builder)) == operators.count("Conv")
    assert not {"Quantize", "Dequantize"} & set(titles(builder))


def test_a_layer_is_deleted_with_its_helpers_and_added_behind_them():
    builder = GraphBuilder(shared("models/mnist_float32.onnx"))
    builder._on_edit("add", kind="Floor", variant="", after="Convolution28", into=None)
    assert builder.workspace.sketch.build.nodes["floor"].output.shape == (1, 8, 28, 28)  # as the file has it
    builder._on_edit("remove", layer="Pooling66")
    assert not [name for name in builder.workspace.sketch.items if name.startswith("Pooling66")]


@pytest.mark.parametrize("seed", range(12))
def test_any_folding_of_any_graph_shows_each_layer_once_and_a_straight_trunk(seed):
    rng, net = random.Random(seed), armnb.Network()
    tensors = [net.input(f"x{number}", (2,)) for number in range(rng.choice([1, 2, 7]))]
    for number in range(rng.randrange(5, 90)):
        operands = [rng.choice(tensors[-reach:]) for reach in rng.choice([[1], [1], [2], [1, 4], [1, 50]])]
        layer = (
            layers.ElementwiseBinary("Add") if len(operands) == 2 else rng.choice([layers.Softmax(), layers.Floor()])
        )
        tensors.append(net.add(layer, *operands, name=f"{rng.choice(['', f'm{number // 7}/'])}n{number}"))
    net.output(tensors[-1])
    outline = Outline(Sketch(net), 620)
    for _ in range(4):
        drawn = scene(outline, None)
        boxes = drawn["boxes"]
        assert sorted(name for box in boxes for name, _ in box["layers"]) == sorted(node.name for node in net.nodes)
        box_of = {name: box for box in boxes for name, _ in box["layers"]}
        for name, item in outline.items.items():
            for link in item.links:
                assert box_of[link.layer] is box_of[name] or box_of[link.layer]["y"] < box_of[name]["y"]
        for a, b in pairwise(sorted(boxes, key=lambda box: (box["y"], box["x"]))):
            assert a["y"] != b["y"] or b["x"] - a["x"] > drawn["size"][0]
        folded = [part.key for part in outline.visible() if isinstance(part, Group)]
        outline.fold(rng.choice(folded) if folded else None, unfold=True)


def test_the_trunk_of_a_deep_model_is_straight():
    builder = GraphBuilder(shared("models/blazeface_float16.tflite"))
    builder._on_fold(None, unfold=True)
    assert {box["x"] for box in builder._scene["boxes"] if box["title"].startswith(("Depthwise", "Elementwise"))} == {0}


def test_a_network_inside_a_layer_is_opened_coloured_and_only_shown():
    bench = Workbench(branching(), [np.ones(3, "float32"), np.array(True)]).run(runs=3)
    builder, workloads = bench.builder, bench.profile.workloads
    assert "If" not in [kind for kind, *_ in builder._palette]
    (if_box,) = (box for box in builder._scene["boxes"] if box["id"] == "choice")
    assert if_box["note"] == duration(workloads.median_us[workloads.layer.str.startswith("choice")].sum())
    builder.selected = "choice"
    assert (builder._form["inner"], builder._form["fields"]) == (["then_branch", "else_branch"], [])

    bench.timeline.select("choice/then_branch/work")
    assert set(bench.timeline.selection.parent) == {"choice"}
    assert (builder._status["path"], builder._status["editable"]) == (["choice: then_branch"], False)
    assert [(box["title"], box["name"]) for box in builder._scene["boxes"]][1] == ("Softmax", "work")
    builder._on_leave(0)
    builder._on_enter("choice", "else_branch")
    assert titles(builder) == ["Input", "Floor", "Output"]


def test_a_network_with_branches_is_copied_as_python(tmp_path):
    exec(GraphBuilder(branching()).to_python(tmp_path), made := {})
    model, x = armnb.compile(made["net"]), np.full(3, 1.5, "float32")
    np.testing.assert_allclose([model(x, np.array(True)), model(x, np.array(False))], [[1 / 3] * 3, [1] * 3], 1e-6)


def test_every_other_name_belongs_to_a_layer():
    assert OTHER_NAMES.keys() <= {f"{kind} {variant}".strip() for kind, variant, _ in palette()}
