"""These MkDocs hooks add to the site a page of docstrings for each public module, and the notebooks."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
LISTED = re.findall(r"^\| `(armnb[.\w]*)` \|", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
MODULES = sorted({*LISTED, "armnb.layers", "armnb.course"})


def on_config(config):
    config.nav.insert(-1, {"API": [{module: f"api/{module}.md"} for module in MODULES]})


def on_files(files, config):
    for module in MODULES:
        files.append(File.generated(config, f"api/{module}.md", content=f"# {module}\n\n::: {module}\n"))
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        files.append(File.generated(config, f"notebooks/{path.name}", abs_src_path=str(path)))


def on_page_markdown(markdown, **_):
    """Correct a page's links to the notebooks, which lie beside `docs` in the repository and inside it in the site."""
    return markdown.replace("](../notebooks/", "](notebooks/")
