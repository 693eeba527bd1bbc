"""What the widgets hold and send, without a browser."""

import pickle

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
    assert len(sent) < 120_000
    assert mark.tobytes() * 2 not in sent
    assert b"76543" not in sent


def test_a_large_graph_folds_by_name_and_unfolds_for_a_chosen_layer():
    builder = GraphBuilder(armnb.examples.mobilenet_v2(32))
    assert [name for name in boxes(builder) if name[0] == "b"] == [f"b{number}" for number in range(17)]
    builder.selected = "b4_add"
    assert {"b3", "b4_expand", "b4_add", "b5"} <= boxes(builder).keys()
    assert builder._form["groups"][0][1] == "b4"


@pytest.mark.parametrize("name", ["blazeface_float16.tflite", "ultraface_rfb_320_float32.onnx"])
def test_no_boxes_overlap_and_every_connection_is_drawn(name):
    builder = GraphBuilder(shared(f"models/{name}"))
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
    assert "first mend or delete layer 'Conv2d'" in builder.error
    assert len(armnb.load(tmp_path / "mine.armnb").nodes) == 6


def test_a_timelines_selection():
    a, b = made_up([[1, 10, 4]] * 2, fused=[(), ("relu",), ()]), made_up([[5, 6]], ["relu", "b"])
    timeline = Timeline(a)
    assert timeline.selection.empty
    timeline.select("relu")
    pd.testing.assert_frame_equal(timeline.selection, a.executions.query("layer == 'b'"))
    timeline._chosen = {"spans": [[12, 1000.5]]}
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
