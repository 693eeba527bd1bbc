import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import armnb
from armnb import layers
from support import shared
from support.profiles import HOSTILE

FRAMES = ["executions", "warmup", "threads", "kernels", "inferences", "workloads", "tensors", "findings"]
SAMPLES = {
    "armnn-20.08-conv-abs.json": (3, 12, 145.833, "workload", "RefConvolution2dWorkload_Execute_#8", 116.277),
    "armnn-20.08-mobile.json": (5, 95, 61840.907, "workload", "RefConvolution2dWorkload_Execute_#20", 21613.225),
    "armnn-23.08-conv-abs-cpuacc.json": (3, 18, 28646.053, "layer", "conv", 23858.888),
    "armnn-23.08-executenetwork.log": (4, 112, 100759.930, "layer", "fused-stem/relu6-into-stem", 29492.902),
    "onnxruntime-cnn.json": (5, 45, 2717, "layer", "relu1_nchwc", 1062),
}
OLD_ARMNN = b"""Info: ArmNN v20190500
{ "ArmNN": { "inference_measurements": { "raw": [1.5, 1.25], "unit": "ms", "layer_measurements": {
    "raw": [1400, 1200], "unit": "us",
    "NeonConvolution2dWorkload_Execute": { "raw": [700, 600], "unit": "us",
        "NeonKernelTimer/0: \xff\x01\xfe": { "raw": [50], "unit": "us" } },
Warning: a line of another thread
    "NeonConvolution2dWorkload_Execute": { "raw": [300, 200], "unit": "us" } } } } }
"""


def assert_same(profile, other):
    for name in FRAMES:
        pd.testing.assert_frame_equal(getattr(profile, name), getattr(other, name), check_exact=True, obj=name)
    for name, frame in vars(profile.timeline).items():
        pd.testing.assert_frame_equal(frame, getattr(other.timeline, name), check_exact=True, obj=name)
    assert (profile.headline, profile.machine, profile.conditions) == (other.headline, other.machine, other.conditions)


def loaded(tmp_path, content, **options):
    (tmp_path / "profile.json").write_bytes(content)
    return armnb.load_profile(tmp_path / "profile.json", **options)


@pytest.fixture(scope="module")
def ours():
    net = armnb.Network(HOSTILE[0])
    x = net.input("x", (256, 256))
    for name in HOSTILE:
        x = net.add(layers.Softmax(), x, name=name)
    net.output(net.add(layers.ElementwiseUnary("Tan"), net.add(layers.Concat(0), x, x)))
    return armnb.compile(net, threads=2).profile(runs=3)


def test_a_saved_profile_is_restored_whole(ours, tmp_path):
    ours.save(tmp_path / "profile.json")
    assert_same(ours, armnb.load_profile(tmp_path / "profile.json"))


def test_a_file_of_the_first_version_still_opens():
    profile = armnb.load_profile(Path(__file__).with_name("version-1.json"))
    assert profile.executions.workload.tolist() == ["Conv2d", "Abs"] * 2
    assert profile.workloads.operations.tolist() == [2 * 75 * 18, 75]
    assert profile.machine.host == "example"


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("executions", "workload", 9),
        ("layers", "inputs", ["lost"]),
        ("workloads", "fused", 1),
        ("machine", "reading", [1]),
        ("executions", "duration", None),
        ("executions", "start", None),
        ("inferences", "duration", -1),
        ("workloads", "workload", None),
    ],
)
def test_damage_shows_when_loading_and_not_in_some_later_frame(table, column, value, tmp_path):
    document = json.loads(Path(__file__).with_name("version-1.json").read_bytes())
    document["metadata"]["armnb"][table][column][0] = value
    with pytest.raises(armnb.FileError, match="damaged"):
        loaded(tmp_path, json.dumps(document).encode())


def test_the_events_nest_as_a_trace_viewer_needs(ours, tmp_path):
    ours.save(tmp_path / "profile.json")
    events = json.loads((tmp_path / "profile.json").read_text(), parse_constant=pytest.fail)["traceEvents"]
    slices = pd.DataFrame([event for event in events if event["ph"] == "X"])
    assert slices.query("cat == 'workload'").name.tolist() == [*ours.warmup.workload, *ours.executions.workload]
    slices = slices.assign(
        start=(slices.ts * 1000).round(), end=(slices.ts * 1000).round() + (slices.dur * 1000).round()
    )
    assert slices.start.min() == 0
    assert not len(slices.merge(slices, on="tid").query("start_x < start_y < end_x < end_y"))


