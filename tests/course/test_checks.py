"""Each check accepts the right answer in several forms, and names the mistake in the answers that students give."""

import numpy as np
import pytest

import armnb
from armnb import course, layers
from armnb.cells import CellKernel
from armnb.course.questions import QUESTIONS

RIGHT = "✓ Correct."


@pytest.fixture
def said(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(check, *arguments):
        check(*arguments)
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def profile():
    return armnb.compile(armnb.examples.digits(), threads=1).profile(runs=3)


def test_a_share_may_be_rounded(said, profile):
    totals = profile.executions.groupby("type").duration_us.sum()
    share = totals["Convolution2d"] / totals.sum()
    assert all(RIGHT in said(course.check_share, profile, x) for x in (share, round(share, 2), round(share, 3)))
    assert RIGHT not in said(course.check_share, profile, share - 0.02)
    assert "percentage" in said(course.check_share, profile, 83)


@pytest.mark.parametrize(
    ("batch", "text"),
    [(22, RIGHT), (22.0, RIGHT), (21.7, "whole number"), (20, "not the input"), (23, "smaller"), (None, "None")],
)
def test_a_batch(said, batch, text):
    assert text in said(course.check_batch, 512, 10, batch)


def test_a_pass_may_be_a_plain_string(said):
    for skip in "fuse_activation", ["fuse_activation"], {"fuse_activation"}:
        assert RIGHT in said(course.check_unfolded, armnb.examples.digits(), "relu1", skip)


def test_wrong_layers_of_an_execution_are_explained(said, profile):
    names = profile.timeline.entities.set_index("guid").name
    for function, text in [
        (lambda guid: names[guid].split("+"), RIGHT),
        (lambda guid: [names[guid]], "is the workload"),
        (lambda guid: names[guid].split("+")[:1], "several layers"),
        (lambda guid: [guid], "GUIDs"),
    ]:
        assert text in said(course.check_layers_of, profile, function)


@pytest.mark.parametrize("name", QUESTIONS)
def test_each_wrong_answer_gets_its_own_hint(said, name):
    for wrong, hint in QUESTIONS[name].hints.items():
        assert hint in said(course.check_answer, name, wrong)
    assert all(RIGHT not in said(course.check_answer, name, answer) for answer in (None, "", [], ..., -1))


def test_an_answer_may_take_several_forms(said):
    for name, answers in {
        "broadcast shape": [(np.ones((4, 1, 3)) < np.ones((2, 1))).shape, [4, 2, 3]],
        "convolution operations": [32400.0, "32,400", np.int64(32400)],
        "interval": ["c", "C", "(c)"],
    }.items():
        assert all(RIGHT in said(course.check_answer, name, answer) for answer in answers)


@pytest.mark.parametrize(
    ("name", "function", "text"),
    [
        ("slowest", lambda rows: rows.groupby("workload").duration_us.mean().idxmax(), "median"),
        ("fold", lambda w, b, m, s, g, beta: (w * (g / s), b), "input channels"),
        ("fold", lambda w, b, m, s, g, beta: ((w.T * g / s).T, g * (b - m) / s), "lacks beta"),
        ("fold", lambda w, b, m, s, g, beta: [(w.T * g / s).T, g * (b - m) / s + beta], RIGHT),
        ("amdahl", lambda s, n: s + (1 - s) / n, "new time"),
        ("amdahl", lambda s, n: n / (1 + s * (n - 1)), RIGHT),
        ("quantize", lambda x, s, z: (np.round(x / s).astype(int) + z).astype(np.int8), "wrapped"),
        ("quantize", lambda x, s, z: np.clip(x / s + z, -128, 127).astype(np.int8), "Round first"),
        ("prepare", lambda photo: photo.reshape(1, 3, 96, 96) / 255, "scrambles"),
        ("prepare", lambda photo: photo.T[None] / 255, "swapped"),
        ("prepare", lambda photo: np.moveaxis(photo, 2, 0)[None] / 255, RIGHT),
        ("pack", lambda m, c: np.pad(m, [(0, -len(m) % c), (0, 0)]).reshape(-1, m.shape[1], c), "reshape alone"),
        ("token limit", lambda count, bits, rate: rate * 1e9 / (count * bits), "8 bits"),
        ("agreement", lambda a, b: (a.argmax(1) == b.argmax(1)).sum(), "share"),
        ("agreement", lambda a, b: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_functions(said, name, function, text):
    assert text in said(course.check_function, name, function)


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (lambda x, steps: x, "stored bytes"),
        (lambda x, steps: (x - steps.zero_point) * steps.scale, "wraps around"),
        (lambda x, steps: x.astype(int) - steps.zero_point, "scales are missing"),
        (lambda x, steps: (x.astype(int) - steps.zero_point) * steps.scale, RIGHT),
    ],
)
def test_misread_bytes_are_named(said, read, text):
    class MyLess(armnb.Backend):
        def declines(self, node):
            return None

        def compute(self, node, a, b):
            return read(a, node.inputs[0].quantization) < read(b, node.inputs[1].quantization)

    assert text in said(course.check_layer_tests, MyLess(), "LessDifferentScalesUint8Test")


FOUR = "for (int j = 0; j < 4; j++) y[i + j] = fmaxf(x[i + j], 0);"
BODY = f"for (; i + 4 <= count; i += 4) {FOUR}"
TAIL = "for (; i < count; i++) y[i] = fmaxf(x[i], 0);"


def relu(body):
    return CellKernel("Mine", "ReLu", f"void kernel(const float *x, float *y, size_t count) {{ size_t i = 0; {body} }}")


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (BODY + "for (; i < count; i++) y[i] = x[i];", "with count = 1, output[0] is -"),
        (BODY + "for (; i < count; i++) y[i] = fabsf(x[i]);", "with count = 1, output[0] is "),
        (BODY + "for (int j = 0; j < 3; j++) y[i + j] = fmaxf(x[i + j], 0);", "touched x[0]"),
        (f"for (; i <= count - 4; i += 4) {FOUR} {TAIL}", "touched x[0]"),
        (f"do {{ {FOUR} i += 4; }} while (i + 4 <= count); {TAIL}", "touched x[0]"),
        (TAIL + "/* vst1q_f32(y, vld1q_f32(x)); */", "in a comment"),
    ],
)
def test_wrong_relu_kernels_fail(said, body, text):
    verdict = said(course.check_neon_kernel, relu(body))
    assert verdict.startswith("✗")
    assert text in verdict


