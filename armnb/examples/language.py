"""This module builds language models of the Llama architecture: a small one with random weights, and SmolLM2."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import Error
from armnb.files import PathLike, as_path
from armnb.graph import Array, Network, Tensor, dtypes

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_POSITIONS = 2048
HEAD_CHANNELS = 64
ROTARY_BASE = 100_000

Weights = Callable[[str, tuple[int, ...]], Array]
"""A function of this type returns the array that has a given name and shape."""


@dataclass(frozen=True)
class Architecture:
    """An Architecture holds the sizes of a language model."""

    vocabulary: int
    blocks: int
    heads: int
    cache_heads: int
    hidden: int


def language_model(seed: int = 0) -> Network:
    """Return a small language model with RANDOM weights. It runs like a real one, but its tokens mean nothing.

    The inputs are `tokens` and their `positions`, both int32 [1, sequence], and the cache: `keys_0`, `values_0`,
    `keys_1` and so on, each [1, heads, past, channels]. The outputs are the `scores` of the token that comes next, and
    the longer cache: `new_keys_0`, `new_values_0` and so on. A text can have up to 2,048 tokens.
    """
    rng = np.random.default_rng(seed)

    def random_weights(name: str, shape: tuple[int, ...]) -> Array:
        if len(shape) == 1:
            return np.ones(shape, np.float32)
        return rng.standard_normal(shape, np.float32) / shape[1] ** 0.5

    sizes = Architecture(vocabulary=256, blocks=4, heads=8, cache_heads=2, hidden=1408)
    return _Builder("language_model_random_weights", sizes, random_weights).build()


def smollm2(weights: PathLike | None = None) -> Network:
    """Return the trained SmolLM2-135M-Instruct (Apache-2.0), with the inputs and outputs of `language_model`.

    `weights` is the path of its .safetensors file. Without a path, the file is downloaded from Hugging Face: 270 MB.
    """
    arrays = _read(weights)

    def trained_weights(name: str, shape: tuple[int, ...]) -> Array:
        key = "model.embed_tokens.weight" if name == "lm_head" else f"model.{name}.weight"
        if key not in arrays or arrays[key].shape != shape:
            raise Error(f"{weights} has no {key} of shape {list(shape)}; it must hold the weights of {REPOSITORY}")
        return arrays[key].astype(np.float32)

    sizes = Architecture(vocabulary=49152, blocks=30, heads=9, cache_heads=3, hidden=1536)
    return _Builder("smollm2", sizes, trained_weights).build()


class _Builder:
    """A _Builder adds the layers of a language model to a new Network."""

    def __init__(self, name: str, sizes: Architecture, weights: Weights) -> None:
        self.net, self.sizes, self.weights, self.width = Network(name), sizes, weights, sizes.heads * HEAD_CHANNELS

    def build(self) -> Network:
        net = self.net
        tokens, positions = (net.input(name, (1, "sequence"), "int32") for name in ("tokens", "positions"))
        table = self._constant("embed_tokens", self.sizes.vocabulary, self.width)
        x, angles = net.add(layers.Gather(), table, tokens, name="embed_tokens"), self._angles(positions)
        for block in range(self.sizes.blocks):
            name = f"layers.{block}"
            attended = self._attention(self._norm(x, f"{name}.input_layernorm"), block, angles)
            x = net.add(layers.ElementwiseBinary("Add"), x, attended, name=f"{name}.add_attention")
            mixed = self._mlp(self._norm(x, f"{name}.post_attention_layernorm"), f"{name}.mlp")
            x = net.add(layers.ElementwiseBinary("Add"), x, mixed, name=f"{name}.add_mlp")
        last = net.add(layers.Gather(axis=1), x, net.constant(np.int32(-1)), name="last_position")
        net.output(self._dense(self._norm(last, "norm"), "lm_head", self.sizes.vocabulary), "scores")
        return net

    def _angles(self, positions: Tensor) -> list[Tensor]:
        """Return the cosines and the sines by which the queries and keys at these positions are rotated."""
        frequencies = ROTARY_BASE ** (-np.arange(0, HEAD_CHANNELS, 2) / HEAD_CHANNELS)
        angles = np.outer(np.arange(MOST_POSITIONS), frequencies)
        tables = {"cosines": np.cos(angles), "sines": np.sin(angles)}
        rows = [self.net.add(layers.Gather(), self.net.constant(tables[name]), positions, name=name) for name in tables]
        return [self.net.add(layers.ExpandDims(1), row) for row in rows]

    def _attention(self, x: Tensor, block: int, angles: list[Tensor]) -> Tensor:
        net, name = self.net, f"layers.{block}.self_attn"
        queries = net.add(layers.RotaryEmbedding(), self._heads(x, f"{name}.q_proj", self.sizes.heads), *angles)
        keys = net.add(layers.RotaryEmbedding(), self._heads(x, f"{name}.k_proj", self.sizes.cache_heads), *angles)
        values = self._heads(x, f"{name}.v_proj", self.sizes.cache_heads)
        cached = self._with_cache(keys, f"keys_{block}"), self._with_cache(values, f"values_{block}")
        y = net.add(layers.Attention(causal=True), queries, *cached, name=name)
        y = net.add(layers.Reshape((1, -1, self.width)), net.add(layers.Transpose((0, 2, 1, 3)), y))
        return self._dense(y, f"{name}.o_proj", self.width)

    def _heads(self, x: Tensor, name: str, heads: int) -> Tensor:
        """Return a dense layer's result as [1, heads, positions, channels]."""
        y = self.net.add(layers.Reshape((1, -1, heads, HEAD_CHANNELS)), self._dense(x, name, heads * HEAD_CHANNELS))
        return self.net.add(layers.Transpose((0, 2, 1, 3)), y)

    def _with_cache(self, new: Tensor, name: str) -> Tensor:
        past = self.net.input(name, (1, self.sizes.cache_heads, "past", HEAD_CHANNELS))
        whole = self.net.add(layers.Concat(2), past, new, name=f"append_{name}")
        self.net.output(whole, f"new_{name}")
        return whole

    def _mlp(self, x: Tensor, name: str) -> Tensor:
        gate = self.net.add(layers.Activation("Swish"), self._dense(x, f"{name}.gate_proj", self.sizes.hidden))
        gated = self.net.add(
            layers.ElementwiseBinary("Mul"), gate, self._dense(x, f"{name}.up_proj", self.sizes.hidden)
        )
        return self._dense(gated, f"{name}.down_proj", self.width, self.sizes.hidden)

    def _dense(self, x: Tensor, name: str, outputs: int, inputs: int | None = None) -> Tensor:
        layer = layers.FullyConnected(transpose_weights=True, keep_dims=True)
        return self.net.add(layer, x, self._constant(name, outputs, inputs or self.width), name=name)

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return self.net.add(layers.LayerNormalization(center=False), x, self._constant(name, self.width), name=name)

    def _constant(self, name: str, *shape: int) -> Tensor:
        return self.net.constant(self.weights(name, shape), f"{name}.weight")


def _read(path: PathLike | None) -> dict[str, Array]:
    """Return the arrays of a .safetensors file of bfloat16 weights."""
    try:
        import safetensors

        deserialize: Callable[[bytes], Any] = safetensors.deserialize

        if path is None:
            from huggingface_hub import hf_hub_download

            path = hf_hub_download(REPOSITORY, "model.safetensors")
        stored, dtype = deserialize(as_path(path).read_bytes()), dtypes.as_dtype("bfloat16")
        return {name: np.frombuffer(entry["data"], dtype).reshape(entry["shape"]) for name, entry in stored}
    except ImportError:
        raise Error("SmolLM2's weights need two more packages: pip install huggingface-hub safetensors") from None
    except Exception as error:  # the two packages raise their own kinds of error
        raise Error(f"cannot get the weights from {path or REPOSITORY}: {error}") from None
