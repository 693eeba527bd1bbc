import itertools
import shutil
from xml.etree import ElementTree

import pytest

import armnb
from armnb import layers
from armnb.display import drawing
from armnb.display.layout import lay_out
from support import conv_abs

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = '</text><script>document.title="ran"</script><img src=x onerror=alert(1)>\x00'


def texts(net):
    return [element.text for element in ElementTree.fromstring(net._repr_svg_()).iter(f"{SVG}text")]


def test_a_box_for_each_layer_with_its_weights_inside():
    shown = texts(conv_abs()[0])
    assert shown[4:8] == ["Convolution2d", "[3, 3, 3, 2]", "Conv2d", "float32 [1, 5, 5, 3]"]
    assert len(shown) == 4 * 4


def test_every_connection_is_drawn_and_nothing_overlaps():
    nodes = [node for node in armnb.examples.mobilenet_v2().nodes if node.layer.type != "Constant"]
    rows = lay_out(nodes, 100)

    def source(spot):
        return spot.node or source(spot.above[0])

    for row in rows:
        assert all(a.x + a.width / 2 < b.x - b.width / 2 for a, b in itertools.pairwise(row))
        for spot in filter(lambda spot: spot.node, row):
            assert [source(above).output for above in spot.above] == [t for t in spot.node.inputs if t.value is None]


def test_empty_and_very_large_networks(monkeypatch):
    assert texts(armnb.Network()) == ["no layers to draw yet"]
    monkeypatch.setattr(drawing, "MOST_LAYERS", 1)
    assert texts(conv_abs()[0])[-1] == "3 more layers: see summary()"


def test_in_a_browser_names_stay_text_and_labels_fit():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs the Chromium browser")
    from playwright.sync_api import sync_playwright

    net = armnb.examples.mobilenet_v2()
    net.add(layers.Softmax(), net.input(HOSTILE, (HOSTILE, 3)), name="W" * 300)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_content(net._repr_html_())
        _, picture = page.frames
        assert picture.locator("script, img").count() == 0
        boxes = picture.locator("g").evaluate_all(
            "groups => groups.map(g => [...g.querySelectorAll('rect, text')].map(part => part.getBBox())"
            ".map(box => [box.x, box.x + box.width]))"
        )
    assert len(boxes) > 100
    for (left, right), kind, weights, name, result in boxes:
        assert left < min(kind[0], name[0]) < max(kind[1], result[1]) < right
        assert name[1] < result[0]
        assert kind[1] < weights[0] or weights[0] == weights[1]
