import io
import sys

import nbformat
import numpy as np
import pytest

import armnb
from armnb.cli import main
from support import ROOT
from support.decoder import decoder, decoder_inputs
from support.tflite_files import small_model


def test_profile_prints_the_summary_and_saves_the_plot(tmp_path, capsys):
    assert main(["profile", str(small_model().save(tmp_path)), "--runs", "3", "--plot", str(tmp_path / "t.png")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "(median of 3)" in lines[0]
    assert sorted(line.split()[0] for line in lines[lines.index("") + 2 :]) == ["conv_2d_0", "mean_1", "softmax_2"]
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_profile_says_why_a_layer_fell_back(tmp_path, capsys):
    file = small_model()
    file.result("BITCAST", [file.graph.outputs[0]], "int32")
    main(["profile", str(file.save(tmp_path)), "--by", "backend"])
    assert capsys.readouterr().out.endswith("bitcast_3 ran on CpuRef. CpuAcc: it has no kernel for Bitcast\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--threads", "0"], "threads"),
        (["--backends", "GpuAcc"], "no backend"),
        (["--save", "t.csv"], "saved as JSON"),
        (["--plot", "t.doc"], "cannot save"),
        (["--plot", "absent/t.png"], "cannot save"),
    ],
)
def test_an_error_is_one_line(tmp_path, capsys, flags, message):
    assert main(["profile", str(small_model().save(tmp_path)), *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("encoding", "unit", "name"),
    [("ascii", "us", r"\xe9\u5c64"), ("latin-1", "µs", r"é\u5c64"), ("utf-8", "µs", "é層")],
)
def test_profile_prints_in_any_encoding(tmp_path, monkeypatch, encoding, unit, name):
    net = armnb.Network()
    net.output(net.add(armnb.layers.Softmax(), net.input("x", (4,)), name="é層" + "x" * 90))
    net.save(tmp_path / "net.armnb")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), encoding))
    assert main(["profile", str(tmp_path / "net.armnb")]) == 0
    assert f" {unit} an inference" in printed.getvalue().decode(encoding)
    assert name in printed.getvalue().decode(encoding)


def test_the_course_is_handed_out_without_its_solutions(tmp_path):
    assert [main(["course", str(tmp_path / "class"), "--no-solutions"]) for _ in range(2)] == [0, 0]
    originals = sorted(ROOT.glob("notebooks/*.ipynb"))
    assert sorted(path.name for path in (tmp_path / "class").iterdir()) == [path.name for path in originals]
    for path in originals:
        whole, handed_out = nbformat.read(path, 4), nbformat.read(tmp_path / "class" / path.name, 4)
        nbformat.validate(handed_out)
        kept = [cell.source for cell in whole.cells if "# A solution" not in cell.source]
        assert [cell.source for cell in handed_out.cells] == kept
        assert not any(cell.get("outputs") for cell in handed_out.cells)


def test_a_folder_that_holds_the_solutions_is_refused_and_left_as_it_is(tmp_path, capsys):
    assert main(["course", str(tmp_path)]) == 0
    assert main(["course", str(tmp_path), "--no-solutions"]) == 1
    assert "already there" in capsys.readouterr().err
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in ROOT.glob("notebooks/*.ipynb"))


def test_profile_takes_sizes_or_inputs(tmp_path, capsys):
    decoder().save(path := str(tmp_path / "decoder.armnb"))
    np.savez(tmp_path / "inputs.npz", **decoder_inputs(2, 3, 4))
    assert main(["profile", path, "--size", "past=100", "--size", "sequence=1", "--runs", "2"]) == 0
    assert "sequence=1, past=100, total=101" in capsys.readouterr().out
    assert main(["profile", path, "--inputs", str(tmp_path / "inputs.npz"), "--runs", "2"]) == 0
    assert "batch=2, sequence=4, past=3, total=7" in capsys.readouterr().out
    assert main(["profile", path, "--inputs", path + ".missing"]) != 0
    assert "numpy.savez" in capsys.readouterr().err
