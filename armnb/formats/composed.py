"""This module builds operators that take several layers, and that the ONNX and TFLite importers both need."""

from typing import Any

from armnb import layers
from armnb.formats import sized
from armnb.formats.emitter import Emitter
from armnb.graph import Tensor, TensorInfo, dtypes, shapes
from armnb.layers import checks

ENDLESS = 2**63 - 1
"""The trip count given to a loop that has no limit on its iterations, and stops only by its condition."""
FAR = 2**31 - 1
"""An index beyond the end of any axis. Exporters write this, or a larger number, for the open end of a slice."""
RUN_COUNTER = "random_runs"
"""The name of the variable that counts runs, so that a model's random layers give new numbers in each run."""


def asserted(emit: Emitter, x: Tensor, condition: Tensor, message: str) -> Tensor:
    """Return x, after a check that the condition, one bool, is true."""
    holds = emit.cast(emit.scalar(condition), "int64")
    return emit.add(*sized.settle(emit.values, layers.Assert(message), [x], lambda: x, holds=holds))


def along(emit: Emitter, vector: Tensor, axis: int, rank: int) -> Tensor:
    """Return a vector with trailing axes of size 1, so that it broadcasts along `axis` of a tensor of this rank."""
    return emit.reshape(vector, 0, *[1] * (rank - 1 - shapes.resolve_axis(axis, rank)))


def spread_like(emit: Emitter, indices: Tensor, x: Tensor) -> Tensor:
    """Return the indices, broadcast to the shape of x."""
    return emit.add(*sized.broadcast(emit.values, indices, emit.sizes(x)))


def reversed_sequences(emit: Emitter, x: Tensor, lengths: Tensor, batch_axis: int, time_axis: int) -> Tensor:
    """Return x with the first `lengths[i]` steps of each sequence i in reverse order."""
    steps, lengths = emit.positions(x, time_axis), along(emit, emit.cast(lengths, "int64"), batch_axis, x.rank)
    mirrored = emit.binary("Sub", emit.binary("Sub", lengths, 1), steps)
    sources = emit.select(emit.compare("Less", steps, lengths), mirrored, steps)
    return emit.add(layers.GatherElements(time_axis), x, spread_like(emit, sources, x))


def random(emit: Emitter, key: Tensor, shape: Tensor, distribution: Any, seed: int, dtype: dtypes.DType) -> Tensor:
    """Return a tensor of random numbers. Its shape is given by the vector `shape`."""
    layer = layers.Random((), distribution, seed, dtype.name)

    def open_outputs() -> TensorInfo:
        return TensorInfo(sized.dims(emit.values, shape), dtype)

    return emit.add(*sized.settle(emit.values, layer, [key], open_outputs, shape=shape))


def random_classes(emit: Emitter, key: Tensor, logits: Tensor, count: Tensor | int, seed: int) -> Tensor:
    """Return int64 [batch, count]: classes drawn with the probabilities softmax(logits), for logits [batch,
    classes].
    """
    limits = emit.add(layers.CumSum(), emit.add(layers.Softmax(), emit.cast(logits, "float32")))
    # Dividing by the total makes the last limit exactly 1, which no draw reaches.
    limits = emit.binary("Div", limits, emit.add(layers.StridedSlice((-1,), (None,), axes=(1,)), limits))
    draws = random(emit, key, emit.vector(emit.size(logits, 0), count, 1), "Uniform", seed, limits.dtype)
    is_passed = emit.compare("GreaterOrEqual", draws, emit.add(layers.ExpandDims(1), limits))
    return emit.add(layers.Reduce("Sum", 2), emit.cast(is_passed, "int64"))


def suppression(emit: Emitter, layer: layers.NonMaxSuppression, boxes: Tensor, scores: Tensor, **fields: Tensor) -> Any:
    """Add a NonMaxSuppression and return its two outputs. `fields` gives its parameters, as tensors of one element."""
    scalars = {name: emit.scalar(tensor) for name, tensor in fields.items()}
    return emit.add(*sized.settle(emit.values, layer, [boxes, scores], lambda: layer.infer(boxes, scores), **scalars))


def fourier(emit: Emitter, layer: layers.Fourier, x: Tensor, lengths: Tensor) -> sized.Call:
    """Return a Fourier layer and its operands, with the transform lengths taken from the vector `lengths`."""

    def open_outputs() -> TensorInfo:
        return sized.opened(layer.infer(x), checks.items(layer.axes))

    return sized.settle(emit.values, layer, [x], open_outputs, lengths=lengths)
