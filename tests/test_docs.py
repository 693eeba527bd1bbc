"""The manual's code runs, and its lists are those of the product."""

import re

import pytest

import armnb
from armnb.formats.tflite.builder import CONVERTERS
from support import ROOT

PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), {})


def test_the_operator_table_is_complete():
    table = PAGES["tflite.md"].split("## ")[1]
    assert set(re.findall(r"\b[A-Z][A-Z\d_]+\b", table)) == set(CONVERTERS)


def test_the_layer_table_is_complete():
    first_column = re.findall(r"^\| (.*?) \|", PAGES["networks.md"].split("## Layers")[1].split("## ")[0], re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", "".join(first_column)))
    assert listed == set(armnb.layers.__all__) - {"Layer", "Input", "Constant", "Output"}
