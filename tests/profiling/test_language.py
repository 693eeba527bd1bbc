"""Time by module, and the findings about a language model."""

import numpy as np
import pytest

import armnb
from armnb import layers

WIDTH = 64


@pytest.fixture(scope="module")
def profile():
    net, weights = armnb.Network(), np.eye(WIDTH, dtype="f")
    x = net.input("x", (1, 1, "new", WIDTH))
    for block in range(2):
        dense = layers.FullyConnected(keep_dims=True)
        queries = net.add(dense, x, net.constant(weights * (block + 1)), name=f"/body/layer.{block}/query/MatMul")
        x = net.add(layers.Attention(), queries, x, x, name=f"/body/layer.{block}/Attention")
    net.output(net.add(layers.Softmax(), x, name="scores"))
    model = armnb.compile(net, threads=1)
    with model.record() as recording:
        for length in 20, 1, 1, 1:
            model(np.ones((1, 1, length, WIDTH), "f"))
    return recording.profile


def test_time_by_module(profile):
    modules = profile.summary(by="module", depth=2)
    assert modules.set_index("module").workloads.to_dict() == {"body.layer.0": 2, "body.layer.1": 2, "(no module)": 1}
    assert modules.share.sum() == pytest.approx(profile.summary().share.sum())


def finding(profile, kind):
    return list(profile.findings.text[profile.findings.kind == kind])


def test_the_prompt_stands_apart_from_decoding(profile):
    (text,) = finding(profile, "prompt")
    assert "Reading 1 prompt" in text
    assert "each of 3 tokens. Use profile.select(new=1)" in text
    assert not finding(profile.select(new=1), "prompt")
    assert all(isinstance(names, tuple) for names in profile.findings.layers)


def test_only_a_token_is_held_against_the_memory_limit(profile):
    assert len(finding(profile.select(new=1), "decoding")) == 1
    assert not finding(profile.select(new=20), "decoding")
