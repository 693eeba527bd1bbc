"""This module converts ONNX's convolutions and pooling.

ONNX has channels first and armnb has channels last, so each layer gets a Transpose on both sides. The optimizer removes
those that cancel out.
"""

import math
from dataclasses import replace
from typing import Any

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Quantization, Tensor, TensorInfo, dtypes, shapes
from armnb.layers import DepthwiseConvolution2d, ExpandDims, Reinterpret, Squeeze, TransposeConvolution2d

AUTO_PAD = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower", "VALID": "valid"}


def _window(op: OperatorContext, x: TensorInfo, most: int = 3) -> dict[str, Any]:
    if not 1 <= (count := x.rank - 2) <= most:
        raise UnsupportedError(f"armnb slides this window along 1 to {most} axes, not over {x}")
    pads = op.attribute("pads", None) or [0] * 2 * count
    if len(pads) != 2 * count:
        raise FileError(f"it needs {2 * count} pads, not {pads}")
    padding = AUTO_PAD.get(op.require("auto_pad", "NOTSET", "", *AUTO_PAD))
    return {
        "stride": op.attribute("strides", None) or [1] * count,
        "dilation": op.attribute("dilations", None) or [1] * count,
        "padding": padding or tuple(zip(pads[:count], pads[count:], strict=True)),
    }


def convolve(
    op: OperatorContext, emit: OnnxEmitter, x: Tensor, weights: Tensor, *bias: Tensor, like: TensorInfo | None = None
) -> Tensor:
    op.ignore("kernel_shape")
    window, groups = _window(op, x), op.attribute("group", 1)
    if x.rank == 4 and groups > 1 and weights.shape[1] == 1 and x.shape[1] in (groups, None):
        layer, order = DepthwiseConvolution2d(**window), (1, 2, 3, 0)
    else:
        layer = getattr(layers, f"Convolution{x.rank - 2}d")(**window, groups=groups)
        order = {3: (0, 2, 1), 4: (0, 2, 3, 1), 5: (2, 3, 4, 1, 0)}[x.rank]  # type: ignore[assignment]
    return emit.on_image(layer, x, emit.transpose(weights, order), *bias, like=like)


@converts("Conv")
def convolution(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return convolve(op, emit, *(op.operand(position) for position in range(3 if op.has(2) else 2)))


@converts("ConvTranspose")
def transpose_convolution(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("kernel_shape")
    x, weights, groups = op.operand(0), op.operand(1), op.attribute("group", 1)
    window, count = _window(op, x, most=2), x.rank - 2
    window["output_padding"] = op.attribute("output_padding", None) or [0] * count
    if size := op.attribute("output_shape", [])[-count:]:
        window |= {"output_size": size, "padding": "same" if window["padding"] == "same" else "same_lower"}
    if count == 1:  # treat a 1-d input as an image of one row
        for name, value in window.items():
            window[name] = value if isinstance(value, str) else [0 if "padding" in name else 1, *value]
        x, weights = emit.add(ExpandDims(2), x), emit.add(ExpandDims(2), weights)

    if groups == 1:
        weights = emit.transpose(weights, (1, 2, 3, 0))
    else:
        _, per_group, *kernel = weights.sizes
        weights = emit.transpose(emit.reshape(weights, groups, -1, per_group, *kernel), (0, 2, 3, 4, 1))
        weights = emit.reshape(weights, groups * per_group, *kernel, -1)
    y = emit.on_image(
        TransposeConvolution2d(**window, groups=groups), x, weights, *([op.operand(2)] if op.has(2) else [])
    )
    return emit.add(Squeeze(2), y) if count == 1 else y


@converts("DeformConv")
def deformable_convolution(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("kernel_shape")
    if (x := op.operand(0)).rank != 4:
        raise UnsupportedError(f"armnb supports this operator only for images, not for {x}")
    groups = {"groups": op.attribute("group", 1), "offset_groups": op.attribute("offset_group", 1)}
    operands = [emit.channels_last(op.operand(position)) for position in ((0, 1, 2, 4) if op.has(4) else (0, 1, 2))]
    y = emit.add(layers.DeformableConvolution2d(**_window(op, x), **groups), *operands, is_main=True)
    return emit.channels_first(emit.binary("Add", y, op.operand(3)) if op.has(3) else y)


@converts("Col2Im")
def col2im(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, size, block = emit.channels_last(op.operand(0)), op.operand(1), op.setting("block_shape", 2)
    dims = sized.dims(emit.values, size)
    window = _window(op, x.reshaped((x.shape[0], None, *dims)))
    layer = layers.Col2Im((1,) * len(dims), block, **window)

    def open_outputs() -> TensorInfo:
        return x.reshaped((x.shape[0], *dims, shapes.scaled(x.shape[2], over=math.prod(block))))

    return emit.channels_first(emit.add(*sized.settle(emit.values, layer, [x], open_outputs, size=size), is_main=True))


def pooling_layer(op: OperatorContext, x: Tensor, algorithm: str) -> Any:
    window = _window(op, x)
    kind = getattr(layers, f"Pooling{x.rank - 2}d")
    if "Global" in op.code:
        return kind(algorithm)
    rounding = "Ceiling" if op.attribute("ceil_mode", 0) and not isinstance(window["padding"], str) else "Floor"
    method = "IgnoreValue" if op.attribute("count_include_pad", 0) else "Exclude"
    if (rounding, method) == ("Ceiling", "IgnoreValue") and max(window["dilation"]) > 1:
        # Some of the standard's test cases count the cells by which a dilated window overhangs. Its other test cases
        # and the runtimes do not.
        raise UnsupportedError(
            "ONNX does not define its result clearly for ceil_mode with count_include_pad and dilations"
        )
    return kind(algorithm, op.attribute("kernel_shape"), **window, rounding=rounding, padding_method=method)


@converts("AveragePool", "GlobalAveragePool")
def average_pool(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.on_image(pooling_layer(op, op.stored(0), "Average"), op.operand(0))


@converts("MaxPool", "GlobalMaxPool")
def max_pool(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("storage_order")  # it applies only to the indices output, which armnb does not give
    x = op.stored(0)
    layer = pooling_layer(op, x, "Max")
    if x.quantization or dtypes.is_float(x.dtype):
        return emit.on_image(layer, x)
    return emit.plain(emit.on_image(layer, emit.add(Reinterpret(Quantization(1.0)), x)))


@converts("LpPool", "GlobalLpPool")
def lp_pool(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, p = op.operand(0), op.attribute("p", 2)
    powers = emit.binary("Power", emit.unary("Abs", x), p)
    if op.code == "GlobalLpPool":
        sums = emit.add(layers.Reduce("Sum", tuple(range(2, x.rank)), keep_dims=True), powers, is_main=True)
    else:
        layer = pooling_layer(op, x, "Average")
        if layer.rounding == "Ceiling":
            raise UnsupportedError("armnb lacks its ceil_mode")
        means = emit.on_image(replace(layer, padding_method="IgnoreValue"), powers)
        sums = emit.binary("Mul", means, math.prod(layer.size))
    return emit.binary("Power", sums, 1 / p)
