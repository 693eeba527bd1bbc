import pytest

from armnb.cli import main
from support.tflite_files import small_model


def test_profile_prints_the_summary_and_saves_the_plot(tmp_path, capsys):
    assert main(["profile", str(small_model().save(tmp_path)), "--runs", "3", "--plot", str(tmp_path / "t.png")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "(median of 3)" in lines[0]
    assert sorted(line.split()[0] for line in lines[lines.index("") + 2 :]) == ["conv_2d_0", "mean_1", "softmax_2"]
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_profile_says_why_a_layer_fell_back(tmp_path, capsys):
    file = small_model()
    file.result("CUMSUM", [file.graph.outputs[0], file.constant(1)])
    main(["profile", str(file.save(tmp_path)), "--by", "backend"])
    assert capsys.readouterr().out.endswith("cumsum_3 ran on CpuRef. CpuAcc: it has no kernel for CumSum\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--threads", "0"], "threads"),
        (["--backends", "GpuAcc"], "no backend"),
        (["--plot", "t.doc"], "cannot save"),
        (["--plot", "absent/t.png"], "cannot save"),
    ],
)
def test_an_error_is_one_line(tmp_path, capsys, flags, message):
    assert main(["profile", str(small_model().save(tmp_path)), *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
