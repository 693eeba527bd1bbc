"""The modes that quantize only weights."""

import numpy as np
import pytest

import armnb
from armnb import layers

RNG = np.random.default_rng(0)
TABLE, FIRST, SECOND = (RNG.normal(0, 0.2, shape).astype("f") for shape in [(300, 70), (70, 96), (96, 10)])
TOKENS = RNG.integers(0, 300, 50).astype(np.int32)


def network():
    net = armnb.Network("encoder")
    x = net.add(layers.Gather(), net.constant(TABLE), net.input("tokens", ("n",), "int32"), name="embedding")
    x = net.add(layers.FullyConnected(), x, net.constant(FIRST), name="block/up")
    x = net.add(layers.Activation("ReLu"), x)
    net.output(net.add(layers.FullyConnected(), x, net.constant(SECOND), name="head"))
    return net


def error_of(model):
    expected = np.maximum(TABLE[TOKENS] @ FIRST, 0) @ SECOND
    return float(np.linalg.norm(model(TOKENS) - expected) / np.linalg.norm(expected))


def narrow_layers(net):
    return {node.name: node.layer.bits for node in net.nodes if hasattr(node.layer, "bits")}


# A step of the weights is 1/127 or 1/8 of their largest, and rounding errs by a step over the root of 12.
@pytest.mark.parametrize(("mode", "bits", "least", "most"), [("dynamic", 8, 0.002, 0.02), ("int4", 4, 0.05, 0.16)])
def test_the_error_is_that_of_the_steps(mode, bits, least, most, tmp_path):
    armnb.quantize(network(), mode=mode).save(tmp_path / "narrow.armnb")
    net = armnb.load(tmp_path / "narrow.armnb")
    assert narrow_layers(net) == {"embedding": 8, "block/up": bits, "head": bits}
    assert least < error_of(armnb.compile(net, "CpuAcc")) < most
    assert (tmp_path / "narrow.armnb").stat().st_size < (TABLE.nbytes + FIRST.nbytes + SECOND.nbytes) / 3


def test_keep_takes_patterns():
    assert narrow_layers(armnb.quantize(network(), mode="int4", keep=["block/*", "Gather"])) == {"head": 4}
    with pytest.raises(armnb.Error, match=r"no layer or type 'blok/\*'"):
        armnb.quantize(network(), mode="dynamic", keep="blok/*")


def test_wrong_turns():
    with pytest.raises(armnb.Error, match="mode must be one of 'static', 'dynamic', 'int4'"):
        armnb.quantize(network(), mode="int8")
    with pytest.raises(armnb.InputError, match="needs samples"):
        armnb.quantize(network())
    with pytest.raises(armnb.Error, match="no float32 dense layer"):
        armnb.quantize(armnb.quantize(network(), mode="dynamic"), mode="dynamic")


def test_the_report_calls_the_metric_for_both_models():
    net = network()
    report = armnb.quantization_report(net, armnb.quantize(net, mode="int4"), [TOKENS], seconds=0.02, metric=error_of)
    assert report.metric["float"] < 1e-5 < 0.05 < report.metric["quantized"]
    assert "your metric went from" in report.headline
    with pytest.raises(armnb.Error, match="must return one number"):
        armnb.quantization_report(net, net, [TOKENS], seconds=0.02, metric=lambda model: model(TOKENS))


def test_static_mode_names_the_better_mode_where_a_channel_is_huge():
    net = armnb.Network()
    x = net.add(layers.ElementwiseBinary("Mul"), net.input("x", (4, 70)), net.constant(np.float32([500] + [1] * 69)))
    x = net.add(layers.Activation("LeakyReLu", 0.5), x)
    net.output(net.add(layers.FullyConnected(), x, net.constant(FIRST)))
    with pytest.warns(UserWarning, match="mode='dynamic'"):
        armnb.quantize(net, [RNG.normal(size=(4, 70)).astype("f") for _ in range(4)])
