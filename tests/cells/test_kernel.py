"""`%%kernel`, through IPython itself."""

import os
import pickle
import platform
import subprocess
import sys

import numpy as np
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

import armnb
from armnb import layers
from armnb.cells import trial
from support import conv_abs, single

IS_ARM = platform.machine() in ("aarch64", "arm64")
ABS = """#include <arm_neon.h>
void kernel(const float *x, float *y, size_t count) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) vst1q_f32(y + i, vabsq_f32(vld1q_f32(x + i)));
    for (; i < count; i++) y[i] = fabsf(x[i]);
}
"""


@pytest.fixture
def cell(monkeypatch, capsys):
    """Runs a `%%kernel` cell, and returns what it printed."""
    monkeypatch.setattr(armnb.backends, "_registered", {})
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython puts its own there
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "armnb")

    def run(line, source):
        capsys.readouterr()
        shell.run_cell_magic("kernel", line, source)
        return capsys.readouterr().out

    run.variables = shell.user_ns
    yield run
    shell.reset()
    InteractiveShell.clear_instance()


def plain(body):
    return f"void kernel(const float *x, float *y, size_t count) {{ {body} }}"


def test_a_neon_abs_passes_its_tests_and_shows_in_a_profile(cell):
    assert cell("NeonAbs Abs", ABS).startswith("NeonAbs in its layer tests: 4 passed, 0 failed")
    results = armnb.layertests.run("Abs*", "NeonAbs")
    assert set(results.query("dtype == 'float32'").status) == {"passed"}
    assert set(results.query("dtype != 'float32'").status) == {"unsupported"}

    model = armnb.compile(net := conv_abs()[0], ["NeonAbs", "CpuAcc"])
    profile = model.profile()
    assert profile.executions.query("layer == 'Abs'").backend.tolist() == ["NeonAbs"] * 20
    assert "fallback" not in set(profile.findings.kind)
    comparison = armnb.compare(armnb.compile(net), model, seconds=0)
    figures = profile.plot(), profile.plot_top(), profile.plot_spread(), profile.roofline(), comparison.plot()
    texts = [profile.workloads.kernel[1], repr(profile), *(figure.axes[0].get_title("left") for figure in figures)]
    assert ["translated" in text for text in texts] == [not IS_ARM] * 7
    assert armnb.sweep(net, backends=[["NeonAbs", "CpuAcc"]], progress=False).translated.tolist() == [not IS_ARM]
    assert armnb.kernel_source(profile.workloads.kernel[1]) == ABS
    assert ("fabs" if IS_ARM else "andps") in cell.variables["NeonAbs"].assembly()

    x = np.ones((1, 5, 5, 2), np.float32)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(x), armnb.compile(net)(x))


def test_a_forgotten_tail_fails_with_the_mismatch_and_a_rerun_takes_effect(cell):
    assert "AbsTest: output[0, 2, 4, 2] is nan, not " in cell(
        "Mine ElementwiseUnary('Abs')", ABS.replace("i < count", "0")
    )
    assert armnb.layertests.check("AbsTest", "Mine").reason.endswith("3 of 75 values are wrong")
    cell("Mine ElementwiseUnary('Abs')", plain("for (size_t i = 0; i < count; i++) y[i] = fabsf(x[i]);"))
    assert armnb.layertests.check("AbsTest", "Mine").status == "passed"
    assert not cell.variables["Mine"].is_translated


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("float *volatile nowhere = NULL; *nowhere = 1;", "null pointer"),
        ("*(float *)0 = 1;", "null pointer"),
        ("for (size_t i = 0; i <= count; i++) y[i] = 0;", "past the end of y, which has 75 elements"),
        ("y[0] = x[count + 3];", "past the end of x"),
        ("y[-1] = 0;", "in front of the start of y"),
        ("*(float *)x = 0;", "wrote to x, which is const"),
        ("__builtin_abort();", "aborted"),
        ("void _exit(int); _exit(0);", "called exit"),
        ("for (volatile int i = 0;; i = 0) continue;", "did not return within 1 s"),
        ("for (size_t i = 0; i < count; i++) if (x[i] != x[i]) __builtin_abort(); else y[i] = fabsf(x[i]);", "aborted"),
    ],
)
def test_a_crash_or_an_endless_loop_is_a_message(cell, body, message, monkeypatch):
    monkeypatch.setattr(trial, "LEAST_SECONDS", 1)
    assert message in cell("Bad Abs", plain(body))
    with pytest.raises(armnb.Error, match=f"Bad on layer 'Abs'.*{message}"):
        armnb.compile(conv_abs()[0], ["Bad", "CpuAcc"])
    assert armnb.layertests.check("AbsSpecialValuesTest", "Bad").status == "failed"


