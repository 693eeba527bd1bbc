"""This module rewrites the layers and types that have no kernel as several layers that have one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnb import layers
from armnb.backends.native.parts import Parts, constant, lowers
from armnb.backends.native.weights import Filters
from armnb.graph import Layer, Node, Quantization, Tensor, TensorInfo, dtypes
from armnb.graph.sizes import maximum
from armnb.layers import Activation, ElementwiseBinary, ElementwiseUnary, Mean
from armnb.layers.normalization import NormalizingLayer
from armnb.layers.pooling import PoolingLayer
from armnb.layers.reduction import SoftmaxLayer
from armnb.layers.shuffling import inverse
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import Sweep

ADD, SUB, MUL, DIV = (ElementwiseBinary(name) for name in ("Add", "Sub", "Mul", "Div"))
SQUARE = Activation("Square")
MOST_SUMMED_SLICES = 15
SMALLEST_FLOAT32, LARGEST_FLOAT32 = 2.0**-149, float(np.finfo(np.float32).max)


def as_float32(parts: Parts, x: Tensor) -> Tensor:
    """Return x in float32, adding a conversion if it needs one."""
    if x.dtype == "float32" or x.dtype == "float64":
        return x
    return parts.add(layers.Dequantize(), x) if x.value is None else constant(x.dequantize(x.value))


def as_stored(parts: Parts, x: Tensor, like: TensorInfo) -> None:
    """Add the conversion that brings x into the type and quantization of `like`, if it needs one."""
    if not x.same_encoding(like):
        parts.add((layers.Quantize if like.quantization else layers.Cast)(like.dtype.name), x, like=like)


def _is_narrow_float(tensor: Tensor) -> bool:
    return dtypes.is_float(tensor.dtype) and tensor.dtype.itemsize == 2


@lowers(WeightedLayer | PoolingLayer | NormalizingLayer | layers.BatchMatMul | layers.Reduce | layers.ArgMinMax)
def in_float32(layer: Layer, parts: Parts, *operands: Tensor) -> None:
    """Widen the operands, compute in float32 and round once, as CpuRef does.

    This lowering is not used for layers that must sum quantized values exactly.
    """
    only_picks = layer.variant in ("Max", "Min") and operands[0].same_encoding(parts.node.output)
    is_real = only_picks or isinstance(layer, NormalizingLayer | layers.ArgMinMax)
    if any(_is_narrow_float(x) or (is_real and x.quantization) for x in operands[: None if is_real else 1]):
        as_stored(parts, parts.add(layer, *(as_float32(parts, x) for x in operands)), parts.node.output)


@lowers(layers.Attention | layers.RotaryEmbedding | layers.QuantizedFullyConnected | layers.QuantizedConvolution2d)
def widening_floats(layer: Layer, parts: Parts, *operands: Tensor) -> None:
    """Compute 16-bit floats in float32, and leave indices and narrow weights as they are."""
    if _is_narrow_float(operands[0]):
        wide = (as_float32(parts, x) if _is_narrow_float(x) else x for x in operands)
        as_stored(parts, parts.add(layer, *wide), parts.node.output)


@lowers(WeightedLayer)
def by_bytes(layer: WeightedLayer, parts: Parts, x: Tensor, weights: Tensor, *bias: Tensor) -> None:
    """Split 16-bit inputs into their high and low bytes. Each half gives sums that float32 holds exactly."""
    output = parts.node.output
    if not (x.quantization and output.quantization and x.dtype.itemsize == 2):
        return
    if weights.value is None or any(tensor.value is None for tensor in bias):
        return
    filters = Filters.of(layer, parts.node)
    high_bias, low_bias = np.divmod(filters.bias, 256)
    if weights.dtype.itemsize > 1 or (256 * filters.absolute_sums() + np.abs(high_bias) + 256).max() > 2**24:
        return
    steps = parts.add(layers.Dequantize(), parts.add(layers.Reinterpret(_in_steps(x.quantization)), x))
    high = parts.add(layers.Floor(), parts.add(MUL, steps, 1 / 256))
    low = parts.add(SUB, steps, parts.add(MUL, high, 256))
    whole = constant(weights.steps(weights.value).astype(np.float32))
    high, low = (
        parts.add(layer, half, whole, constant(b.astype(np.float32)))
        for half, b in [(high, high_bias), (low, low_bias)]
    )
    scaled = parts.add(MUL, parts.add(ADD, parts.add(MUL, high, 256), low), constant(filters.multipliers.copy()))
    rounded = TensorInfo((), output.dtype, _in_steps(output.quantization))
    parts.add(
        layers.Reinterpret(output.quantization), parts.add(layers.Quantize(output.dtype.name), scaled, like=rounded)
    )


def _in_steps(quantization: Quantization) -> Quantization:
    return Quantization(1, quantization.zero_point)


@lowers(layers.Cast)
def cast_through_int32(layer: layers.Cast, parts: Parts, x: Tensor) -> None:
    """Cast a float to a narrow integer by way of int32."""
    if dtypes.is_float(x.dtype) and layer.dtype in dtypes.QUANTIZABLE:
        parts.add(layers.Cast(layer.dtype), parts.add(layers.Cast("int32"), x))


@lowers(layers.Gather | layers.GatherNd | layers.Resize | layers.Interpolate)
def pick_then_requantize(layer: Layer, parts: Parts, x: Tensor, *others: Tensor) -> None:
    """Pick the stored values first, and then change their quantization."""
    if layer.variant in ("", "Nearest", "NearestNeighbor") and not x.same_encoding(parts.node.output):
        as_stored(parts, parts.add(layer, x, *others), parts.node.output)


@lowers(SoftmaxLayer)
def softmax_in_float64(layer: SoftmaxLayer, parts: Parts, x: Tensor) -> None:
    """Spell out a softmax in float64, for which only elementwise layers and reductions have kernels."""
    if x.dtype == "float64":
        x = parts.add(MUL, x, constant(np.array(layer.beta, np.float64)))
        x = parts.add(SUB, x, parts.add(layers.Reduce("Max", layer.axis, keep_dims=True), x))
        powers = parts.add(ElementwiseUnary("Exp"), x)
        total = parts.add(layers.Reduce("Sum", layer.axis, keep_dims=True), powers)
        if isinstance(layer, layers.LogSoftmax):
            parts.add(SUB, x, parts.add(ElementwiseUnary("Log"), total))
        else:
            parts.add(DIV, powers, total)


@lowers(SoftmaxLayer | layers.ArgMinMax)
def along_last_axis(layer: Any, parts: Parts, x: Tensor) -> None:
    """Transpose the layer's axis to the end, where its kernel works."""
    axis = layer.axis % x.rank
    if math.prod(x.sizes[axis + 1 :]) != 1:
        order = *range(axis), *range(axis + 1, x.rank), axis
        y = parts.add(replace(layer, axis=-1), parts.transpose(x, order), like=parts.node.output)
        if isinstance(layer, SoftmaxLayer):
            parts.transpose(y, inverse(order))


