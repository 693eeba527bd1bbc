"""Measures in JupyterLab how soon and how readably a graph is drawn, and how smoothly a timeline pans."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.browser import chosen_browser, jupyterlab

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
SIGHT = """graph => {
    const [canvas, boxes] = [graph.getBoundingClientRect(), [...graph.querySelectorAll(".box .face")]];
    const isInSight = ({ left, top, right, bottom }) =>
        left >= canvas.left && right <= canvas.right &&
        top >= canvas.top && bottom <= Math.min(canvas.bottom, innerHeight);
    const name = graph.querySelector(".name");
    return {
        boxes: boxes.length,
        hidden: boxes.filter((box) => !isInSight(box.getBoundingClientRect())).length,
        letters: parseFloat(getComputedStyle(name).fontSize) * name.getScreenCTM().a,
    };
}"""


def open_model(lab, path, pictures):
    """Time a GraphBuilder from running its cell to the drawing, and measure what is then in sight."""
    lab.python(f"exec({f'net = armnb.load({str(path.resolve())!r})'!r})")
    start = time.perf_counter()
    builder = lab.show("armnb.widgets.GraphBuilder(net)")
    expect(builder.locator(".box").first).to_be_visible()
    drawn = time.perf_counter() - start

    builder.evaluate("output => output.scrollIntoView()")
    lab.page.wait_for_timeout(500)
    sight = builder.locator(".graph").evaluate(SIGHT)
    if pictures:
        lab.page.screenshot(path=pictures / f"{path.stem}.png")
    report = (
        f"{path.name}: drawn in {drawn:.2f} s; {sight['boxes']} boxes, {sight['hidden']} out of sight, "
        f"letters of {sight['letters']:.1f} px"
    )
    if builder.locator(".box.group").count():
        start = time.perf_counter()
        builder.get_by_role("button", name="Unfold all").click()
        builder.locator(".box.group").first.wait_for(state="detached")
        report += f"; unfolded to {builder.locator('.box').count()} boxes in {time.perf_counter() - start:.2f} s"
    print(report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--pictures", type=Path, help="a folder for a screenshot of each model as it opens")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder), chosen_browser()) as lab:
        lab.page.set_viewport_size({"width": 1400, "height": 900})
        lab.command("application:toggle-left-area")  # with the file browser, as JupyterLab starts
        lab.new("import armnb, armnb.widgets", "pass")
        lab.show("armnb.widgets.GraphBuilder()")  # the first widget also waits for the imports
        for path in arguments.models:
            open_model(lab, path, arguments.pictures)
        timeline = lab.show(TIMELINE)
        timeline.get_by_role("button", name="All", exact=True).click()
        frames = timeline.locator(".lanes").evaluate(PAN)
        print(f"Panning over 100,000 executions, all in sight: {1000 / statistics.mean(frames):.0f} frames a second")


if __name__ == "__main__":
    main()
