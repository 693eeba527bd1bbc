"""A notebook that a release saved shows its widgets in today's JupyterLab, and runs again."""

import shutil
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from support.browser import ERRORS, jupyterlab


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*/widgets.ipynb")), ids=lambda path: path.parent.name
)
def test_its_widgets_show_and_its_cells_run(path, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("needs the Chromium browser")
    with jupyterlab(tmp_path) as lab:
        outputs = lab.page.locator(".jp-NotebookPanel:visible .jp-OutputArea-output")

        def assert_live_widgets():
            expect(outputs.locator('.box[data-id="conv1"]').first).to_be_attached()
            expect(outputs.locator(".armnb, .armnb-view").filter(has_text="AbsTest").first).to_be_attached()
            expect(outputs.locator(".lanes")).to_be_attached()
            expect(lab.page.locator(".jp-NotebookPanel:visible").locator(ERRORS)).to_have_count(0)

        lab.page.set_viewport_size({"width": 1250, "height": 3000})  # JupyterLab draws only the cells in sight
        lab.save(nbformat.read(path, 4), "untrusted.ipynb", is_trusted=False)
        lab.open("untrusted.ipynb")
        expect(outputs.locator("img").filter(visible=True)).to_have_count(3)

        lab.save(nbformat.read(path, 4), "trusted.ipynb", is_trusted=True)
        lab.open("trusted.ipynb")
        assert_live_widgets()

        lab.command("notebook:clear-all-cell-outputs")
        expect(outputs).to_have_count(0)
        lab.command("notebook:run-all-cells")
        assert_live_widgets()