def test_each_new_shape_is_tried_first(cell):
    assert "0 failed" in cell(
        "Small Abs", plain("for (size_t i = 0; i < count + (count > 99); i++) y[i] = fabsf(x[i]);")
    )
    net = armnb.Network()
    net.output(net.add(layers.ElementwiseUnary("Abs"), net.input("x", (None,))))
    model = armnb.compile(net, "Small")
    with pytest.raises(armnb.Error, match="past the end"):
        model(np.ones(100))
    assert model([-1.0]) == 1


def test_numbers_come_by_name(cell):
    source = """void kernel(const int8_t *restrict x, size_t x_dim1, float x_scale, int x_zero_point, // a, (b)
                            int8_t y[], float y_scale, float a, size_t rows, int y_rank) {
        for (size_t i = 0; i < rows * x_dim1; i++) y[i] = a * (x[i] - x_zero_point) * x_scale / y_scale + y_rank;
    }"""
    cell("Linear8 Linear -O1", source)
    x = (np.array([[1, 2, 3], [4, 5, 6]], np.int8), (0.5, 1))
    net, arrays = single(layers.Activation("Linear", 3), x, quantization=(0.25, 0))
    assert armnb.compile(net, "Linear8")(*arrays).tolist() == [[2, 8, 14], [20, 26, 32]]


def test_it_declines_what_its_signature_cannot_take(cell):
    source = """void kernel(const float *a, const float *b, uint8_t *y, size_t count) {
        for (size_t i = 0; i < count; i++) y[i] = a[i] < b[i];
    }"""
    cell("MyLess Less", source)
    outcomes = cell.variables["MyLess"].test()
    assert outcomes["LessSimpleTest"].status == "passed"
    assert "broadcasting" in outcomes["LessBroadcast1ElementTest"].reason
    assert outcomes["LessSimpleUint8Test"].reason == "its a is float32, not uint8"
    assert "no number for `n`" in cell("Odd Abs", "void kernel(const float *x, float *y, int n) {}")


@pytest.mark.parametrize(
    ("line", "source", "message"),
    [
        ("Mine Abs", ABS.replace("i = 0;", "i = 0"), r"line [45], column \d+: error"),
        ("Mine Abs", ABS.replace("vld1q_f32(x + i)", "x[i]"), r"line 5, column \d+: error"),
        ("Mine Abs", "void missing(void);" + plain("missing();"), "missing"),
        ("Mine Abs", "int main() {}", "needs a function such as"),
        ("Mine Abs", "void kernel(float **y) {}", "neither a number nor a pointer"),
        ("Mine Abs", ABS.replace("#include <arm_neon.h>", ""), "put `#include <arm_neon.h>`"),
        ("Mine Abs", ABS.replace("vabsq_f32", "vabqs_f32"), "Check the spelling of vabqs_f32"),
        ("Mine Abz", ABS, "did you mean 'Abs'"),
        ("Mine", ABS, "%%kernel NAME LAYER"),
        ("CpuAcc Abs", plain(""), "a name of its own"),
    ],
    ids=lambda value: value[:12],
)
def test_mistakes_in_the_cell(cell, line, source, message):
    with pytest.raises(UsageError, match=message):
        cell(line, source)


def test_a_version_that_does_not_compile_takes_the_old_one_away(cell):
    cell("Mine Abs", plain(""))
    with pytest.raises(UsageError):
        cell("Mine Abs", plain("oops"))
    assert "Mine" not in cell.variables
    with pytest.raises(armnb.Error, match="no backend 'Mine'"):
        armnb.layertests.run("Abs", "Mine")


def test_without_simde_the_error_says_how_to_get_it(cell, tmp_path):
    """The cell's compiler sees all system headers but SIMDe's."""
    if IS_ARM:
        assert "translated" not in cell("Mine Abs", ABS)
        return
    search = subprocess.run(["cc", "-E", "-v", "-x", "c", os.devnull], capture_output=True, text=True).stderr
    flags = ["-nostdinc"]
    for number, folder in enumerate(search.split("<...> search starts here:")[1].split("End of")[0].split()):
        (copy := tmp_path / str(number)).mkdir()
        for name in set(os.listdir(folder)) - {"simde"}:
            (copy / name).symlink_to(f"{folder}/{name}")
        flags.append(f"-isystem{copy}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "prefix", str(tmp_path))
        with pytest.raises(UsageError, match="apt install libsimde-dev"):
            cell(f"Mine Abs {' '.join(flags)}", ABS)


def test_a_mac_without_its_command_line_tools_is_told_how_to_get_them(tmp_path, monkeypatch):
    stub = tmp_path / "cc"
    stub.write_text('#!/bin/sh\necho "xcrun: error: invalid active developer path; $1 $2" >&2\nexit 1\n')
    stub.chmod(0o755)
    monkeypatch.setenv("CC", str(stub))
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(armnb.Error, match=f"xcode-select --install.*-arch {platform.machine()}"):
        armnb.cells.CellKernel("Mine", "Abs", ABS)
