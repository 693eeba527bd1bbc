"""How soon a graph is drawn, and how smoothly a timeline pans, in JupyterLab. Usage: widgets.py [MODEL ...]"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.browser import jupyterlab

TIMELINE = """
net = armnb.Network()
x = net.input("x", (256,))
for _ in range(100):
    x = net.add(armnb.layers.Softmax(), x)
net.output(x)
armnb.widgets.Timeline(armnb.compile(net).profile(runs=1000))
"""
PAN = """async canvas => {
    const frames = [];
    for (let turn = 0, before = await new Promise(requestAnimationFrame); turn < 120; turn++) {
        const { right, top } = canvas.getBoundingClientRect();
        const deltaX = turn % 20 < 10 ? 5 : -5;
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaX, clientX: right, clientY: top }));
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - before);
        before = now;
    }
    return frames;
}"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab:
        lab.new("import armnb, armnb.widgets", "pass")
        for path in map(Path, sys.argv[1:]):
            lab.python(f"exec({f'net = armnb.load({str(path.resolve())!r})'!r})")
            start = time.perf_counter()
            builder = lab.show("armnb.widgets.GraphBuilder(net)")
            expect(builder.locator(".box").first).to_be_visible()
            drawn = time.perf_counter()
            builder.get_by_role("button", name="Unfold all").click()
            builder.locator(".box.group").first.wait_for(state="detached")
            unfolded = f"all {builder.locator('.box').count()} layers in {time.perf_counter() - drawn:.2f} s more"
            print(f"{path.name}: drawn in {drawn - start:.2f} s; {unfolded}")
        timeline = lab.show(TIMELINE)
        timeline.get_by_role("button", name="All", exact=True).click()
        frames = timeline.locator(".lanes").evaluate(PAN)
        print(f"Panning over 100,000 executions, all in sight: {1000 / statistics.mean(frames):.0f} frames a second")


if __name__ == "__main__":
    main()