@lowers(layers.Reduce)
def over_neighbouring_axes(layer: layers.Reduce, parts: Parts, x: Tensor) -> None:
    """Transpose the reduced axes to the front, so that they lie next to each other."""
    axes = layer.resolve_axes(x.rank)
    if axes and axes[-1] - axes[0] >= len(axes):
        moved = parts.transpose(x, [*axes, *(axis for axis in range(x.rank) if axis not in axes)])
        reduced = parts.add(replace(layer, axes=tuple(range(len(axes)))), moved, like=parts.node.output)
        parts.reshape(reduced, *parts.node.output.sizes)


@lowers(layers.InstanceNormalization)
def instance_normalization(layer: layers.InstanceNormalization, parts: Parts, x: Tensor, *affine: Tensor) -> None:
    """Spell out the mean and the variance of each channel."""
    mean = Mean(tuple(range(1, x.rank - 1)), keep_dims=True)
    centred = parts.add(SUB, x, parts.add(mean, x))
    variance = parts.add(ADD, parts.add(mean, parts.add(SQUARE, centred)), layer.epsilon)
    factor = parts.add(ElementwiseUnary("Rsqrt"), variance)
    scaled = parts.add(MUL, centred, parts.add(MUL, factor, affine[0]) if affine else factor)
    if affine[1:]:
        parts.add(ADD, scaled, affine[1])


@lowers(layers.L2Normalization)
def l2_normalization(layer: layers.L2Normalization, parts: Parts, x: Tensor) -> None:
    """Spell out the norm.

    Each row is first divided by its largest value, so that its squares neither overflow nor vanish.
    """
    least_norm = max(math.sqrt(max(layer.epsilon, 0)), SMALLEST_FLOAT32 if layer.epsilon > 0 else 0)
    largest = parts.add(layers.Reduce("Max", layer.axis, keep_dims=True), parts.add(ElementwiseUnary("Abs"), x))
    largest = parts.add(Activation("BoundedReLu", LARGEST_FLOAT32, SMALLEST_FLOAT32), largest)
    scaled = parts.add(DIV, x, largest)
    total = parts.add(layers.Reduce("Sum", layer.axis, keep_dims=True), parts.add(SQUARE, scaled))
    norm = parts.add(ElementwiseUnary("Sqrt"), total)
    parts.add(DIV, scaled, parts.add(ElementwiseBinary("Maximum"), norm, parts.add(DIV, least_norm, largest)))


def _unsupported_normalization(layer: layers.Normalization, node: Node) -> str | None:
    is_usual = layer.channel == "Across" and layer.size <= MOST_SUMMED_SLICES and layer.k > 0 and layer.alpha >= 0
    return None if is_usual else f"it sums only across channels, at most {MOST_SUMMED_SLICES}, with a positive k"


