"""The widgets as a user meets them: in JupyterLab, in Chromium, by pointer and by keys."""

import re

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
    widget.get_by_label(label, exact=True).fill(text)
    widget.get_by_label(label, exact=True).press("Enter")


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
    expect(bench.get_by_role("alert")).to_contain_text("first mend or delete layer 'convolution2d'")

    for count, (source, target) in enumerate([("input", "convolution2d"), ("convolution2d", "abs")], 1):
        press(bench, "Fit")
        box(bench, source).locator(".port.out").drag_to(box(bench, target).locator("rect"))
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
    expect(timeline.get_by_label("Lanes")).to_be_disabled()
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
        expect(bench.locator(".box.chosen text").nth(2)).to_have_text(re.compile(f"^{re.escape(name[:5])}"))
        expect(bench.get_by_label("name", exact=True)).to_have_value(name)
    bench.get_by_text("Layer tests").click()
    bench.get_by_label("Name", exact=True).fill("<img")
    bench.locator(".matrix button").first.click()
    expect(bench.locator(".case h3")).to_contain_text(HOSTILE[0])
    expect(bench.locator(".armnb-view img, mjx-container")).to_have_count(0)
