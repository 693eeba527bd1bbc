"""ONNX Runtime and LiteRT as engines: what they run, and how their events find our layers."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import armnb
from armnb import engines, layers
from armnb.cli import main
from armnb.engines import litert
from support import control, decoder, shared
from support.onnx_files import OnnxFile
from support.tflite_files import small_model


@pytest.fixture(params=["onnxruntime", "litert"])
def engine(request):
    return request.param


def residual_block():
    rng, net = np.random.default_rng(0), armnb.Network("block")

    def convolution(x, name, size):
        weights = net.constant(rng.normal(size=(16, size, size, 16)) / 10)
        return net.add(layers.Convolution2d(padding="same"), x, weights, name=name)

    x = net.add(layers.Activation("ReLu"), convolution(net.input("x", (1, 24, 24, 16)), "wide", 5), name="relu")
    y = net.add(layers.ElementwiseBinary("Add"), convolution(x, "point", 1), x, name="add")
    net.output(net.add(layers.Softmax(), net.add(layers.Mean((1, 2)), y, name="mean"), name="softmax"), "y")
    return net


def test_events_find_their_layers_and_fused_ones_show_as_such(engine):
    profile = armnb.compile(residual_block(), threads=1, engine=engine).profile()
    workloads, layer = profile.workloads, profile.summary().set_index("layer")
    assert workloads.layer.notna().all()
    assert {name for row in workloads.itertuples() for name in (row.layer, *row.fused)} == {
        "wide", "relu", "point", "add", "mean", "softmax"
    }  # fmt: skip
    (slowest,) = workloads.nlargest(1, "min_us").itertuples()
    assert (slowest.workload, slowest.fused) == ("wide+relu", ("relu",))
    assert "Conv" in slowest.kernel
    assert layer.operations["wide"] == 24 * 24 * 16 * (2 * 5 * 5 * 16 + 1)
    ends = profile.executions.groupby("inference").end_us.max()
    assert (ends.to_numpy() <= profile.inferences.end_us.to_numpy() + 2).all()
    assert profile.roofline().axes[0].lines
    assert "idle" not in set(profile.findings.kind)


def test_a_profile_of_an_engine_is_saved_whole(engine, tmp_path):
    profile = armnb.compile(residual_block(), engine=engine).profile(runs=3)
    profile.save(tmp_path / "p.json")
    assert armnb.load_profile(tmp_path / "p.json").executions.equals(profile.executions)


def test_a_comparison_with_armnb_matches_every_layer(engine):
    net = residual_block()
    result = armnb.compare(armnb.compile(net, threads=1), armnb.compile(net, threads=1, engine=engine), seconds=0)
    assert set(result.layers.match) == {"both"}
    assert {"wide", "point"} <= set(result.layers.layer)
    timeline = armnb.widgets.Timeline(result)
    timeline.select("relu")
    assert set(timeline.selection.profile) == {"a", "b"}


def test_an_unchanged_network_runs_from_its_own_file(tmp_path):
    net = armnb.load(path := small_model().save(tmp_path))
    assert armnb.compile(net, engine="litert").file == path
    assert armnb.compile(net, engine="onnxruntime").file.suffix == ".onnx"
    image = np.ones((1, 8, 8, 3), np.float32)
    expected = armnb.compile(net)(image)

    path.write_bytes(b"another model")
    assert np.allclose(armnb.compile(net, engine="litert")(image), expected, atol=1e-6)

    net = armnb.load(small_model().save(tmp_path))
    net.output(net.add(layers.ElementwiseUnary("Neg"), net.inputs[0]), "negated")
    assert (armnb.compile(net, engine="litert").run(image)["negated"] == -1).all()


def test_nodes_without_names_in_an_onnx_file_find_their_layers(tmp_path):
    file = OnnxFile(tmp_path)
    x = file.Relu(file.Conv(file.input(1, 16, 8, 8), np.ones((16, 16, 3, 3), np.float32)))
    net = armnb.load(file.save(file.Conv(x, np.ones((16, 16, 1, 1), np.float32))))
    workloads = armnb.compile(net, engine="onnxruntime").workloads
    assert workloads.workload[workloads.kernel.str.endswith("Conv")].tolist() == ["conv_0+relu_1", "conv_2"]


def test_the_nodes_of_a_loop_lie_inside_it():
    inputs = {"start": np.array(6), "most": np.array(100)}
    profile = armnb.compile(control.collatz(), engine="onnxruntime").profile(inputs, runs=2)
    (loop,) = profile.workloads.workload[profile.workloads.kernel == "Loop"]
    inside = profile.executions.query("inference == 0 and kernel == 'If'")
    assert inside.parent.tolist() == [loop] * 8  # 3, 10, 5, 16, 8, 4, 2, 1
    assert profile.workloads.total_us.sum() <= profile.inferences.duration_us.sum()


def test_a_recording_follows_the_sizes_of_each_call(engine):
    model = armnb.compile(decoder.decoder(), engine=engine)
    with model.record() as recording:
        for past in 2, 40:
            inputs = decoder.decoder_inputs(1, past, 1)
            assert np.allclose(
                next(iter(model.run(inputs).values())), armnb.compile(model.source)(inputs)[0], atol=1e-4
            )
    profile = recording.profile
    assert [sizes["past"] for sizes in profile.inferences.sizes] == [2, 40]
    assert profile.trace.omissions == ()
    assert profile.select(past=40).summary().operations.sum() > profile.select(past=2).summary().operations.sum()


def test_state_is_kept_reset_and_left_alone_by_a_profile(engine):
    net = armnb.Network()
    count = net.variable([5.0], "count")
    net.assign(count, net.add(layers.ElementwiseBinary("Add"), count, net.input("step", (1,))))
    net.output(count, "before")
    model = armnb.compile(net, engine=engine)
    assert model([1.0]) == 5
    model.profile(runs=2)
    assert model([1.0]) == 6
    model.reset()
    assert model([1.0]) == 5
    assert pickle.loads(pickle.dumps(model))([1.0]) == 5


def test_litert_times_each_lstm_that_keeps_its_state():
    profile = armnb.compile(armnb.load(shared("models/more/dtln_lstm_int8.tflite")), engine="litert").profile(runs=2)
    assert profile.workloads.kernel.tolist().count("UNIDIRECTIONAL_SEQUENCE_LSTM") == 2
    assert profile.workloads.layer.notna().all()


def test_an_unknown_litert_gives_whole_inferences_and_says_why(monkeypatch):
    monkeypatch.setattr(litert, "KNOWN_VERSIONS", ("0.1",))
    profile = armnb.compile(residual_block(), engine="litert").profile(runs=3)
    assert profile.workloads.workload.tolist() == ["whole inference"]
    assert profile.workloads.median_us[0] == profile.latency_us
    assert any("Only whole inferences" in text and "0.1" in text for text in profile.findings.text)


def test_a_profiler_that_crashes_takes_only_its_own_process(monkeypatch):
    real = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda _, **pipes: real([sys.executable, "-c", "raise SystemExit"], **pipes)
    )
    profile = armnb.compile(residual_block(), engine="litert").profile(runs=3)
    assert "profiler failed" in profile.trace.omissions[0]
    assert profile.latency_us > 0


def test_mistakes(engine, monkeypatch):
    net = residual_block()
    with pytest.raises(armnb.Error, match="'armnb', 'onnxruntime', 'litert', not 'tflite'"):
        armnb.compile(net, engine="tflite")
    with pytest.raises(armnb.Error, match="backends= is for armnb's own"):
        armnb.compile(net, "CpuRef", engine=engine)
    with pytest.raises(armnb.InputError, match="add a batch dimension"):
        armnb.compile(net, engine=engine)(np.zeros((24, 24, 16), np.float32))
    monkeypatch.setattr(engines, "find_spec", lambda name: None)
    with pytest.raises(armnb.UnsupportedError, match=rf"pip install 'armnb\[{engine}\]'"):
        armnb.compile(net, engine=engine)


def test_a_sweep_over_engines_with_real_inputs():
    images = armnb.examples.digit_images()[0][:3]
    frame = armnb.sweep(
        armnb.examples.digits(), 1, ["CpuAcc", "CpuRef"], inputs=images, engines=engines.installed(), progress=False
    )
    assert frame.engine.tolist() == ["armnb", "armnb", "onnxruntime", "litert"]
    assert frame.error.isna().all()
    assert set(frame.shapes) == {"3x8x8x1"}


def test_the_workbench_compares_two_engines(engine):
    bench = armnb.widgets.Workbench(residual_block()).run(runs=3).run(runs=3, engine=engine).compare()
    assert bench.comparison.b.runtime != "armnb"
    assert "wide" in set(bench.builder.colors.layer)


def test_the_command_line(tmp_path, capsys):
    report = tmp_path / "report.html"
    assert main(["profile", os.fspath(small_model().save(tmp_path)), "--engine", "litert", "--save", str(report)]) == 0
    assert "XNNPACK" in capsys.readouterr().out
    assert report.read_text("utf-8").startswith("<!doctype html>")
