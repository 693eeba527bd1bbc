"""A notebook is a record: what a widget last showed outlives its kernel."""

import lzma
import re
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from support.browser import chosen_browser, jupyterlab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab"), chosen_browser()) as started:
        yield started


def visible(page, selector):
    return page.locator(selector).filter(visible=True)


def assert_shows_the_run(page, runs):
    expect(visible(page, ".armnb-timeline h3").first).to_contain_text(f"median of {runs}")
    expect(visible(page, ".lanes")).to_have_attribute("data-to", re.compile(r"\d"))
    expect(visible(page, ".armnb-timeline")).to_have_count(1)
    expect(visible(page, ".offline").first).to_contain_text("run its cell again")
    expect(page.get_by_text(re.compile("model not found|Loading widget")).filter(visible=True)).to_have_count(0)


def run_and_wait_for_the_record(lab, runs):
    bench = lab.output
    bench.get_by_label("Runs").fill(str(runs))
    bench.get_by_role("button", name="Run", exact=True).click()
    expect(bench.locator(".armnb-timeline h3").first).to_contain_text(f"median of {runs}")
    lab.wait_for_record(f"median of {runs}")


def test_the_last_run_survives_reloading_restarting_reopening_and_exporting(lab):
    page, name = lab.page, lab.new("import armnb\narmnb.widgets.Workbench()")
    run_and_wait_for_the_record(lab, 7)
    expect(visible(page, ".armnb-record, .offline")).to_have_count(0)
    lab.output.get_by_label("Zoom in").click()
    zoomed = lab.output.locator(".graph > g").get_attribute("transform")
    lab.output.get_by_text("Layer tests").click()
    lab.output.get_by_label("Type", exact=True).select_option("int8")
    lab.output.get_by_label("Name", exact=True).press_sequentially("comparison")
    lab.output.get_by_role("tab", name="Model").click()
    lab.wait_for_record('"pattern": "comparison"')
    lab.wait_for_record('"isFitted": false')
    first_picture = lab.saved(name).cells[0].outputs[1].data["image/png"]

    lab.reload(name)
    expect(lab.output.get_by_label("Runs")).to_have_value("7")
    expect(lab.output.locator(".graph > g")).to_have_attribute("transform", zoomed)
    lab.output.get_by_text("Layer tests").click()
    expect(lab.output.get_by_label("Type", exact=True)).to_have_value("int8")
    expect(lab.output.get_by_label("Name", exact=True)).to_have_value("comparison")
    lab.output.get_by_role("tab", name="Model").click()
    run_and_wait_for_the_record(lab, 9)
    lab.restart()
    assert_shows_the_run(page, 9)
    lab.saved(name)

    for _ in range(2):
        lab.open(name)
        assert_shows_the_run(page, 9)
        saved = lab.autosaved(name)
    assert saved.cells[0].outputs[1].data["image/png"] != first_picture

    lab.save(saved, "no-kernel.ipynb", is_trusted=True)
    lab.open("no-kernel.ipynb", has_kernel=False)
    assert_shows_the_run(page, 9)
    lab.save(saved, "untrusted.ipynb", is_trusted=False)
    lab.open("untrusted.ipynb", has_kernel=False)
    expect(visible(page, ".jp-OutputArea-output img")).to_have_count(1)

    (exported := lab.folder / "export.html").write_text(HTMLExporter().from_notebook_node(saved)[0], encoding="utf-8")
    with lab.offline_page(exported) as export:
        assert_shows_the_run(export, 9)
        export.locator(".lanes").press("ArrowDown")
        expect(export.locator(".details h3")).to_have_text("conv1+relu1")
        expect(export.locator(".box.chosen")).to_have_attribute("data-id", "conv1")


def test_a_notebook_saved_by_the_first_release_opens(lab):
    saved = lzma.decompress(Path(__file__).with_name("saved-by-0.1.0.ipynb.xz").read_bytes())
    lab.save(nbformat.reads(saved.decode(), 4), "old.ipynb", is_trusted=True)
    lab.open("old.ipynb")
    expect(visible(lab.page, ".armnb-timeline h3")).to_contain_text("median of 5")
    expect(visible(lab.page, '.box[data-id="conv2"]')).to_have_count(1)
