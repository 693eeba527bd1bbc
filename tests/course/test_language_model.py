import numpy as np

import armnb
from armnb import course


def scores_in_numpy(net, tokens):
    """The Llama architecture, without a cache."""
    weights = {node.name: node.output.value for node in net.nodes if node.layer.type == "Constant"}
    angles = np.outer(range(len(tokens)), 100_000.0 ** (-np.arange(32) / 32))

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T

    def norm(x):  # its weights are all 1
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5)

    def turned(x):
        pairs = (x[..., :32] + 1j * x[..., 32:]) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = weights["embed_tokens.weight"][tokens]
    for name in (f"layers.{block}" for block in range(4)):
        q, k, v = (dense(norm(x), f"{name}.self_attn.{part}_proj").reshape(len(x), -1, 64) for part in "qkv")
        q, k, v = q.swapaxes(0, 1), k.swapaxes(0, 1).repeat(4, 0), v.swapaxes(0, 1).repeat(4, 0)
        shares = np.tril(np.exp(turned(q) @ turned(k).swapaxes(1, 2) / 8))
        attended = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = x + dense(attended, f"{name}.self_attn.o_proj")
        gate, up = (dense(norm(x), f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
        x = x + dense(gate / (1 + np.exp(-gate)) * up, f"{name}.mlp.down_proj")
    return dense(norm(x[-1]), "lm_head")


def test_decoding_with_the_cache_gives_the_scores_of_the_whole_text():
    net = armnb.examples.language_model()
    model = armnb.compile(net)
    first = model.run({"tokens": [[5, 9, 200]], "positions": [[0, 1, 2]]} | course.empty_cache(net))
    cache = {name: first[f"new_{name}"] for name in course.empty_cache(net)}
    second = model.run({"tokens": [[7]], "positions": [[3]]} | cache)
    np.testing.assert_allclose(second["scores"][0], scores_in_numpy(net, [5, 9, 200, 7]), atol=1e-3)
