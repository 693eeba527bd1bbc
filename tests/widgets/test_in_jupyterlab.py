"""The widgets as a user meets them: in JupyterLab, in a real browser, by pointer and by keys."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import armnb
from support import shared
from support.browser import chosen_browser, jupyterlab
from support.profiles import HOSTILE

PRELUDE = "import time, armnb, numpy as np\nfrom armnb.widgets import *\ndigits = armnb.examples.digits()"
CASES = "*{Simple,Broadcast1Element,Broadcast1dVector}{,Float16,Uint8}Test"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab"), chosen_browser()) as lab:
        lab.new(PRELUDE, "pass")
        yield lab


@pytest.fixture
def lab(started):
    yield started
    complaints, started.complaints[:] = list(started.complaints), []
    assert complaints == []


def box(widget, layer):
    return widget.locator(f'.box[data-id="{layer}"]')


def press(widget, name):
    widget.get_by_role("button", name=name, exact=True).click()


def type_in(widget, label, text):
    widget.get_by_label(label, exact=True).click()
    widget.page.keyboard.press("Control+a")
    widget.page.keyboard.type(text)
    widget.page.keyboard.press("Enter")


def test_build_by_pointing_alone_and_run(lab):
    bench = lab.show("bench = Workbench(armnb.Network()); bench")
    for entry, name in (
        ("Input", "input"),
        ("Convolution2d", "convolution2d"),
        ("Abs ElementwiseUnary", "abs"),
        ("Output", "output"),
    ):
        bench.locator(".graph").click(position={"x": 5, "y": 5})  # with nothing chosen, a new layer stands alone
        press(bench.locator(".palette"), entry)
        expect(box(bench, name)).to_have_class(re.compile("chosen"))
    expect(box(bench, "abs")).to_contain_text("operand x is not connected")
    press(bench, "Run")
    expect(bench.get_by_role("alert")).to_contain_text("first fix or delete layer 'convolution2d'")

    for count, (source, target) in enumerate([("input", "convolution2d"), ("convolution2d", "abs")], 1):
        press(bench, "Fit")
        box(bench, source).locator(".port.out").drag_to(box(bench, target).locator(".face"))
        expect(bench.locator(".edge")).to_have_count(count)
    press(bench, "Fit")
    box(bench, "abs").locator(".port.out").click()
    box(bench, "output").click()
    expect(bench.locator(".shape")).to_have_text(["float32 [1, 8, 8, 3]", *["float32 [1, 6, 6, 8]"] * 2])

    bench.get_by_label("optimize").uncheck()
    press(bench, "Run")
    expect(bench.locator(".lanes")).to_be_visible()
    executed = lab.python("bench.profile.executions.query('inference == 0').type.tolist()")
    assert executed == ["Input", "Constant", "Constant", "Convolution2d", "ElementwiseUnary", "Output"]

    bench.get_by_label("Engine").select_option("onnxruntime")
    press(bench, "Run")
    expect(bench).to_contain_text("CPUExecutionProvider")


def test_edit_mend_insert_delete_and_undo(lab):
    builder = lab.show("eye = np.eye(512, 10); builder = GraphBuilder(digits); builder")
    box(builder, "conv2").click()
    type_in(builder, "stride", "0")
    expect(builder.locator(".form .problem")).to_contain_text("stride must be an integer of at least 1")
    expect(box(builder, "conv2")).to_have_class(re.compile("wrong"))
    type_in(builder, "stride", "1")
    expect(builder.locator(".wrong")).to_have_count(0)

    builder.locator(".edge .reach").first.click(force=True)
    type_in(builder, "Add a layer", "tanh")
    expect(box(builder, "tanh")).to_be_visible()
    assert lab.python("[node.name for node in builder.network.nodes][:2]") == ["image", "tanh"]
    builder.locator(".graph").press("Delete")
    expect(box(builder, "tanh")).to_have_count(0)
    builder.locator(".graph").press("Control+z")
    expect(box(builder, "tanh")).to_be_visible()

    type_in(builder, "Find a layer", "fullyconn")
    builder.get_by_label("weights", exact=True).select_option("array eye")
    expect(builder.locator(".form .problem")).to_contain_text("bias must have shape [512]")
    builder.get_by_label("transpose_weights").select_option("False")
    expect(builder.locator(".wrong")).to_have_count(0)
    builder.get_by_label("bias", exact=True).select_option("typed values")
    type_in(builder, "bias values", str(list(range(10))))
    expect(builder.get_by_label("bias", exact=True)).to_have_value("given constant")
    assert lab.python("builder.network.nodes[-3].inputs[2].value.tolist()") == list(range(10))
    press(builder, "Copy as Python")
    expect(builder.get_by_role("status")).to_have_text(re.compile("Copied|Ctrl.C"))
    code = builder.get_by_label("Python").input_value()
    assert lab.python(f"(exec({code!r}, made := {{}}), made['net'].summary().equals(builder.network.summary()))[1]")


def test_the_keyboard_alone(lab):
    builder, keys = lab.show("builder = GraphBuilder(digits); builder"), lab.page.keyboard
    builder.locator(".graph").focus()
    for layer in "image", "conv1":
        keys.press("ArrowDown")
        expect(builder.get_by_label("name", exact=True)).to_have_value(layer)
    keys.press("Enter")
    keys.press("Control+a")
    keys.type("dd a b")  # JupyterLab's own shortcuts, which would delete and add cells
    keys.press("Tab")
    expect(box(builder, "dd a b")).to_be_visible()
    expect(builder.get_by_label("stride")).to_be_focused()
    expect(lab.page.locator(".jp-NotebookPanel:visible .jp-Cell")).to_have_count(2)


def test_upload_in_pieces_save_and_open(lab, tmp_path):
    builder = lab.show("builder = GraphBuilder(); builder")
    armnb.examples.mobilenet_v2(32).save(tmp_path / "large.armnb")  # above the 10 MiB of one message
    (tmp_path / "page.onnx").write_text("<html>")
    builder.locator("[type=file]").set_input_files(tmp_path / "page.onnx")
    expect(builder.get_by_role("alert")).to_contain_text("page.onnx is not a model")
    builder.locator("[type=file]").set_input_files(tmp_path / "large.armnb")
    builder.locator(".box.group").first.click()
    expect(box(builder, "b0_depthwise")).to_be_visible()
    builder.get_by_label("File").fill("copy")
    press(builder, "Save")
    expect(builder.get_by_role("status")).to_have_text("Saved copy.armnb")
    assert armnb.load(lab.folder / "copy.armnb").summary().equals(armnb.examples.mobilenet_v2(32).summary())


def test_run_the_54_comparisons_and_open_one(lab):
    tests = lab.show("tests = LayerTests(); tests")
    tests.get_by_label("Name").fill(CASES)
    tests.get_by_label("Layer", exact=True).select_option("Comparison")
    press(tests, "Run 54")
    expect(tests.get_by_role("status")).to_have_text("108 passed, 0 failed, 0 unsupported")
    assert lab.python("tests.results.groupby('status').test.nunique().to_dict()") == {"passed": 54}

    tests.locator('[data-test="LessBroadcast1ElementTest"]').first.click()
    actual = tests.locator("figure", has_text="actual").locator("td")
    expect(actual).to_have_text(["True"] * 2 + ["False"] * 6)
    type_in(tests, "input1[0, 0, 0, 0]", "8")
    expect(actual).to_have_text(["True"] * 7 + ["False"])


def test_a_mismatch_is_marked_and_a_run_can_be_stopped(lab):
    tests = lab.show(
        "class Slow(armnb.Backend):\n"
        "    def declines(self, node): time.sleep(0.2)\n"
        "    def compute(self, node, x): return x\n"
        "tests = LayerTests('Abs', Slow); tests"
    )
    tests.locator("button.main").click()
    press(tests, "Stop")
    expect(tests.get_by_role("status")).to_contain_text("stopped at")
    case = armnb.layertests.case(name := armnb.layertests.names("Abs")[0])
    first_negative = next(x for x in case.inputs.popitem()[1].flat if x < 0)
    tests.locator(f'[data-test="{name}"]').click()
    expect(tests.locator("figure", has_text="actual").locator(".first")).to_have_text(f"{first_negative:.6g}")


def test_zoom_a_timeline_and_choose_a_workload(lab):
    timeline = lab.show(
        "profile = armnb.compile(digits, threads=1).profile(np.ones((64, 8, 8, 1)))\n"
        "timeline = Timeline(profile); timeline"
    )
    lanes, mouse = timeline.locator(".lanes"), lab.page.mouse

    def view_after(action):
        before = lanes.get_attribute("data-from")
        action()
        expect(lanes).not_to_have_attribute("data-from", before)
        return float(lanes.get_attribute("data-from")), float(lanes.get_attribute("data-to"))

    expect(lanes).to_have_attribute("data-to", re.compile(r"\d"))
    lanes.hover(position={"x": 600, "y": 58})
    start, end = view_after(lambda: mouse.wheel(0, -400))
    assert 0 < end - start < lab.python("profile.latency_us") / 2
    moved = view_after(
        lambda: lanes.drag_to(lanes, source_position={"x": 600, "y": 58}, target_position={"x": 500, "y": 58})
    )
    assert moved[0] > start
    assert moved[1] - moved[0] == pytest.approx(end - start)

    lanes.click(position={"x": 600, "y": 58})
    expect(timeline.locator(".details")).to_contain_text(lab.python("profile.workloads.kernel[1]"))
    expect(timeline.locator(".roofline .chosen")).to_be_visible()
    assert lab.python("timeline.selection.layer.tolist()") == ["conv2"] * 20
    type_in(timeline, "Inference", "7")
    lanes.press("ArrowDown")
    expect(timeline.locator(".details h3")).to_have_text("pool")
    assert lab.python("timeline.selection.layer.iloc[0]") == "pool"


def test_an_imported_profile_against_ours(lab):
    timeline = lab.show(
        f"Timeline({str(shared('samples/armnn-23.08-executenetwork.log'))!r}, armnb.compile(digits).profile())"
    )
    expect(timeline.get_by_label("Show").locator("option")).to_have_text(["workloads", "medians, end to end"])
    timeline.locator(".lanes").press("ArrowDown")
    expect(timeline.locator(".details section")).to_have_count(2)


def test_the_workbench_marks_a_layer_in_both(lab):
    bench = lab.show("bench = Workbench(); bench")
    bench.get_by_label("Model").first.select_option("example: digits in int8")
    expect(box(bench, "quantize")).to_be_visible()
    press(bench, "Run")
    expect(bench.get_by_label("Colour by")).to_have_value("time")
    box(bench, "relu1").click()
    expect(bench.locator(".details h3")).to_have_text("conv1+relu1")
    expect(box(bench, "relu1")).to_have_class(re.compile("chosen"))
    bench.locator(".lanes").press("ArrowDown")
    expect(box(bench, "conv2")).to_have_class(re.compile("chosen"))


def test_names_stay_text(lab):
    bench = lab.show(
        f"net = armnb.Network({HOSTILE[0]!r}); x = net.input('x', (3,))\n"
        f"for name in {HOSTILE[:3]!r}: x = net.add(armnb.layers.Softmax(), x, name=name)\n"
        "net.output(x, name); armnb.layertests.register(net.name, net, np.ones(3)); Workbench(net).run()"
    )
    for name in HOSTILE[:3]:
        bench.locator(".lanes").press("ArrowDown")
        expect(bench.locator(".details h3")).to_have_text(name)
        expect(bench.locator(".box.chosen .name")).to_have_text(re.compile(f"^{re.escape(name[:5])}"))
        expect(bench.get_by_label("name", exact=True)).to_have_value(name)
    bench.get_by_text("Layer tests").click()
    bench.get_by_label("Name", exact=True).fill("<img")
    bench.locator(".matrix button").first.click()
    expect(bench.locator(".case h3")).to_contain_text(HOSTILE[0])
    expect(bench.locator(".armnb-view img, mjx-container")).to_have_count(0)


def test_typing_goes_where_it_is_meant(lab):
    builder, keys = lab.show("builder = GraphBuilder(digits); builder"), lab.page.keyboard
    box(builder, "conv2").click()
    builder.get_by_label("dilation").click()
    keys.press("Control+a")
    keys.type("2x2")
    keys.press("Tab")
    expect(builder.get_by_role("button", name="Undo")).to_be_enabled()  # Python has sent the form anew
    keys.type("2")
    expect(builder.get_by_label("groups")).to_have_value("2")
    box(builder, "conv1").click()
    expect(builder.get_by_label("name", exact=True)).to_have_value("conv1")
    expect(box(builder, "conv2")).to_have_class(re.compile("wrong"))
    assert lab.python("builder.workspace.sketch.items['conv2'].texts") == {"dilation": "2x2", "groups": "2"}

    type_in(builder, "name", "conv2")
    expect(builder.get_by_role("alert")).to_contain_text("a name of its own")
    expect(builder.get_by_label("name", exact=True)).to_have_value("conv1")
    lab.page.wait_for_function("jupyterapp.shell.currentWidget.model.dirty")
    keys.press("Control+s")
    lab.wait_until(lambda: any("GraphBuilder(digits)" in path.read_text() for path in lab.folder.glob("test-*.ipynb")))


def test_the_palette_knows_other_frameworks_names(lab):
    builder = lab.show("GraphBuilder()")
    for typed, first in {
        "Division": "Div ElementwiseBinary",
        "Addition": "Add ElementwiseBinary",
        "conv2d": "Convolution2d",
        "maxpool": "Max Pooling2d",
        "relu6": "BoundedReLu Activation",
        "relu": "ReLu Activation",
        "Concatenate": "Concat",
        "DEPTHWISE_CONV_2D": "DepthwiseConvolution2d",
        "Linear": "FullyConnected",
    }.items():
        builder.get_by_label("Add a layer").fill(typed)
        expect(builder.locator(".entries button").first).to_have_text(first)


def is_within(inner, outer):
    a, b = inner.bounding_box(), outer.bounding_box()
    across = b["x"] <= a["x"] and a["x"] + a["width"] <= b["x"] + b["width"]
    return across and b["y"] <= a["y"] and a["y"] + a["height"] <= b["y"] + b["height"]


def test_find_fold_and_travel_in_a_large_graph(lab):
    builder, keys = lab.show("large = armnb.examples.mobilenet_v2(32); GraphBuilder(large)"), lab.page.keyboard
    graph, chosen, minimap = (builder.locator(each) for each in (".graph", ".box.chosen", ".minimap"))
    expect(builder.locator(".box.end")).to_have_count(2)
    expect(minimap).to_be_hidden()
    type_in(builder, "Find a layer", "b1")  # the group's exact title comes before b1_expand and b10
    expect(chosen.locator(".title")).to_have_text("▸ b1")
    keys.press("Escape")
    keys.press("Enter")
    expect(chosen).to_have_attribute("data-id", "b1_expand")
    keys.press("ArrowDown")
    expect(builder.get_by_label("name", exact=True)).to_have_value("b1_expand_relu")
    keys.press("u")
    expect(chosen.locator(".title")).to_have_text("▸ b1")

    press(builder, "Unfold all")
    expect(builder.locator(".box.group")).to_have_count(0)
    assert not is_within(builder.locator(".box.end").last, graph)
    minimap.click(position={"x": 30, "y": minimap.bounding_box()["height"] - 4})
    assert is_within(builder.locator(".box.end").last, graph)
    press(builder, "Fold all")
    expect(builder.locator(".bracket")).to_have_count(0)
    assert all(is_within(end, graph) for end in builder.locator(".box.end").all())


def test_the_canvas_resizes_fills_the_window_and_survives_an_undone_open(lab):
    builder, page = (
        lab.show("large = armnb.examples.mobilenet_v2(32); builder = GraphBuilder(digits); builder"),
        lab.page,
    )
    graph = builder.locator(".graph")
    builder.locator(".grip").hover()
    grip = builder.locator(".grip").bounding_box()
    page.mouse.down()
    page.mouse.move(grip["x"] + 300, grip["y"] + grip["height"] / 2 + 100, steps=3)
    page.mouse.up()
    lab.wait_until(lambda: lab.python("builder.height") == pytest.approx(720, abs=1))
    press(builder, "Fill window")
    lab.wait_until(lambda: graph.bounding_box()["height"] > page.viewport_size["height"] - 100)
    page.keyboard.press("Escape")
    lab.wait_until(lambda: graph.bounding_box()["height"] < 730)

    lab.python("large.save('other.armnb')")
    type_in(builder, "File", "other.armnb")
    type_in(builder, "Find a layer", "stem")
    expect(box(builder, "stem")).to_be_visible()
    type_in(builder, "Find a layer", "b16_project")
    expect(box(builder, "b16_project")).to_have_class(re.compile("chosen"))
    press(builder, "Undo")
    expect(box(builder, "conv1")).to_be_visible()
    assert all(is_within(each, graph) for each in builder.locator(".box").all())


def test_a_finding_a_box_a_lane_a_dot_and_a_row_choose_the_same_layer(lab):
    bench = lab.show("bench = Workbench(digits, np.ones((64, 8, 8, 1))).run(threads=1); bench")

    def expect_chosen(layer, workload):
        expect(bench.locator(".box.chosen")).to_have_attribute("data-id", layer)
        expect(bench.locator(".details h3")).to_have_text(workload)
        expect(bench.locator(".roofline .chosen")).to_have_attribute("data-workload", workload)
        expect(bench.locator(".ranking .chosen button")).to_have_text(workload)

    bench.locator(".findings li", has_text="Fusion").locator("button").click()
    example = bench.locator(".findings li", has_text="Fusion").locator(".chosen").inner_text()
    expect_chosen(example.partition("+")[0], example)
    bench.locator(".ranking tr", has_text="softmax").click()
    expect_chosen("softmax", "softmax")
    bench.locator('.roofline [data-workload="pool"]').click()
    expect_chosen("pool", "pool")
    bench.locator(".lanes").click(position={"x": 100, "y": 34})
    expect_chosen("conv1", "conv1+relu1")
    box(bench, "relu2").click()
    expect_chosen("relu2", "conv2+relu2")
    assert lab.python("[bench.builder.selected, bench.timeline.selected]") == ["relu2", "relu2"]


def test_names_of_thin_lanes_and_a_stretch_that_ends_over_the_names(lab):
    timeline = lab.show(
        f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
        "from support.profiles import made_up\n"
        "times = np.ones((3, 110)); times[:, 50] = 100\n"
        "timeline = Timeline(made_up(times, [f'w{number}' for number in range(110)])); timeline"
    )
    lanes, page = timeline.locator(".lanes"), lab.page
    expect(lanes).to_have_attribute("data-to", re.compile(r"\d"))
    middle_of_slowest = 22 + 50.5 * 3  # under the axis, in lanes of 3 pixels
    lanes.click(position={"x": 175, "y": middle_of_slowest + 4})
    expect(timeline.locator(".details h3")).to_have_text("w50")

    for key in "+", "+", "+", "ArrowLeft":
        page.keyboard.press(key)
    lab.wait_until(lambda: 59 < float(lanes.get_attribute("data-from")) < 61)  # w49 ends at 50 µs, just out of sight
    page.keyboard.down("Shift")
    lanes.drag_to(lanes, source_position={"x": 600, "y": 90}, target_position={"x": 5, "y": 90})
    page.keyboard.up("Shift")
    expect(timeline.locator(".details")).to_contain_text("chosen; .selection")
    lab.wait_until(lambda: lab.python("timeline.selected") == "")
    assert lab.python("timeline.selection.layer.tolist()") == ["w50"]


def test_compare_two_runs_and_follow_the_largest_change(lab):
    bench = lab.show("bench = Workbench(digits); bench")
    press(bench, "Run")
    expect(bench.locator(".summary")).to_contain_text("an inference")
    bench.get_by_label("Backends").select_option(label="CpuRef")
    expect(bench.locator(".lanes")).to_have_count(0)
    type_in(bench, "Runs", "5")
    bench.get_by_label("Compare with").select_option(index=1)
    expect(bench.get_by_label("Colour by")).to_have_value("change in time")
    largest = lab.python("bench.comparison.layers.layer.tolist()")
    expect(bench.locator(".ranking button")).to_have_text(largest)
    expect(bench.locator(".summary button")).to_have_text(largest[:3])
    expect(bench.get_by_label("Show", exact=True)).to_have_value("medians")
    bench.locator(".ranking tbody tr").first.click()
    expect(bench.locator(".details h3")).to_contain_text(["a: ", "b: "])
    expect(box(bench, largest[0])).to_have_class(re.compile("chosen"))


def test_a_long_run_shows_progress_and_stops(lab):
    bench = lab.show("bench = Workbench(digits, np.ones((4000, 8, 8, 1))); bench")
    type_in(bench, "Runs", "0")
    expect(bench.get_by_label("Runs")).to_have_value("20")
    expect(bench.locator(".summary")).to_contain_text("an inference")
    type_in(bench, "Runs", "20000")
    expect(bench.locator(".work").first).to_contain_text("Timing 20000 runs")
    press(bench, "Stop")
    expect(bench.get_by_role("button", name="Run", exact=True)).to_be_enabled()
    assert lab.python("(bench.wait(), len(bench.profile.inferences))[1]") == 20


def test_a_layer_tests_inputs_are_exact_and_a_mismatch_is_in_sight(lab):
    tests = lab.show(
        "class OneOff(armnb.Backend):\n"
        "    def declines(self, node): return None\n"
        "    def compute(self, node, x): return np.where(x == 710, 0, abs(x))\n"
        "net = armnb.Network(); net.output(net.add(armnb.layers.ElementwiseUnary('Abs'), net.input('x', (60, 12))))\n"
        "armnb.layertests.register('Wide', net, np.arange(720.0).reshape(60, 12))\n"
        "tests = LayerTests('Wide', OneOff); tests.choose('Wide'); tests"
    )
    tests.get_by_label("Show as").select_option("tables")
    actual = tests.locator("figure", has_text="actual")
    expect(actual.locator(".first")).to_have_text("0")
    lab.wait_until(lambda: is_within(actual.locator(".first"), actual.locator(".scrolling")))

    type_in(tests, "x[0, 1]", "2.000001")
    expect(actual.locator("td").nth(1)).to_have_text("2.000001")
    type_in(tests, "x[0, 1]", "two")
    expect(tests.locator(".case h3")).to_have_text("Wide on OneOff: invalid input")
    expect(tests.get_by_label("x[0, 1]", exact=True)).to_have_value("two")
    expect(tests.get_by_label("Show as")).to_have_value("tables")


def brightness(element, style):
    """From 0 for black to 1 for white. A canvas reads any colour that CSS can write."""
    return element.evaluate(
        """(element, style) => {
            const pen = document.createElement("canvas").getContext("2d");
            pen.fillStyle = getComputedStyle(element)[style];
            pen.fillRect(0, 0, 1, 1);
            const [red, green, blue] = pen.getImageData(0, 0, 1, 1).data;
            return (red + green + blue) / 765;
        }""",
        style,
    )


def test_the_dark_theme_in_a_narrow_window(lab):
    page, usual = lab.page, lab.page.viewport_size
    lab.theme("Dark")
    page.set_viewport_size({"width": 760, "height": 1400})
    try:
        bench = lab.show("Workbench(digits).run()")
        box(bench, "conv2").click()
        expect(bench.get_by_label("stride")).to_be_visible()
        graph = bench.locator(".graph")
        assert graph.bounding_box()["width"] > 500
        assert all(is_within(each, graph) for each in bench.locator(".box").all())
        for view in bench.locator(".armnb-view").filter(visible=True).all():
            assert view.evaluate("view => view.scrollWidth <= view.clientWidth + 1")
        for layer in "image", "conv2":
            assert brightness(box(bench, layer).locator(".face"), "fill") < 0.4
            assert brightness(box(bench, layer).locator(".title"), "fill") > 0.8
        bench.get_by_label("Add a layer").click()
        press(bench.locator(".palette"), "Softmax")
        expect(box(bench, "softmax_2")).to_be_visible()
    finally:
        page.set_viewport_size(usual)
        lab.theme("Light")
