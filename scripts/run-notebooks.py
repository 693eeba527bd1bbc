"""Runs the course's notebooks, or those given, and saves their outputs for readers and for nbval."""

import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"
RECORD_SCRIPT = re.compile(r' data-states="[^"]*"|<script>// Draws a widget.*', re.DOTALL)


def run(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    place = {"metadata": {"path": path.parent}}  # the project's ladder grows there, from notebook to notebook
    NotebookClient(notebook, store_widget_state=False, record_timing=False, resources=place).execute()
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # LiteRT's C++ greets on stderr. Under pytest a kernel does not capture that, so nbval would miss it.
        cell.outputs = [output for output in cell.outputs if not output.get("text", "").startswith("INFO: ")]
    notebook.metadata.language_info = {"name": "python"}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output):
        # A reader of the course sees each widget's picture. The state and the script would only fill the file.
        output.data.pop(WIDGET, None)
        if "text/html" in output.data:
            output.data["text/html"] = re.sub(RECORD_SCRIPT, "", output.data["text/html"])
        output.metadata.pop("armnb", None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(Path(__file__).resolve().parents[1].glob("notebooks/*.ipynb"))):
        run(path)
