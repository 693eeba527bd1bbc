import os
import sys

import nbformat
import pytest

import armnb
from armnb import cli, lab
from support import ROOT, conv_abs


def test_the_tutorials_are_copied_but_never_over_a_users_edits(tmp_path):
    first = lab.prepare(tmp_path / "work")
    first.write_text("mine")
    assert lab.prepare(tmp_path / "work") == first
    assert first.read_text() == "mine"
    assert sorted(path.name for path in first.parent.iterdir()) == sorted(
        path.name for path in ROOT.glob("notebooks/*.ipynb")
    )


def test_each_model_gets_a_notebook_of_its_own_which_runs(tmp_path):
    models = [tmp_path / folder / "it's ü.armnb" for folder in ("a", 'b"')]
    for model in models:
        model.parent.mkdir()
        conv_abs()[0].save(model)
    notebooks = [lab.prepare(tmp_path, model) for model in (*models, *models)]
    assert [notebook.name for notebook in notebooks] == ["it's ü.ipynb", "it's ü-2.ipynb"] * 2
    exec(nbformat.read(notebooks[1], 4).cells[0].source, variables := {})
    assert variables["bench"].network.name == "conv_abs"


def test_a_missing_model_is_told_before_anything_is_copied(tmp_path):
    with pytest.raises(armnb.FileError, match=r"lost\.onnx"):
        lab.prepare(tmp_path / "work", tmp_path / "lost.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "model", "flags"),
    [
        ("--port 18877", None, ["--port=18877"]),
        ("--ip 127.0.0.1 --port 1 --no-browser a.armnb", "a.ipynb", ["--ip=127.0.0.1", "--port=1", "--no-browser"]),
    ],
)
def test_a_flags_value_goes_to_jupyterlab_and_is_not_taken_for_a_model(words, model, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    conv_abs()[0].save("a.armnb")
    monkeypatch.setattr(os, "execv", lambda program, command: sys.exit(command))
    with pytest.raises(SystemExit) as ending:
        cli.main(["lab", "--folder", "work", *words.split()])
    assert ending.value.code[-len(flags) :] == flags
    assert f"--LabApp.default_url=/lab/tree/{model or '01-run-a-model.ipynb'}" in ending.value.code
