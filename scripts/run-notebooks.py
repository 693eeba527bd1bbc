"""Runs the course's notebooks, or those given, and saves their outputs for readers and for nbval."""

import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"


def run(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    place = {"metadata": {"path": path.parent}}
    NotebookClient(notebook, store_widget_state=False, record_timing=False, resources=place).execute()
    notebook.metadata.language_info = {"name": "python"}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output):
        # Without the widget its own picture shows, so the second one is not needed either.
        output.data.pop(WIDGET, None)
        if "text/html" in output.data:
            output.data["text/html"] = re.sub(r'(?<=<div class="armnb-still") [^>]*', "", output.data["text/html"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(Path(__file__).resolve().parents[1].glob("notebooks/*.ipynb"))):
        run(path)
