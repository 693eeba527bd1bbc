"""The passes that find attention and rotary positions, in the forms that exporters write."""

import numpy as np
import pytest

SCALES = {
    "after": lambda f, q, k: f.Div(f.MatMul(q, k), 2.0),
    "on both": lambda f, q, k: f.MatMul(f.Mul(q, 0.7), f.Mul(k, 0.7)),
    "none": lambda f, q, k: f.MatMul(q, k),
}
MASKS = {
    "none": lambda f, scores: scores,
    "added": lambda f, scores: f.Add(scores, f.input(2, 1, 1, "n")),
    "selected": lambda f, scores: f.Where(f.Greater(f.input("n", 1), f.input("n")), scores, float(np.finfo("f").min)),
}
SIZES = [{"n": 1}, {"n": 5}, {"n": 40}]


def heads(f, count=4, order=(0, 2, 1, 3)):
    return f.Transpose(f.input(2, "n", count, 8), perm=order)


def computing(model):
    kinds = [node.layer.type for node in model.optimization.after.nodes]
    return [kind for kind in kinds if kind in ("Attention", "RotaryEmbedding", "BatchMatMul", "Softmax", "BroadcastTo")]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("scale", SCALES)
def test_attention_is_found(f, scale, mask):
    scores = MASKS[mask](f, SCALES[scale](f, heads(f), heads(f, order=(0, 2, 3, 1))))
    assert computing(f.check(f.MatMul(f.Softmax(scores), heads(f)), feeds=SIZES)) == ["Attention"]


def test_grouped_heads_are_not_copied_and_hidden_rows_give_zero(f):
    def repeated():
        return f.Reshape(f.Expand(f.Unsqueeze(heads(f, 2), [2]), [1, 1, 2, 1, 1]), [2, 4, -1, 8])

    scores = f.MatMul(heads(f), f.Transpose(repeated(), perm=(0, 1, 3, 2)))
    weights = f.Softmax(f.Add(scores, f.Where(f.Greater(f.input("n", 1), 0.0), 0.0, -np.inf)))
    y = f.MatMul(f.Where(f.IsNaN(weights), 0.0, weights), repeated())
    assert computing(f.check(y, feeds=SIZES)) == ["Attention"]


@pytest.mark.parametrize("reason", ["the weights are an output", "another axis", "a mild filling"])
def test_what_only_looks_like_attention_stays(f, reason):
    scores = f.MatMul(heads(f), heads(f, order=(0, 2, 3, 1)))
    if reason == "a mild filling":
        scores = f.Where(f.Greater(f.input("n"), 0.0), scores, -1.0)
    weights = f.Softmax(scores, axis=2 if reason == "another axis" else 3)
    outputs = [f.MatMul(weights, heads(f))] + [weights] * (reason == "the weights are an output")
    assert "Attention" not in computing(f.check(*outputs, feeds=SIZES))


@pytest.mark.parametrize(("middle", "found"), [(4, ["RotaryEmbedding"]), (3, [])])
def test_rotary_positions_need_equal_halves(f, middle, found):
    x, cosines, sines = heads(f), f.input(1, 1, "n", 8), f.input(1, 1, "n", 8)
    turned = f.Concat(f.Neg(f.Slice(x, [middle], [99], [3])), f.Slice(x, [0], [middle], [3]), axis=-1)
    assert computing(f.check(f.Add(f.Mul(x, cosines), f.Mul(turned, sines)), feeds=SIZES)) == found


def test_a_gated_mlp_is_two_workloads(f):
    x = f.input("n", 16)
    gate = f.MatMul(x, f.weights(16, 24))
    model = f.check(f.Mul(f.Mul(gate, f.Sigmoid(gate)), f.MatMul(x, f.weights(16, 24))), feeds=SIZES)
    assert "fuse_gate" in set(model.optimization.changes.pass_name)
    assert len(model.profile(sizes={"n": 3}, runs=1).summary()) == 2
