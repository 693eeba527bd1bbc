"""What the widgets hold and send, without a browser."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest

import armnb
from armnb.widgets import GraphBuilder, LayerTests, Timeline, Workbench
from support import conv_abs, shared
from support.profiles import HOSTILE, made_up


def boxes(builder):
    return {box["id"].partition("\n")[0]: box for box in builder._scene["boxes"]}


def test_weights_never_travel_to_the_browser():
    net, mark = armnb.Network(), np.float32(0.7654321)
    weights, bias = net.constant(np.full((300, 300), mark)), net.constant(np.full(300, mark))
    net.output(net.add(armnb.layers.FullyConnected(), net.input("x", (1, 300)), weights, bias, name="dense"))
    bench = Workbench(net).run(runs=1)
    bench.builder.selected = "dense"
    sent = pickle.dumps([bench.builder.get_state(), bench.timeline.get_state()])
    assert len(sent) < 200_000
    assert mark.tobytes() * 2 not in sent
    assert b"76543" not in sent


def test_a_large_graph_folds_by_name_and_unfolds_for_a_chosen_layer():
    builder = GraphBuilder(armnb.examples.mobilenet_v2(32))
    assert "16 \N{MULTIPLICATION SIGN} block" in [box["title"] for box in builder._scene["boxes"]]
    builder.selected = "b4_add"
    assert {"b3", "b4_expand", "b4_add", "b5"} <= boxes(builder).keys()
    assert builder._form["groups"][-1][1] == "b4"


@pytest.mark.parametrize("name", ["blazeface_float16.tflite", "ultraface_rfb_320_float32.onnx"])
def test_no_boxes_overlap_and_every_connection_is_drawn(name):
    builder = GraphBuilder(shared(f"models/{name}"))
    builder._on_view("with added layers")
    builder._on_fold(None, unfold=True)
    places = pd.DataFrame(builder._scene["boxes"]).sort_values("x")
    assert places.groupby("y").x.diff().min() > builder._scene["size"][0]
    reads = [tensor for node in builder.network.nodes for tensor in node.inputs if tensor.value is None]
    assert len(builder._scene["edges"]) == len(reads)


def test_colours_from_a_frame():
    builder = GraphBuilder(armnb.examples.digits())
    builder.color_by(pd.DataFrame({"layer": ["conv1", "conv2"], "cost": [1, 4], "fused": [("relu1",), ()]}), "cost")
    found = {name: (box.get("heat"), box.get("note")) for name, box in boxes(builder).items()}
    assert [found[name] for name in ("conv1", "relu1", "conv2", "pool")] == [
        (0.25, "1"),
        (0.25, "fused"),
        (1, "4"),
        (None, None),
    ]
    builder.color_by(pd.DataFrame({"owner": ["me", "you"]}, ["pool", "dense"]), "owner")
    assert boxes(builder)["pool"]["colour"] != boxes(builder)["dense"]["colour"]
    with pytest.raises(armnb.Error, match="names no layer"):
        builder.color_by(pd.DataFrame({"cost": [1]}), "cost")


@pytest.mark.parametrize(("colour", "note"), [("backend", "CpuAcc"), ("time", "s"), ("quantization error", "%")])
def test_measured_colours_last_until_the_next_edit(colour, note):
    builder = GraphBuilder(armnb.examples.digits(), armnb.examples.digit_images()[0][:9])
    builder._on_colour(colour)
    builder.wait()
    assert boxes(builder)["conv2"]["note"].endswith(note)
    builder._on_edit("remove", layer="softmax")
    assert "note" not in boxes(builder)["conv2"]


def test_the_optimized_graph_is_only_shown():
    net = conv_abs()[0]
    net.add(armnb.layers.Softmax(), net.inputs[0], name="dead")
    builder = GraphBuilder(net)
    builder.show_optimized()
    builder._receive(None, {"action": "edit", "edit": "remove", "layer": "Abs"}, [])
    assert "dead" not in boxes(builder)
    assert "cannot be edited" in builder.error
    assert builder.network is net


def test_saving_asks_before_it_replaces_and_never_drops_a_layer(tmp_path):
    builder, save = GraphBuilder(conv_abs()[0]), {"action": "save", "path": str(tmp_path / "mine")}
    (tmp_path / "mine.armnb").write_text("precious")
    for _ in range(2):
        for _ in range(2):
            builder._receive(None, save, [])
        assert (tmp_path / "mine.armnb").read_text() == "precious"
        builder._receive(None, save | {"replace": True}, [])
        assert len(armnb.load(tmp_path / "mine.armnb").nodes) == 6
        (tmp_path / "mine.armnb").write_text("precious")
    builder._receive(None, save | {"replace": True}, [])
    builder._on_edit("set", layer="Conv2d", field="groups", text="5")
    builder._receive(None, save, [])
    assert "first fix or delete layer 'Conv2d'" in builder.error
    assert len(armnb.load(tmp_path / "mine.armnb").nodes) == 6


def test_a_timelines_selection():
    a, b = made_up([[1, 10, 4]] * 2, fused=[(), ("relu",), ()]), made_up([[5, 6]], ["relu", "b"])
    timeline = Timeline(a)
    assert timeline.selection.empty
    timeline.select("relu")
    pd.testing.assert_frame_equal(timeline.selection, a.executions.query("layer == 'b'"))
    timeline._stretch = [[12, 1000.5]]
    assert timeline.selection[["inference", "layer"]].values.tolist() == [[0, "c"], [1, "a"]]
    timeline.show(a, b)
    timeline.select("b")
    assert timeline.selection[["profile", "layer"]].values.tolist() == [
        ["a", "b"],
        ["a", "b"],
        ["b", "relu"],
        ["b", "b"],
    ]


def test_layer_tests_from_python():
    tests = LayerTests("Div*{Int8,Uint8}Test").run()
    pd.testing.assert_frame_equal(tests.results, armnb.layertests.run("Div*{Int8,Uint8}Test"))
    assert set(tests.results.dtype) == {"int8", "uint8"}


@pytest.mark.filterwarnings("ignore:Glyph")
def test_each_widget_has_a_picture_and_a_repr_without_an_address():
    net = armnb.Network(HOSTILE[1])
    net.output(net.add(armnb.layers.Softmax(), net.input(HOSTILE[1], (3,)), name=HOSTILE[3]))
    profile = armnb.compile(net).profile()
    shown = [
        GraphBuilder(),
        GraphBuilder(net),
        LayerTests(),
        Timeline(profile),
        Timeline(profile, profile),
        Workbench(net),
    ]
    for widget in [*shown, LayerTests("AbsTest").run(), Workbench(net).run()]:
        data = widget._repr_mimebundle_()
        assert data["image/png"].startswith(b"\x89PNG")
        assert data["text/plain"] == f"<{type(widget).__name__}>"


def tell(widget, action, **fields):
    """Send a message as the browser does, and wait for its work."""
    widget._receive(None, {"action": action, **fields}, [])
    widget.wait()


def notes(builder):
    return {name: box["note"] for name, box in boxes(builder).items() if "note" in box}


@pytest.mark.parametrize(
    "change",
    [
        lambda builder: setattr(builder, "backends", ["CpuRef"]),
        lambda builder: setattr(builder, "inputs", np.ones((2, 8, 8, 1), "float32")),
        lambda builder: setattr(builder, "network", armnb.examples.digits("int8")),
        lambda builder: builder.set_constant("dense", "bias", np.zeros(10, "float32")),
    ],
    ids=["backends", "inputs", "network", "constant"],
)
def test_no_result_outlives_what_it_was_measured_on(change):
    bench = Workbench().run(runs=2)
    assert notes(bench.builder)
    assert bench.timeline._chart["findings"]
    change(bench.builder)
    assert (notes(bench.builder), bench.builder._status["colour"]) == ({}, "type")
    assert (bench.timeline._chart, bench._controls._bar["summary"]) == ({}, None)


def test_undoing_an_open_brings_back_the_model_its_inputs_and_its_results(tmp_path):
    images = np.ones((3, 8, 8, 1), "float32")
    armnb.examples.digits().save(path := tmp_path / "mine.armnb")
    (tmp_path / "bad.onnx").write_text("<html>")
    bench = Workbench(path, images).run(threads=1, runs=7, backends="CpuRef")
    bench.builder.color_by(bench.network.summary(), "operations")
    bar, before = dict(bench._controls._bar), notes(bench.builder)
    assert (bar["model"], bar["threads"], bar["runs"]) == (str(path), 1, 7)
    assert (bar["backend_choices"][bar["backends"]], bar["models"][0]) == ("CpuRef", str(path))

    tell(bench._controls, "choose", model=str(tmp_path / "bad.onnx"))
    assert "is not a model" in bench._controls.error
    with pytest.raises(armnb.Error, match="threads"):
        bench.run(threads=0)
    assert bench._controls._bar == bar

    tell(bench._controls, "choose", model="example: digits in int8")
    assert (bench._controls._bar["model"], bench.builder.inputs) == ("example: digits in int8", None)
    assert notes(bench.builder) == {}
    tell(bench.builder, "edit", edit="undo")
    assert (bench._controls._bar, notes(bench.builder)) == (bar, before)
    assert bench.builder.inputs is images
    assert bench.timeline.profiles == [bench.profile]


def test_a_run_that_ends_after_an_edit_is_not_shown():
    began, may_end = threading.Event(), threading.Event()

    class Waiting(armnb.Backend):
        def declines(self, node):
            began.set()
            may_end.wait()
            return "it only waits"

    bench = Workbench(backends=Waiting)
    bench._controls._receive(None, {"action": "run"}, [])
    began.wait()
    tell(bench.builder, "edit", edit="remove", layer="softmax")
    may_end.set()
    bench.wait()
    assert "softmax" in set(bench.profile.workloads.layer)
    assert (notes(bench.builder), bench.timeline.profiles) == ({}, [])


def test_the_colours_are_a_frame_in_which_fused_layers_count_once():
    builder = GraphBuilder(armnb.examples.digits())
    frame = pd.DataFrame({"layer": ["conv1", "gone"], "x_us": [3, -6], "fused": [("relu1",), ("conv2", "relu2")]})
    builder.color_by(frame, "x_us")
    assert builder.colors.values.tolist() == [
        ["conv1", 3, "conv1"],
        ["relu1", 3, "conv1"],
        ["conv2", -6, "conv2"],
        ["relu2", -6, "conv2"],
    ]
    assert notes(builder) == {"conv1": "3 µs", "relu1": "fused", "conv2": "-6 µs", "relu2": "fused"}
    assert [boxes(builder)[name]["heat"] for name in ("conv1", "conv2")] == [0.5, -1]


def test_the_table_of_changes_is_the_comparisons_frame():
    a, b = made_up([[10, 50, 4]] * 6), made_up([[12, 20, 9]] * 6, "abd")
    timeline = Timeline([a, b])
    rows, lanes = timeline._chart["changes"]["rows"], timeline._chart["lanes"]
    assert [(row["layer"], row["match"], row["difference_us"]) for row in rows] == [
        ("b", "both", -30),
        ("d", "only b", 9),
        ("c", "only a", -4),
        ("a", "both", 2),
    ]
    assert (rows[0]["ratio"], rows[1]["ratio"]) == (pytest.approx(0.4), None)
    assert [lanes[row["lane"]] for row in rows] == list("bdca")
    comparison = armnb.compare(a, b)
    assert Timeline(comparison).comparison is comparison
    with pytest.raises(armnb.Error, match="one profile or two, not 3"):
        Timeline([a, b, a])


def test_a_workbench_compares_two_runs_on_the_graph():
    bench = Workbench().run(runs=2)
    with pytest.raises(armnb.Error, match="nothing to compare"):
        bench.compare()
    first = bench.profile
    bench.run("CpuRef", runs=2).compare()
    assert bench.timeline.profiles == [first, bench.profile]
    colours = bench.builder.colors.query("layer == counted_at")
    assert colours.difference_us.sum() == pytest.approx(bench.comparison.layers.difference_us.sum())
    assert bench.run(runs=2).comparison is None


def test_a_finding_points_at_a_layer_whose_name_is_also_a_word():
    chart = Timeline(made_up([[1, 90, 5, 3]] * 6, ["is", "the", "time", "layer"]))._chart
    pieces = next(pieces for pieces in chart["findings"] if "slowest" in str(pieces))
    assert [piece[1] for piece in pieces if isinstance(piece, list)] == ["the", "time", "layer"]
    assert (pieces[0], pieces[4], pieces[6]) == ("", " (5%), ", " (3%).")


def test_backends_of_one_name_get_a_column_each():
    class Faulty(armnb.Backend):
        name = "CpuAcc"

        def declines(self, node):
            return None

        def compute(self, node, x):
            return x

    for results in (
        LayerTests("AbsTest", [Faulty, "CpuAcc"]).run().results,
        armnb.layertests.run("AbsTest", [Faulty, "CpuAcc"]),
    ):
        assert results[["backend", "status"]].values.tolist() == [["CpuAcc", "failed"], ["CpuAcc #2", "passed"]]


def test_layer_tests_are_found_by_their_layer():
    assert {layer for _, layer, _ in LayerTests("comparison")._listing["cases"]} == {"Comparison"}


def test_a_new_layer_goes_into_the_chain_and_a_dead_branch_is_marked():
    builder = GraphBuilder(armnb.examples.digits())
    tell(builder, "edit", edit="add", kind="Activation", variant="TanH", after="conv1", into=None)
    assert [node.name for node in builder.network.nodes if node.inputs][:3] == ["conv1", "tanh", "relu1"]
    assert not any(box["unused"] for box in boxes(builder).values())
    tell(builder, "edit", edit="connect", source=["conv1", 0], layer="relu1", place=0)
    assert [name for name, box in boxes(builder).items() if box["unused"]] == ["tanh"]


def test_a_constants_values_are_read_back_and_take_a_type():
    builder = GraphBuilder(armnb.examples.digits())
    builder.selected = "dense"
    typed = str([0.1, 2.000001, *[1.0] * 8])
    tell(builder, "edit", edit="values", layer="dense", place=2, text=typed)
    assert builder._form["operands"][2]["values"] == typed
    tell(builder, "edit", edit="values", layer="dense", place=2, text=typed, dtype="int32")
    assert "int32 cannot hold" in builder.error
    tell(builder, "edit", edit="values", layer="dense", place=2, text=typed, dtype="float16")
    assert builder._form["operands"][2]["dtype"] == "float16"


def test_a_field_that_is_sent_before_a_new_name_has_arrived():
    builder = GraphBuilder(armnb.examples.digits())
    tell(builder, "edit", edit="rename", layer="softmax", text="last")
    tell(builder, "edit", edit="set", layer="softmax", field="beta", text="2")
    assert next(node for node in builder.network.nodes if node.name == "last").layer.beta == 2
