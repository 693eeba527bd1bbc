"""A real JupyterLab, started as `armnb lab` starts it, in a real Chromium or Firefox."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import time
import zlib
from contextlib import contextmanager
from itertools import count
from urllib.parse import urlsplit

import nbformat
import pytest
from nbformat.sign import NotebookNotary
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 60_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
ERRORS = "[data-mime-type*=stderr], [data-mime-type*=error]"
_numbers = count()


def chosen_browser():
    """The program that the tests drive: "chromium", or "firefox-esr" if ARMNB_BROWSER says so."""
    name = os.environ.get("ARMNB_BROWSER", "chromium")
    if not shutil.which(name):
        pytest.skip(f"needs the browser {name}")
    return name


def launch(playwright, name):
    if "firefox" in name:  # this channel drives an ordinary Firefox, through WebDriver BiDi
        return playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which(name))
    return playwright.chromium.launch(executable_path=shutil.which(name), args=QUIET)


@contextmanager
def jupyterlab(folder, browser="chromium"):
    """Gives a Lab. All of Jupyter's own files stay in `folder`."""
    homes = {
        name: str(folder / name)
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    }
    flags = ["--no-browser", "--ip=127.0.0.1", "--LabApp.expose_app_in_browser=True"]
    command = [sys.executable, "-P", "-m", "armnb", "lab", "--folder", folder / "work", *flags]
    expect.set_options(timeout=TIMEOUT_MS)
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(command, env=os.environ | homes, cwd=folder, stdout=log, stderr=log) as server,
        sync_playwright() as playwright,
    ):
        try:
            info = folder / "JUPYTER_RUNTIME_DIR" / f"jpserver-{server.pid}.json"
            while not (info.exists() and info.read_text().endswith("}")):
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.1)
            yield Lab(launch(playwright, browser), json.loads(info.read_text()), folder / "work")
        finally:
            server.terminate()


class Lab:
    """One page, with one notebook open at a time. `complaints` are console errors and requests to other hosts."""

    def __init__(self, browser, server, folder):
        self.folder, self.complaints = folder, []
        self.page = page = browser.new_context(viewport={"width": 1250, "height": 1400}).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("console", lambda message: message.type == "error" and self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("dialog", lambda dialog: (dialog.type == "alert" and self.complaints.append("alert"), dialog.accept()))
        page.on("request", self._check_host)
        page.goto(f"{server['url']}lab?token={server['token']}")
        self.wait_for_start()
        self.command("application:toggle-left-area")

    def _check_host(self, request):
        address = urlsplit(request.url)
        if address.scheme not in ("blob", "data") and address.hostname != "127.0.0.1":
            self.complaints.append(request.url)

    def wait_for_start(self):
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => {})")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})", [name, arguments]
        )

    def save(self, notebook, name, is_trusted):
        nbformat.write(notebook, self.folder / name)
        notary = NotebookNotary(data_dir=str(self.folder.parent / "JUPYTER_DATA_DIR"))
        (notary.sign if is_trusted else notary.unsign)(nbformat.read(self.folder / name, 4))

    def open(self, name, has_kernel=True):
        self.page.evaluate("[...jupyterapp.shell.widgets('main')].forEach(each => each.context && each.dispose())")
        self._go_to(name, has_kernel)

    def _go_to(self, name, has_kernel):
        self.command("docmanager:open", path=name, kernelPreference={"shouldStart": has_kernel, "canStart": has_kernel})
        if has_kernel:
            self.page.wait_for_function(
                "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
            )

    def new(self, *cells):
        """Run these cells in a new notebook and kernel, and return its name."""
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel)
        nbformat.write(notebook, self.folder / (name := f"test-{next(_numbers)}.ipynb"))
        self.open(name)
        self.command("notebook:run-all-cells")
        return name

    def show(self, code):
        """Replace the last cell, run it in the kernel that is there, and return the outermost widget that it shows."""
        self.page.evaluate(
            """code => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = notebook.widgets.length - 1;
                notebook.activeCell.model.sharedModel.setSource(code);
                return jupyterapp.commands.execute("notebook:run-cell").then(() => {});
            }""",
            code,
        )
        expect(self.output.locator(f".armnb-view, {ERRORS}").first).to_be_visible()
        assert not (errors := self.output.locator(ERRORS).all_inner_texts()), errors[0]
        return self.output

    @property
    def output(self):
        return self.page.locator(".jp-NotebookPanel:visible .jp-CodeCell").last.locator(".jp-OutputArea-output").first

    def python(self, expression):
        """The value of an expression in the notebook's kernel, through JSON."""
        reply = self.page.evaluate(
            """code => jupyterapp.shell.currentWidget.sessionContext.session.kernel
                .requestExecute({code: "", user_expressions: {value: code}}).done
                .then(reply => reply.content.user_expressions.value)""",
            f"__import__('IPython').display.JSON([{expression}])",
        )
        assert reply["status"] == "ok", reply["evalue"]
        return reply["data"]["application/json"][0]

    def restart(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(() => {})")

    def reload(self, name):
        """Reload the page, and come back to a notebook, which JupyterLab may or may not have restored by itself."""
        self.page.reload()
        self.wait_for_start()
        self._go_to(name, has_kernel=True)

    def saved(self, name):
        """The notebook as it is on disk, after a save."""
        self.command("docmanager:save")
        return nbformat.read(self.folder / name, 4)

    def autosaved(self, name):
        """The notebook as it is on disk, after a change that JupyterLab has saved by itself."""
        interval = """seconds => jupyterapp.resolveRequiredService(
            jupyterapp.pluginRegistry._plugins.get("@jupyterlab/docmanager-extension:manager").provides
        ).then(manager => { manager.autosaveInterval = seconds; })"""
        mark = next(_numbers)
        self.page.evaluate(interval, 1)
        self.open(name)  # a document reads the interval when it is opened
        self.page.evaluate("mark => jupyterapp.shell.currentWidget.model.setMetadata('mark', mark)", mark)
        self.wait_until(lambda: f'"mark": {mark}' in (self.folder / name).read_text(encoding="utf-8"))
        self.page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty")
        self.page.evaluate(interval, 120)
        return nbformat.read(self.folder / name, 4)

    def wait_for_record(self, text):
        """Wait until the state in the last cell's record holds this text."""

        def state():
            outputs = self.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells.at(-1).outputs")
            packed = re.search('data-states="(.*?)"', "".join(outputs[-1]["data"]["text/html"]))[1]
            return zlib.decompress(base64.b64decode(packed)).decode()

        self.wait_until(lambda: text in state())

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            self.page.wait_for_timeout(100)

    @contextmanager
    def offline_page(self, path):
        """A file in a page of its own, in which every request to a server fails."""
        with self.page.context.new_page() as page:
            page.route(re.compile("^http"), lambda route: route.abort())
            page.goto(path.as_uri())
            yield page

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