def test_a_kernel_that_fails_or_did_not_compile_gets_no_rate(said, monkeypatch):
    monkeypatch.setattr(armnb.backends, "_registered", {"Mine": relu(BODY)})
    net, rates = armnb.Network(), {"Mine": 1.0}
    net.output(net.add(layers.Activation("ReLu"), net.input("x", (8,))))
    assert all(said(course.measure, name, net, rates).startswith("No rate") for name in ("Mine", "Other"))
    assert rates == {}
    assert "Run its %%kernel cell" in said(course.check_neon_kernel, None)


def test_a_stage_has_a_rung_only_while_it_is_right(said):
    class Mine(armnb.Backend):
        flip = 1

        def declines(self, node):
            return None if node.layer == layers.Convolution2d(padding="same") else "no"

        def compute(self, node, x, w, bias):
            x = np.pad(x, [(0, 0), *((size // 2, size // 2) for size in w.shape[1:3]), (0, 0)])
            windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[1:3], (1, 2))
            return np.einsum("nyxcij,oijc->nyxo", windows, w[:, :: self.flip, :: self.flip]) + bias

    def empty_rungs():
        return sum("not yet" in text.get_text() for text in course.plot_ladder().axes[0].texts)

    assert RIGHT in said(course.check_stage, "loops", Mine())
    assert empty_rungs() == 5
    Mine.flip = -1
    assert "flipped" in said(course.check_stage, "loops", Mine())
    assert empty_rungs() == 6


@pytest.mark.parametrize(
    ("path", "start", "end"),
    [
        ("armnb/course/verdicts.py", "def check(", "    return run_check"),
        ("armnb/cells/trial.c", "static void on_fault(", "    _exit(1);\n}"),
    ],
)
def test_an_excerpt_ends_with_its_function(path, start, end):
    assert course.excerpt(path, start).endswith(end)
