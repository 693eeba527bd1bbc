"""This module writes TFLite's convolutions, matrix products, pooling and resizing."""

from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from armnb import layers
from armnb.formats import sized
from armnb.graph import Quantization, Tensor, shapes
from armnb.layers import checks
from armnb.layers.quantized_weights import unpack_bits
from armnb.layers.window import Window
from armnb.writers.composer import FLOAT
from armnb.writers.lowerings.products import narrow_weights
from armnb.writers.lowerings.windowed import crops, explicit_padding, required_padding
from armnb.writers.rules import Results, Step, constant_value
from armnb.writers.tflite.writer import TfliteWriter, writes

SAME, VALID = tflite.Padding.SAME, tflite.Padding.VALID
RESIZE_FLAGS = {
    ("Linear", "half_pixel"): (False, True),
    ("Linear", "pytorch_half_pixel"): (False, True),
    ("Linear", "asymmetric"): (False, False),
    ("Linear", "align_corners"): (True, False),
    ("floor", "asymmetric"): (False, False),
    ("floor", "tf_half_pixel_for_nn"): (False, True),
    ("round_prefer_ceil", "half_pixel"): (False, True),
    ("round_prefer_ceil", "align_corners"): (True, False),
}
"""Maps Interpolate's method or nearest mode, and its coordinates, to (align_corners, half_pixel_centers)."""


def _padding_word(window: Window, x: Tensor) -> int | None:
    """Return TFLite's SAME or VALID if one of them gives the same window positions, and otherwise None."""
    if window.padding == "same" and not window.round_up:
        return SAME
    if not shapes.is_fixed(x.shape[1:-1]):
        pairs = None if window.round_up else explicit_padding(window, x.shape)
        if pairs is not None and pairs == explicit_padding(replace(window, padding="same"), x.shape) and np.any(pairs):
            return SAME
        return VALID if pairs is not None and not np.any(pairs) else None
    sweeps = window.sweeps(x.shape)  # type: ignore[arg-type]
    if all(sweep.before == 0 and sweep.reach <= sweep.size < sweep.reach + sweep.stride for sweep in sweeps):
        return VALID
    same = Window(window.kernel, window.stride, window.dilation, "same").sweeps(x.shape)  # type: ignore[arg-type]
    return SAME if all((a.before, a.count) == (b.before, b.count) for a, b in zip(sweeps, same, strict=True)) else None


def _steps(window: Window, with_dilation: bool) -> dict[str, int]:
    axes = "DHW"[-len(window.kernel) :]
    strides, dilations = (checks.extents("a step", each, len(axes)) for each in (window.stride, window.dilation))
    options = {f"Stride{axis}": stride for axis, stride in zip(axes, strides, strict=True)}
    return options | {f"Dilation{axis}Factor": n for axis, n in zip(axes, dilations, strict=True) if with_dilation}


def _bias(out: TfliteWriter, step: Step) -> Tensor:
    """Return the bias, or zeros if the layer has none, because several of LiteRT's kernels need a bias."""
    x, weights, *bias = step.inputs
    zeros = out.constant(np.zeros(weights.sizes[step.layer.output_axis]), "int32" if x.quantization else FLOAT)
    whole = replace(step, inputs=(x, weights, *(bias or [zeros])))
    return out.bias_with_scales(whole) if x.quantization else whole.inputs[2]


@writes(layers.Convolution2d, layers.DepthwiseConvolution2d, layers.Convolution3d)
def convolution(out: TfliteWriter, step: Step) -> Results:
    layer, (x, weights) = step.layer, step.inputs[:2]
    window, code = layer.window(weights.sizes), f"CONV_{layer.dimensions}D"
    if code == "CONV_3D" and layer.groups > 1:
        return None
    options = _steps(window, with_dilation=True)
    if isinstance(layer, layers.DepthwiseConvolution2d):
        channels = x.shape[3] if isinstance(x.shape[3], int) else weights.sizes[3]
        code, options["DepthMultiplier"] = "DEPTHWISE_CONV_2D", weights.sizes[3] // channels
    if (padding := _padding_word(window, x)) is None:
        x, padding = out.padded(x, [(0, 0), *required_padding(window, x), (0, 0)]), VALID
    return out.operator(code, [x, weights, _bias(out, step)], step.y, Padding=padding, **options, **out.fused(step))


@writes(layers.QuantizedConvolution2d)
def with_narrow_filters(out: TfliteWriter, step: Step) -> Results:
    """Write a dynamic-range convolution, which has int8 weights with a positive scale for each output channel."""
    x, weights, scales, *bias = step.inputs
    if x.dtype != FLOAT or weights.value is None or scales.value is None or not (scales.value > 0).all():
        return None
    filters = out.constant(weights.value, "int8", Quantization(scales.value, 0, 0), weights.name)
    plain = layers.Convolution2d(step.layer.stride, step.layer.padding, step.layer.dilation)
    return convolution(out, replace(step, layer=plain, inputs=(x, filters, *bias)))


