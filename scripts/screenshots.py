"""Takes the manual's screenshots in a real JupyterLab, in both themes. Needs Chromium and the development tools."""

import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from support.browser import jupyterlab  # noqa: E402

PRELUDE = '''
import numpy as np

import armnb
from armnb.widgets import LayerTests, Timeline, Workbench

net = armnb.examples.mobilenet_v2()


def undisturbed(measure):
    for _ in range(300):
        if not (result := measure()).is_busy:
            return result
    raise RuntimeError("the machine is too busy for a picture of a measurement")


class Careless(armnb.Backend):
    """It compares the stored bytes, and forgets their scales."""

    def declines(self, node):
        return None if node.inputs[0].dtype == "uint8" else "it has only uint8"

    def compute(self, node, a, b):
        return a < b
'''


def workbench(lab):
    bench = lab.show("bench = Workbench(net); bench.builder.height = 480; bench")
    lab.python("undisturbed(lambda: bench.run(threads=1).profile).name")
    expect(bench.locator(".lanes")).to_be_visible()
    bench.get_by_label("Find a layer").fill("b1_expand")
    bench.get_by_label("Find a layer").press("Enter")
    expect(bench.locator(".roofline .chosen")).to_be_visible()
    bench.get_by_label("Find a layer").fill("")
    return bench


def changes(lab):
    timeline = lab.show(
        "int8 = armnb.quantize(net, [np.random.default_rng(0).random(net.inputs[0].shape, 'float32')])\n"
        "models = [armnb.compile(each, threads=1) for each in (net, int8)]\n"
        "Timeline(undisturbed(lambda: armnb.compare(*models, seconds=0.3)))"
    )
    timeline.locator(".ranking tbody tr").first.click()
    timeline.get_by_role("button", name="One inference").click()
    return timeline


def layer_tests(lab):
    tests = lab.show(
        "LayerTests('Less{Simple,Broadcast1dVector,DifferentScales}{,Float16,Uint8}Test', ['CpuAcc', Careless])"
    )
    tests.locator("button.main").click()
    tests.locator(".matrix .failed").click()
    expect(tests.locator(".first").first).to_be_visible()
    return tests


def main():
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab:
        lab.page.set_viewport_size({"width": 1200, "height": 1700})
        lab.new(PRELUDE, "pass")
        for theme in "Light", "Dark":
            lab.theme(theme)
            for scene in workbench, changes, layer_tests:
                path = ROOT / "docs/images" / f"{scene.__name__.replace('_', '-')}-{theme.lower()}.png"
                scene(lab).screenshot(path=path)
                Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    main()
