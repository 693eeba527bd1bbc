"""Findings that keep a profile from misleading."""

import numpy as np
import pytest

import armnb
from armnb import layers
from armnb.display.text import shorten
from armnb.profiling import Conditions, subnormals
from support.profiles import made_up

BUSY = Conditions(wall_s=1, cpu_s=1.2, waiting_s=0.7, preemptions=300, load=3, cores=2)


def test_a_layer_far_below_both_roofs_is_bound_by_neither():
    """The machine does 100,000 operations in a microsecond."""
    profile = made_up([[100, 90, 80]] * 5, operations=[1_600_000, 4_000_000, 6_000_000], bytes=[1] * 3)
    assert profile.workloads.bound.tolist() == ["neither", "neither", "compute"]
    assert (
        "16% of this CPU's limits for arithmetic and memory, so overhead or a slow kernel" in profile.findings.text[0]
    )


def test_a_layer_that_was_preempted_is_not_called_the_slowest():
    profile = made_up([[900, 30, 10]] * 6 + [[10, 30, 10]] * 4, conditions=BUSY)
    found = profile.findings.set_index("kind")
    assert list(found.index) == ["busy", "dominant"]
    assert found.text["dominant"].endswith("the slowest layers are b (60%), a (20%), c (20%).")
    assert made_up([[900, 30, 10]] * 2, conditions=BUSY).findings.kind.tolist() == ["busy"]


def test_each_plot_of_times_warns_of_a_busy_machine():
    profile = made_up([[10, 30, 10]] * 5, conditions=BUSY, operations=[9] * 3, bytes=[9] * 3)
    for plot in profile.plot, profile.plot_top, profile.plot_spread, profile.roofline:
        assert "busy machine" in plot().axes[0].get_title("left")
    assert "busy machine" in profile.headline


def test_findings_give_a_long_name_whole():
    name = "/model/model/layers.17/mlp/up_proj/MatMul"
    assert made_up([[10, 1]] * 5, [name, "b"]).findings.text[0].startswith(f"{name} is the slowest")


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("/model/model/layers.17/mlp/up_proj/MatMul", "…layers.17/mlp/up_proj/MatMul"),
        ("text_model.encoder.layers.3.self_attention.query.matmul", "…layers.3.…query.matmul"),
        ("MobilenetV2/expanded_conv_12/depthwise/Relu6", "MobilenetV2/exp…epthwise/Relu6"),
        ("a" * 20 + "b" * 20, "a" * 15 + "…" + "b" * 14),
    ],
)
def test_a_shortened_name_keeps_its_blocks_number(name, short):
    assert shorten(name, 30) == short


def dense(weights, scale=1.0):
    net = armnb.Network()
    x = net.add(layers.ElementwiseBinary("Mul"), net.input("x", (64, 64)), net.constant(scale), name="scale")
    net.output(net.add(layers.FullyConnected(), x, net.constant(weights), name="dense"))
    return armnb.compile(net, threads=1, optimize=False)


def counts(profile):
    return dict(profile.workloads.query("layer in ('scale', 'dense')")[["layer", "subnormals"]].values)


ONES = np.ones((64, 64), np.float32)


@pytest.mark.parametrize(
    ("backend", "slowdown", "words"),
    [("CpuRef", 39, "39 times slower"), ("CpuRef", 1.1, "cost this CPU little"), ("CpuAcc", 39, "treat them as 0")],
)
def test_subnormal_weights_are_named_with_their_cost(monkeypatch, tmp_path, backend, slowdown, words):
    monkeypatch.setattr(subnormals, "subnormal_slowdown", lambda isa: slowdown)
    weights = ONES.copy()
    weights[:6] = -1e-40
    armnb.compile(dense(weights).source, backend, optimize=False).profile(ONES).save(tmp_path / "profile.json")
    profile = armnb.load_profile(tmp_path / "profile.json")
    assert counts(profile) == {"scale": 0, "dense": 6 * 64}
    text = profile.findings.set_index("kind").text["subnormal"]
    assert "dense" in text
    assert words in text


def test_subnormal_data_is_found(monkeypatch):
    monkeypatch.setattr(subnormals, "_has_suspect", lambda trace: False)
    assert counts(dense(ONES).profile(ONES * 1e-40)) == {"scale": 64 * 64, "dense": 0}
    monkeypatch.setattr(subnormals, "_has_suspect", lambda trace: True)
    profile = dense(ONES * 1e10, scale=1e-20).profile(ONES * 1e-20)
    assert counts(profile) == {"scale": 64 * 64, "dense": 64 * 64}
    assert "subnormal" in set(profile.findings.kind)


def test_zeros_and_small_normal_numbers_are_no_finding():
    profile = dense(np.eye(64) * 2e-38).profile(ONES)
    assert "subnormal" not in set(profile.findings.kind)