@writes(layers.TransposeConvolution2d, waits_for=["output_size"])
def transpose_convolution(out: TfliteWriter, step: Step) -> Results:
    layer, (x, weights) = step.layer, step.inputs[:2]
    if layer.groups > 1:
        return None
    strides = {"StrideH": layer.stride[0], "StrideW": layer.stride[1]}

    def convolved(filters: Tensor, size: Tensor, padding: int, like: Any) -> Tensor:
        shape = out.cast(out.vector(out.size(x, 0), size, weights.sizes[0]), "int32")
        return out.operator("TRANSPOSE_CONV", [shape, filters, x, _bias(out, step)], like, Padding=padding, **strides)

    if step.waiting:
        if layer.padding not in ("same", "valid") or max(layer.dilation) > 1:
            return None
        return convolved(
            weights, out.setting(step, "output_size", "int64"), SAME if layer.padding == "same" else VALID, step.y
        )
    cut, filters = crops(layer, x, weights.sizes[1:3]), _without_dilation(out, weights, layer.dilation)
    overlaps = np.subtract(filters.sizes[1:3], layer.stride)
    spread = out.binary("Mul", out.sizes(x, 1, 3), out.integers(layer.stride))
    # SAME cuts off the windows' whole overhang, or up to a stride more, and takes half of that from the front.
    if all(
        0 <= b + a - o < s and b == max(b + a, 0) // 2 for (b, a), o, s in zip(cut, overlaps, layer.stride, strict=True)
    ):
        return convolved(filters, out.binary("Add", spread, out.integers(overlaps - np.sum(cut, axis=1))), SAME, step.y)
    more = [max(-after, 0) for _, after in cut]  # extra cells at the far edge, made by padding the kernel with zeros
    filters = out.padded(filters, [(0, 0), *((0, count) for count in more), (0, 0)])
    size = out.binary("Add", spread, out.integers(overlaps + more))
    whole = convolved(
        filters, size, VALID, step.y.reshaped((x.shape[0], *sized.dims(out.values, size), weights.sizes[0]))
    )
    begin, end = zip(*((before, -after if after > 0 else None) for before, after in cut), strict=True)
    return out.add(layers.StridedSlice(begin, end, axes=(1, 2)), whole)


def _without_dilation(out: TfliteWriter, weights: Tensor, dilation: tuple[int, ...]) -> Tensor:
    """Return the weights with zeros in the gaps between their taps."""
    if max(dilation) == 1:
        return weights
    (outputs, height, width, inputs), (down, across) = weights.sizes, dilation
    shape = outputs, (height - 1) * down + 1, (width - 1) * across + 1, inputs
    spread = np.broadcast_to(weights.quantize(np.zeros((outputs, 1, 1, 1))), shape).copy()
    spread[:, ::down, ::across] = constant_value(weights, "dilated weights")
    return out.constant(spread, None, weights.quantization, weights.name)


@writes(layers.FullyConnected)
def fully_connected(out: TfliteWriter, step: Step) -> Results:
    layer, (x, weights, *bias) = step.layer, step.inputs
    matrix, steps = weights, weights.quantization
    if not layer.transpose_weights and weights.value is not None:
        matrix = out.constant(
            weights.value.T, None, steps and Quantization(steps.scale, steps.zero_point, 0), weights.name
        )
    elif not layer.transpose_weights:
        matrix = out.transposed(weights, (1, 0))
    operands = [x, matrix, _bias(out, step) if bias or x.quantization else None]
    return out.operator("FULLY_CONNECTED", operands, step.y, KeepNumDims=layer.keep_dims, **out.fused(step))


@writes(layers.QuantizedFullyConnected)
def with_narrow_weights(out: TfliteWriter, step: Step) -> Results:
    """Write a QuantizedFullyConnected.

    LiteRT's dynamic-range layer has symmetric int8 weights with a scale for each row, and rounds each input row.
    """
    layer, x = step.layer, step.x
    if layer.blocks > 1 or layer.rounding not in ("Row", "Tensor") or any(t.value is None for t in step.inputs[1:4]):
        return None
    weights, scales, zero_points = narrow_weights(step)
    steps = (unpack_bits(weights, layer.bits, layer.width).astype(np.int16) - zero_points) * np.sign(scales).astype(
        np.int16
    )
    if not -128 <= steps.min() <= steps.max() <= 127:
        return None
    if layer.rounding == "Tensor" and set(x.shape[:-1]) - {1}:
        out.note("LiteRT rounds each row of the input to 8 bits by itself, which is a little more exact")
    quantization = Quantization(np.where(scales == 0, 1, np.abs(scales)), 0, 0)
    operands = [x, out.constant(steps, "int8", quantization, step.inputs[1].name), (*step.inputs, None)[4]]
    options = {"KeepNumDims": True, "AsymmetricQuantizeInputs": True}
    return out.operator("FULLY_CONNECTED", operands, step.y, **options, **out.fused(step))


