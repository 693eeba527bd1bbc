"""This module makes random constants with the shape, type and magnitude that an operand needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import GraphError
from armnb.graph import Array, Layer, Quantization, TensorInfo, dtypes, shapes
from armnb.layers.convolution import SlidingLayer
from armnb.layers.recurrent import RecurrentLayer
from armnb.layers.weighted import WeightedLayer

DATA = ("x", "a", "b", "y", "first", "condition", "scores", "encodings", "updates", "grid")
"""The operands that the user must connect. All others start as random constants."""
CHANNELS = 8
KERNEL = 3
MOST_ELEMENTS = 2**27
NEAR_ONE = ("variance", "gamma", "layer_norm")
WHOLE = {"indices": 0, "lengths": 1}


def is_seeded_at_first(role: str) -> bool:
    return role not in DATA and not role.startswith("operand ")


@dataclass(frozen=True)
class Recipe:
    """A Recipe describes normally distributed values. If `spread` is 0, they all equal the mean."""

    shape: tuple[int, ...]
    dtype: str
    mean: float = 0
    spread: float = 0
    seed: int = 0
    quantization: Quantization | None = None

    @property
    def code(self) -> str:
        if not self.spread:
            return f"np.full({self.shape}, {self.mean})"
        return f"np.random.default_rng({self.seed}).normal({self.mean}, {self.spread}, {self.shape})"

    @property
    def values(self) -> Array:
        if math.prod(self.shape) > MOST_ELEMENTS:
            raise GraphError(
                f"a random constant can have at most {MOST_ELEMENTS:,} elements, and {list(self.shape)} has more"
            )
        return _values(self)


@lru_cache(64)
def _values(recipe: Recipe) -> Array:
    if not recipe.spread:
        return np.full(recipe.shape, recipe.mean)
    return np.random.default_rng(recipe.seed).normal(recipe.mean, recipe.spread, recipe.shape)


def sizes_of(value: Any) -> tuple[int, ...]:
    return shapes.sizes(shapes.as_shape([value] if isinstance(value, int) else value))


def free_standing(info: TensorInfo, seed: int) -> Recipe:
    if dtypes.is_float(info.dtype) or info.quantization:
        return Recipe(info.sizes, info.dtype.name, 0, 1, seed, info.quantization)
    return Recipe(info.sizes, info.dtype.name, 1)


def recipe_for(layer: Layer, role: str, before: Mapping[str, TensorInfo], shape: tuple[int, ...], seed: int) -> Recipe:
    """Return the recipe for a random operand.

    `before` holds the layer's earlier operands. Weights are scaled so that values keep their magnitude from layer to
    layer.
    """
    x = next((tensor for name, tensor in before.items() if name != "condition"), TensorInfo((), np.dtype("float32")))
    if role in WHOLE or role == "condition":
        return Recipe(shape, "int32" if role in WHOLE else "bool", WHOLE.get(role, 1))
    if role == "bias" and x.quantization and isinstance(layer, WeightedLayer):
        return Recipe(shape, "int32")
    if not (x.quantization or dtypes.is_float(x.dtype)):
        return Recipe(shape, x.dtype.name, 1)
    mean, spread = (1, 0.1) if role in NEAR_ONE else (0, 1) if role in DATA else (0, 0.1)
    if role.endswith("weights") and 0 not in shape:
        axis = layer.output_axis if isinstance(layer, WeightedLayer) and layer.output_axis < len(shape) else 0
        spread = float(f"{math.sqrt(shape[axis] / math.prod(shape)):.3g}") if shape else 1
    dtype = "int16" if role == "cell" and x.quantization else x.dtype.name
    steps = Quantization((mean + 3 * spread) / 127, 128 * (dtype == "uint8")) if x.quantization else None
    return Recipe(shape, dtype, mean, spread, seed, steps)


def natural_shape(layer: Layer, role: str, before: Mapping[str, TensorInfo]) -> tuple[int, ...]:
    """Return a shape that fits the layer's earlier operands, with small sizes where there is a choice."""
    known = {name: tuple(dim if isinstance(dim, int) else 1 for dim in x.shape) for name, x in before.items()}
    x = next(iter(known.values()), ()) or (1,)
    if isinstance(layer, RecurrentLayer):
        return _recurrent_shape(layer, role, known)
    if isinstance(layer, WeightedLayer) and role == "bias":
        return known["weights"][layer.output_axis :][:1]
    if isinstance(layer, layers.FullyConnected):
        depth = x[-1] if layer.keep_dims or len(x) == 1 else math.prod(x[1:])
        return (CHANNELS, depth) if layer.transpose_weights else (depth, CHANNELS)
    if isinstance(layer, SlidingLayer):
        return _filter_shape(layer, x)
    if isinstance(layer, layers.BatchNormalization):
        return (x[shapes.resolve_axis(layer.axis, len(x))],)
    if isinstance(layer, layers.LayerNormalization):
        return x[shapes.resolve_axis(layer.axis, len(x)) :]
    if isinstance(layer, layers.InstanceNormalization | layers.Prelu):
        return x[-1:]
    if isinstance(layer, layers.Gather | layers.GatherNd | layers.ScatterNd):
        return (1, *x[1:]) if role == "updates" else (1,) if isinstance(layer, layers.Gather) else (1, 1)
    others = {"y": (x[-1], CHANNELS), "grid": (*x[:-1], 2), "anchors": (*x[1:2], 4)}
    return others.get(role, x)


def _filter_shape(layer: SlidingLayer, x: tuple[int, ...]) -> tuple[int, ...]:
    window = tuple(min(KERNEL, size) for size in (*x[1:-1], 1, 1, 1)[: layer.dimensions])
    if isinstance(layer, layers.DepthwiseConvolution2d):
        return 1, *window, x[-1]
    groups = getattr(layer, "groups", 1)
    inputs, outputs = x[-1] // groups, math.ceil(CHANNELS / groups) * groups
    return (*window, inputs, outputs) if isinstance(layer, layers.Convolution3d) else (outputs, *window, inputs)


def _recurrent_shape(layer: RecurrentLayer, role: str, known: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    """Return the shape of a recurrent layer's operand. The size of the hidden state decides all others."""
    x = known.get("x") or (1, 1)
    batch, outputs = x[min(getattr(layer, "time_major", False), len(x) - 1)], (CHANNELS, *known.get("hidden", ()))[-1]
    units = (outputs, *known.get("cell", ()))[-1]
    rows = layer.gates * units
    special = {
        "input_weights": (rows, x[-1]),
        "recurrent_weights": (rows, outputs),
        "peephole": (layer.gates - 1, units),
        "layer_norm": (layer.gates, units),
        "projection_weights": (outputs, units),
        "projection_bias": (outputs,),
        "lengths": (batch,),
    }
    return special.get(role, (batch, outputs) if role in layer.states else (rows,))
