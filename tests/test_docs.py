"""The manual's code runs, and its lists are those of the product."""

import inspect
import re
from functools import cached_property
from importlib import import_module
from types import FunctionType

import nbformat
import pytest

import armnb
from armnb.formats import onnx, tflite
from armnb.layertests import catalog
from armnb.layertests.table import support_page
from support import ROOT

PAGES = {path.name: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalog, "_registered", {})
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), {})


def test_the_tflite_table_is_complete():
    table = "".join(re.findall(r"^\| \w.*", PAGES["tflite.md"], re.MULTILINE)[1:])
    custom = {f"custom operator {name!r}" for name in re.findall(r"`(\w+)`", table)}
    assert set(re.findall(r"\b[A-Z][A-Z\d_]+\b", table)) | custom == set(tflite.context.CONVERTERS)


def test_the_onnx_table_is_complete():
    rows = re.findall(r"^\| (.*) \| (.*) \|", PAGES["onnx.md"].split("## Operators")[1].split("## ")[0], re.MULTILINE)[
        1:
    ]
    listed = {f"{kind}.{name}" if "." in kind else name for kind, names in rows for name in names.split(", ")}
    assert listed == set(onnx.context.CONVERTERS)


def test_the_layer_table_is_complete():
    listed = set(re.findall(r"`(\w+)`[, ]", PAGES["networks.md"].split("| Kind |")[1].split("\n\n")[0]))
    assert listed == set(armnb.layers.__all__) - {"Layer", "Input", "Constant", "Output", "Variable", "Assign"}


def test_the_pass_table_is_complete():
    assert re.findall(r"^\| `(\w+)` \|", PAGES["optimizer.md"], re.MULTILINE) == list(armnb.optimizer.PASSES)


def test_the_support_table_is_current():
    assert PAGES["support.md"].strip() == support_page(), "run: armnb layertests --support > docs/support.md"


API = re.findall(r"^\| `(armnb[.\w]*)` \| (.*?) \|", PAGES["api.md"], re.MULTILINE)
PLUMBING = {"BackendSpec", "as_backends"}


@pytest.mark.parametrize("module", sorted({module for module, _ in API}))
def test_the_api_page_is_complete(module):
    listed = {name for each, names in API if each == module for name in re.findall(r"`(\w+)`", names)}
    assert listed == set(import_module(module).__all__) - PLUMBING


def test_every_public_name_has_a_docstring():
    def is_described(thing):
        return inspect.getdoc(thing) and not inspect.getdoc(thing).startswith(f"{getattr(thing, '__name__', '')}(")

    modules = [import_module(name) for name in {"armnb.layers", *(module for module, _ in API)}]
    things = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in set(m.__all__) - PLUMBING}
    for name, kind in list(things.items()):
        own = (base for base in getattr(kind, "__mro__", ()) if base.__module__.startswith("armnb"))
        members = {member for base in own for member in vars(base) if not member.startswith("_")}
        found = {f"{name}.{member}": getattr(kind, member) for member in members}
        things |= {
            key: each for key, each in found.items() if isinstance(each, FunctionType | property | cached_property)
        }
    assert sorted(name for name, thing in things.items() if not is_described(thing)) == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, heading in re.findall(r'(?:\]\(|src(?:set)?=")(?!http)([\w./-]*)(?:#([\w-]+))?[)"]', text):
            path = ROOT / ("" if (ROOT / page).exists() else "docs") / (target or page)
            assert path.exists(), f"{page}: {target}"
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if heading else ()
            assert not heading or heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles], page


def test_the_kernel_in_the_manual_passes():
    (cell,) = re.findall(r"```c\n%%kernel (.*?)\n(.*?)```", PAGES["kernels.md"], re.DOTALL)
    assert armnb.layertests.check("AbsTest", armnb.cells.CellKernel(*cell[0].split(), cell[1])).status == "passed"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_has_a_question_a_picture_and_an_exercise_that_can_fail(path):
    cells = nbformat.read(path, 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    verdicts = [line[0] for output in outputs for line in output.get("text", "").splitlines() if line[:1] in ("✓", "✗")]
    assert "**The question:**" in cells[0].source
    assert any("image/png" in output.get("data", ()) for output in outputs)
    exercises = sum(cell.source.startswith("### Exercise") for cell in cells)
    assert exercises >= 3
    assert verdicts == ["✗", "✓"] * exercises
    assert "**You will learn**" in cells[0].source
    assert "**You need**" in cells[0].source
    assert not re.search("NBVAL|nbval-|widget-view", path.read_text("utf-8"))  # none is exempt, or shows a dead widget