@writes(layers.BatchMatMul)
def batch_matmul(out: TfliteWriter, step: Step) -> Results:
    if not (step.x.quantization or step.x.dtype == FLOAT):
        return None
    a, b = step.inputs  # XNNPACK takes only the second operand transposed
    operands = [out.swapped(a, -1, -2) if step.layer.transpose_x else a, b]
    return out.operator("BATCH_MATMUL", operands, step.y, AdjY=step.layer.transpose_y)


@writes(layers.Pooling2d)
def pooling(out: TfliteWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if layer.size is None or layer.algorithm == "L2" or max(layer.dilation) > 1:
        return None
    window = layer.window(x.shape)
    padding = _padding_word(window, x)
    if padding is None or (padding == SAME and (layer.algorithm, layer.padding_method) == ("Average", "IgnoreValue")):
        return None
    options = _steps(window, with_dilation=False) | {"FilterHeight": layer.size[0], "FilterWidth": layer.size[1]}
    return out.operator(
        f"{layer.algorithm.upper()}_POOL_2D", [x], step.y, Padding=padding, **options, **out.fused(step)
    )


@writes(layers.Resize, waits_for=["size"])
def resize(out: TfliteWriter, step: Step) -> Results:
    layer = step.layer
    if not (step.x.quantization or step.x.dtype == FLOAT):
        return None
    code = "RESIZE_BILINEAR" if layer.method == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    options = {"AlignCorners": layer.align_corners, "HalfPixelCenters": layer.half_pixel_centers}
    return out.operator(code, [step.x, out.setting(step, "size", "int32")], step.y, **options)


@writes(layers.Interpolate, waits_for=["sizes"])
def interpolate(out: TfliteWriter, step: Step) -> Results:
    """Write an Interpolate as a Resize, if there is a Resize that reads the same cells."""
    layer, x = step.layer, step.x
    axes = checks.distinct_axes(layer.axes, x.rank)
    if x.rank != 4 or axes not in ((1, 2), (2, 3)) or layer.method == "Cubic" or layer.antialias:
        return None
    if (flags := _resize_flags(step, axes)) is None:
        return None
    image = x if axes == (1, 2) else out.transposed(x, (0, 2, 3, 1))
    if shapes.is_fixed(counts := tuple(step.y.shape[axis] for axis in axes)):
        size = out.integers(counts)
    elif layer.sizes:
        size = out.setting(step, "sizes", "int64")
    else:
        size = out.binary("Mul", out.sizes(image, 1, 3), out.integers(layer.scales))
    plain = layers.Resize(1, "Bilinear" if layer.method == "Linear" else "NearestNeighbor", *flags)
    y = out.add(*sized.settle(out.values, plain, [image], lambda: sized.opened(image, (1, 2)), size=size))
    return y if axes == (1, 2) else out.transposed(y, (0, 3, 1, 2))


def _resize_flags(step: Step, axes: tuple[int, ...]) -> tuple[bool, bool] | None:
    layer, old = step.layer, tuple(step.x.shape[axis] for axis in axes)
    if step.waiting or not shapes.is_fixed(old):
        if layer.scales and (layer.sizes or any(scale % 1 for scale in layer.scales)):
            return None
        mode = layer.nearest_mode if layer.method == "Nearest" else layer.method
        return RESIZE_FLAGS.get(("floor" if mode == "ceil_if_shrinking" and layer.scales else mode, layer.coordinates))
    counts = tuple(step.y.shape[axis] for axis in axes)
    places = [np.multiply(*layer.taps(position, size)).sum(axis=1) for position, size in enumerate(old)]
    for flags in (False, False), (False, True), (True, False):
        plain = layers.Resize(counts, "Bilinear" if layer.method == "Linear" else "NearestNeighbor", *flags)  # type: ignore[arg-type]
        samples = (plain.samples(position, size) for position, size in enumerate(shapes.sizes(old)))
        if all(
            np.allclose(low + share, wanted, 1e-6, 1e-5)
            for (low, _, share), wanted in zip(samples, places, strict=True)
        ):
            return flags
    return None