@lowers(layers.Normalization, unless=_unsupported_normalization)
def local_response(layer: layers.Normalization, parts: Parts, x: Tensor) -> None:
    """Sum the squares of neighbouring channels as shifted slices."""
    padded = parts.add(layers.Pad((0, 0, 0, ((layer.size - 1) // 2, layer.size // 2))), parts.add(SQUARE, x))
    total, *others = (parts.add(layers.Slice((0, 0, 0, first), x.sizes), padded) for first in range(layer.size))
    for other in others:
        total = parts.add(ADD, total, other)
    logarithm = parts.add(ElementwiseUnary("Log"), parts.add(Activation("Linear", layer.alpha, layer.k), total))
    parts.add(MUL, x, parts.add(ElementwiseUnary("Exp"), parts.add(MUL, logarithm, -layer.beta)))


@lowers(layers.SpaceToBatchNd)
def space_to_batch(layer: layers.SpaceToBatchNd, parts: Parts, x: Tensor) -> None:
    """Spell out the layer as a Pad and a Transpose."""
    padded = parts.add(layer.pad(x.rank), x, like=parts.node.output)
    split, order = layer.pattern(padded.sizes)
    parts.reshape(parts.transpose(parts.reshape(padded, *split), order), *parts.node.output.sizes)


@lowers(layers.BatchToSpaceNd)
def batch_to_space(layer: layers.BatchToSpaceNd, parts: Parts, x: Tensor) -> None:
    """Spell out the layer as a Transpose and a Slice."""
    split, order = layer.pattern(x.sizes)
    uncropped: Any = layer.uncropped(x.shape)
    whole = parts.reshape(parts.transpose(parts.reshape(x, *split), order), *uncropped)
    parts.add(layers.Slice(tuple(cut.start for cut in layer.slices(x.rank)), parts.node.output.sizes), whole)


@lowers(layers.Pooling3d)
def planes_then_depth(layer: layers.Pooling3d, parts: Parts, x: Tensor) -> None:
    """Pool each plane, and then along the depth.

    That gives a box's largest value, and also its mean unless that is rounded in between.
    """
    sweeps, output = layer.window(x.sizes).sweeps(x.sizes), parts.node.output
    if any(maximum(s.before, s.after) > s.kernel - 1 for s in sweeps) or (x.quantization and layer.algorithm != "Max"):
        return

    def pooling(kind: Any, along: Sequence[Sweep]) -> Layer:
        size, stride, dilation = ([getattr(s, name) for s in along] for name in ("kernel", "stride", "dilation"))
        padding = [(s.before, s.after) for s in along]
        return kind(layer.algorithm, size, stride, padding, layer.rounding, layer.padding_method, dilation)

    planes = parts.add(pooling(layers.Pooling2d, sweeps[1:]), parts.reshape(x, -1, *x.sizes[2:]))
    boxes = parts.add(pooling(layers.Pooling1d, sweeps[:1]), parts.reshape(planes, *x.sizes[:2], -1), like=output)
    parts.reshape(boxes, *output.sizes)


@lowers(layers.Convolution3d)
def stacked_planes(layer: layers.Convolution3d, parts: Parts, x: Tensor, weights: Tensor, *bias: Tensor) -> None:
    """Make the planes under one window the channels of one image, which a 2-d convolution then reads."""
    if weights.value is None or layer.groups > 1:
        return
    deep, *flat = layer.window(weights.sizes).sweeps(x.sizes)
    padded = parts.add(layers.Pad((0, (deep.before, deep.after), 0, 0, 0)), x)
    starts = range(0, deep.span, deep.dilation)
    cuts = (layers.StridedSlice((i,), (i + deep.reach - deep.span + 1,), (deep.stride,), (1,)) for i in starts)
    planes = parts.add(layers.Concat(), *(parts.add(cut, padded) for cut in cuts))
    filters = weights.value.transpose(4, 1, 2, 0, 3).reshape(weights.sizes[4], *weights.sizes[1:3], -1)
    flat_layer = layers.Convolution2d(
        tuple(s.stride for s in flat), tuple((s.before, s.after) for s in flat), tuple(s.dilation for s in flat)
    )
    images, output = parts.reshape(planes, -1, *planes.sizes[2:]), parts.node.output
    result = parts.add(flat_layer, images, constant(filters, on_first_axis(weights.quantization)), *bias, like=output)
    parts.reshape(result, *output.sizes)


def on_first_axis(quantization: Quantization | None, picked: Any = Ellipsis) -> Quantization | None:
    """Return the quantization of weights whose channels have moved to axis 0, and of which some may be `picked`."""
    if quantization is None or quantization.axis is None:
        return quantization
    return Quantization(quantization.scales()[picked], quantization.zero_points()[picked], 0)