@pytest.mark.parametrize("name", ["p.PNG", "p.csv", "model.onnx"])
def test_a_name_that_promises_another_format_is_refused(ours, tmp_path, name):
    with pytest.raises(armnb.FileError, match="saved as JSON"):
        ours.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_file(ours, tmp_path, monkeypatch):
    def full_disk(trace):
        yield "{}"
        raise OSError(28, "No space left on device")

    (tmp_path / "profile.json").write_text("old")
    monkeypatch.setattr(armnb.profiling.files.trace_events, "_events", full_disk)
    with pytest.raises(armnb.FileError, match="No space left"):
        ours.save(tmp_path / "profile.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("as_windows_saves_it", [False, True])
def test_samples(name, as_windows_saves_it, tmp_path):
    content = shared(f"samples/{name}").read_bytes()
    profile = loaded(tmp_path, b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") if as_windows_saves_it else content)
    runs, executions, total, by, slowest, its_total = SAMPLES[name]
    assert (len(profile.inferences), len(profile.executions)) == (runs, executions)
    assert profile.executions.duration_us.sum() == pytest.approx(total, abs=1e-6)
    top = profile.summary(by).nlargest(1, "total_us").iloc[0]
    assert (top[by], top.total_us) == (slowest, pytest.approx(its_total, abs=1e-6))
    profile.save(tmp_path / "saved.json")
    assert_same(profile, armnb.load_profile(tmp_path / "saved.json"))


def test_a_file_whose_keys_were_sorted_reads_the_same(tmp_path):
    events = json.loads(shared("samples/onnxruntime-cnn.json").read_bytes())
    assert loaded(tmp_path, json.dumps(events, sort_keys=True).encode()).executions.duration_us.sum() == 2717


def test_what_a_file_lacks_is_missing():
    old, new = (armnb.load_profile(shared(f"samples/{name}")) for name in list(SAMPLES)[::3])
    assert old.executions[["layer", "kernel"]].isna().all(axis=None)
    assert old.executions.backend.isna().tolist()[:4] == [True, False, False, True]
    assert old.threads.thread.isna().all()
    assert (old.machine, old.thread_count) == (None, None)
    assert len(new.kernels) == 4 * 22
    assert new.kernels.start_us.isna().all()
    assert new.workloads.input_shapes.count() == 10
    assert new.workloads.operations.isna().all()
    for plot in new.roofline, new.plot_arena, lambda: new.plot(by="thread"):
        with pytest.raises(armnb.Error, match="from Arm NN"):
            plot()


def test_an_old_release_with_repeated_keys_and_no_starts(tmp_path):
    profile = loaded(tmp_path, OLD_ARMNN)
    assert profile.executions.duration_us.tolist() == [700, 300, 600, 200]
    assert profile.inferences.duration_us.tolist() == [1500, 1250]
    assert profile.executions.start_us.isna().all()
    assert profile.summary().total_us.tolist() == [1300, 500]
    profile.save(tmp_path / "saved.json")
    assert_same(profile, armnb.load_profile(tmp_path / "saved.json"))
    with pytest.raises(armnb.Error, match="plot_top"):
        profile.plot()


def test_a_log_with_two_documents(tmp_path):
    log = OLD_ARMNN + OLD_ARMNN.replace(b"700", b"800")
    assert [loaded(tmp_path, log, document=i).executions.duration_us[0] for i in (0, -1)] == [700, 800]


def test_onnx_runtimes_profile_is_set_against_ours(tmp_path):
    path, options = shared("models/mnist_float32.onnx"), onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "peer")
    session = onnxruntime.InferenceSession(path, options)
    for _ in range(3):
        session.run(None, {session.get_inputs()[0].name: np.zeros((1, 1, 28, 28), np.float32)})
    comparison = armnb.compare(armnb.load_profile(session.end_profiling()), armnb.compile(armnb.load(path)))
    assert comparison.layers.query("match == 'both'").type.tolist().count("Conv") == 2


@pytest.mark.parametrize("name", [*SAMPLES, "ours"])
def test_a_file_that_is_cut_short_says_so(name, ours, tmp_path):
    ours.save(tmp_path / "ours")
    content = (tmp_path / name if name == "ours" else shared(f"samples/{name}")).read_bytes()
    first, last = content.find(b'"ArmNN":') + 20, max(content.rfind(b"\n}"), content.rfind(b"\n]"))
    for size in np.linspace(first, last, 40).astype(int):
        with pytest.raises(armnb.FileError, match=r"profile\.json.*cut short"):
            loaded(tmp_path, content[:size])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\x1c\0\0\0TFL3\xff", "not a profile"),
        (b'{"cells": []}', "not a profile"),
        (b'{"traceEvents": []}', "not a profile"),
        (b'{"ArmNN": {"Graph": []}}', "timed no inference"),
        (b'[{"cat": "Session", "name": "session_initialization"}]', "timed no node"),
        (b'{"traceEvents": [], "metadata": {"armnb": {"version": 99}}}', "version 99"),
        (b'{"traceEvents": [], "metadata": {"armnb": {"version": 1}}}', "damaged"),
        (OLD_ARMNN.replace(b'"ms"', b'"weeks"'), "damaged"),
        (OLD_ARMNN.replace(b"700,", b"700"), "line 4.*damaged"),
    ],
)
def test_a_file_that_is_no_profile(content, message, tmp_path):
    with pytest.raises(armnb.FileError, match=message):
        loaded(tmp_path, content)
