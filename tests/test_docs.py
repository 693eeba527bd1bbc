"""The manual's code runs, and its lists are those of the product."""

import re

import pytest

import armnb
from armnb.formats import onnx, tflite
from armnb.layertests import catalog
from armnb.layertests.table import support_page
from support import ROOT

PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalog, "_registered", {})
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), {})


def test_the_tflite_table_is_complete():
    table = "".join(re.findall(r"^\| \w.*", PAGES["tflite.md"], re.MULTILINE)[1:])
    custom = {f"custom operator {name!r}" for name in re.findall(r"`(\w+)`", table)}
    assert set(re.findall(r"\b[A-Z][A-Z\d_]+\b", table)) | custom == set(tflite.site.CONVERTERS)


def test_the_onnx_table_is_complete():
    rows = re.findall(r"^\| (.*) \| (.*) \|", PAGES["onnx.md"].split("## ")[1], re.MULTILINE)[1:]
    listed = {f"{kind}.{name}" if "." in kind else name for kind, names in rows for name in names.split(", ")}
    assert listed == set(onnx.site.CONVERTERS)


def test_the_layer_table_is_complete():
    listed = set(re.findall(r"`(\w+)`[, ]", PAGES["networks.md"].split("| Kind |")[1].split("\n\n")[0]))
    assert listed == set(armnb.layers.__all__) - {"Layer", "Input", "Constant", "Output", "Variable", "Assign"}


def test_the_pass_table_is_complete():
    assert re.findall(r"^\| `(\w+)` \|", PAGES["optimizer.md"], re.MULTILINE) == list(armnb.optimizer.PASSES)


def test_the_support_table_is_current():
    assert PAGES["support.md"].strip() == support_page(), "run: armnb layertests --support > docs/support.md"
