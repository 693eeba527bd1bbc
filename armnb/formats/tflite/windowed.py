"""This module converts TFLite's convolutions, matrix products, pooling and resizing."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from flatbuffers import flexbuffers

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.tflite.builder import constant
from armnb.formats.tflite.context import OperatorContext, converts
from armnb.formats.tflite.quantized_weights import LEAST_ROUNDED_ROW, narrow_filters, narrow_matrix
from armnb.graph import Array, Tensor, TensorInfo, dtypes, shapes
from armnb.layers import Convolution2d, DepthwiseConvolution2d, Dequantize, FullyConnected, Pooling2d, Reshape, Resize
from armnb.layers.pooling import PoolingAlgorithm

POOLS: dict[str, PoolingAlgorithm] = {"MAX_POOL_2D": "Max", "AVERAGE_POOL_2D": "Average", "L2_POOL_2D": "L2"}


def _window(options: Any) -> dict[str, Any]:
    padding = {tflite.Padding.SAME: "same", tflite.Padding.VALID: "valid"}.get(options.Padding(), "unknown")
    return {"stride": (options.StrideH(), options.StrideW()), "padding": padding}


def _dilation(options: Any) -> tuple[int, int]:
    return options.DilationHFactor(), options.DilationWFactor()


def layer_weights(op: OperatorContext, x: Tensor) -> Tensor:
    """Return the weights, operand 1.

    If they are quantized and the input is float ("dynamic range"), dequantize them.
    """
    info, value = op.weights(1)
    if not (info.quantization and dtypes.is_float(x.dtype)):
        return op.operand(1, "weights")
    if value is None:
        return decoded(op, op.operand(1), info)
    info.quantization.check(value.shape, info.dtype)
    return op.add(constant(TensorInfo(info.shape, x.dtype), info.dequantize(value)), role="weights")


def decoded(op: OperatorContext, weights: Tensor, info: TensorInfo) -> Tensor:
    """Add layers that dequantize weights which are computed at run time. `info` gives their type and quantization."""
    if weights.dtype != info.dtype:
        plain = op.builder.labelled(weights, TensorInfo((), weights.dtype))
        weights = op.builder.labelled(op.add(layers.Cast(info.dtype.name), plain, role="signed"), info)
    return op.add(Dequantize(), weights, role="weights")


def _bias(op: OperatorContext, position: int = 2) -> list[Tensor]:
    if not op.has(position):
        return []
    info, value = op.stored(position)
    if value is None or value.ndim == 1:
        return [op.operand(position, "bias")]
    return [op.add(constant(info, value.ravel()), role="bias")]  # a bias may have any shape, so flatten it


def _is_dense(op: OperatorContext, options: Any, x: Tensor) -> bool:
    """Return whether a float convolution is 1x1 with stride 1, and has enough channels to gain from rounding."""
    if x.dtype != "float32":
        return False
    shape = op.weights(1)[0].shape
    is_pointwise = x.rank == 4 and shape[1:] == (1, 1, x.shape[3]) and (options.StrideH(), options.StrideW()) == (1, 1)
    return is_pointwise and isinstance(depth := shape[3], int) and depth >= LEAST_ROUNDED_ROW


@converts("CONV_2D")
def convolution(op: OperatorContext) -> None:
    options, x = op.options("Conv2DOptions"), op.operand(0)
    if _is_dense(op, options, x) and (narrow := narrow_matrix(op, 1)):
        parameters, constants = narrow
        layer = layers.QuantizedFullyConnected(**parameters, rounding="Row")
        op.add_result(layer, x, *constants, *_bias(op), fused=options.FusedActivationFunction())
        return
    if (filters := narrow_filters(op, x)) is not None:
        rounding = layers.QuantizedConvolution2d(**_window(options), dilation=_dilation(options))
        op.add_result(rounding, x, *filters, *_bias(op), fused=options.FusedActivationFunction())
        return
    weights = layer_weights(op, x)
    # The file has no option for groups. In a grouped convolution the weights have fewer input channels than the input.
    channels, per_group = x.shape[-1] if x.rank else None, weights.sizes[-1] if weights.rank else 0
    groups = max(1, channels // per_group) if isinstance(channels, int) and per_group else 1
    convolving = Convolution2d(**_window(options), dilation=_dilation(options), groups=groups)
    op.add_result(convolving, x, weights, *_bias(op), fused=options.FusedActivationFunction())


@converts("DEPTHWISE_CONV_2D")
def depthwise(op: OperatorContext) -> None:
    # The depth_multiplier option is ignored. The schema calls it redundant, as the shapes determine it.
    options, x = op.options("DepthwiseConv2DOptions"), op.operand(0)
    layer = DepthwiseConvolution2d(**_window(options), dilation=_dilation(options))
    op.add_result(layer, x, layer_weights(op, x), *_bias(op), fused=options.FusedActivationFunction())


@converts("CONV_3D")
def convolution_3d(op: OperatorContext) -> None:
    options, x = op.options("Conv3DOptions"), op.operand(0)
    window = _window(options)
    layer = layers.Convolution3d(
        (options.StrideD(), *window["stride"]), window["padding"], (options.DilationDFactor(), *_dilation(options))
    )
    op.add_result(layer, x, layer_weights(op, x), *_bias(op), fused=options.FusedActivationFunction())


@converts("TRANSPOSE_CONV")
def transpose_convolution(op: OperatorContext) -> None:
    options, x, (shape,) = op.options("TransposeConvOptions"), op.operand(2), op.settings(0)
    layer, operands = layers.TransposeConvolution2d(**_window(options)), [x, layer_weights(op, x), *_bias(op, 3)]
    if shapes.is_fixed(size := sized.dims(op.values, shape)[1:3]):
        call: sized.Call = replace(layer, output_size=shapes.sizes(size)), *operands
    else:
        size_vector = op.add(layers.StridedSlice((1,), (3,)), shape, role="size")
        call = sized.settle(
            op.values, layer, operands, lambda: _open_image(x, operands[1].shape[0]), output_size=size_vector
        )
    op.add_result(*call, fused=options.FusedActivationFunction())


def _open_image(x: Tensor, channels: shapes.Dim) -> TensorInfo:
    return x.reshaped((x.shape[0], None, None, channels))


@converts("custom operator 'Convolution2DTransposeBias'")
def mediapipe_transpose_convolution(op: OperatorContext) -> None:
    padding, across, down = struct.unpack_from("<3i", op.operator.custom_options())
    x, size = op.operand(0), op.builder.file.saved_shape(op.operator.outputs[0])[1:3]
    layer = layers.TransposeConvolution2d((down, across), "same" if padding == 1 else "valid", output_size=size or None)
    op.add_result(layer, x, layer_weights(op, x), *_bias(op))


@converts("BATCH_MATMUL")
def batch_matmul(op: OperatorContext) -> None:
    options, x = op.options("BatchMatMulOptions"), op.operand(0)
    operands = [x, layer_weights(op, x)]
    if x.dtype == "int8" and op.declared.dtype == "int32":  # the sums of the stored values, without any scale
        plain = (op.builder.labelled(operand, TensorInfo((), x.dtype)) for operand in operands)
        operands = [op.add(layers.Cast("int32"), operand, role="wide") for operand in plain]
    op.add_result(layers.BatchMatMul(options.AdjX(), options.AdjY()), *operands)


@converts("FULLY_CONNECTED")
def fully_connected(op: OperatorContext) -> None:
    options, x = op.options("FullyConnectedOptions"), op.operand(0)
    is_plain = options.WeightsFormat() == tflite.FullyConnectedOptionsWeightsFormat.DEFAULT
    if is_plain and x.dtype == "float32" and (narrow := narrow_matrix(op, 1)):
        return _with_narrow_weights(op, x, *narrow)
    if is_plain:
        weights = layer_weights(op, x)
    elif options.WeightsFormat() == tflite.FullyConnectedOptionsWeightsFormat.SHUFFLED4x16INT8:
        weights = op.add(constant(op.stored(1)[0], _unshuffle(op.parameter(1, "weights"))), role="weights")
    else:
        raise UnsupportedError(f"its weights have the unknown format {options.WeightsFormat()}")
    layer = FullyConnected(transpose_weights=True, keep_dims=options.KeepNumDims())
    depth = weights.sizes[-1] if weights.rank else 1
    if not layer.keep_dims and not (shapes.is_fixed(x.shape[1:]) and layer.takes(x.shape[1:], depth)):
        x = op.add(Reshape((-1, depth)), x, role="rows")  # in TFLite a row may end in the middle of an axis
    # Any second output is only scratch memory for LiteRT's shuffled kernel.
    op.add_result(layer, x, weights, *_bias(op), fused=options.FusedActivationFunction(), outputs=1)


def _with_narrow_weights(op: OperatorContext, x: Tensor, parameters: dict[str, Any], constants: list[Tensor]) -> None:
    """Add a fully connected layer whose weights stay quantized.

    As in LiteRT, each row of the input is rounded to 8 bits, unless the weights are 8-bit and blockwise.
    """
    options, is_rounded = op.options("FullyConnectedOptions"), parameters["bits"] < 8 or not parameters["block_size"]
    layer = layers.QuantizedFullyConnected(**parameters, rounding="Row" if is_rounded else "Float")
    if not options.KeepNumDims() and x.shape[1:] != (layer.width,):
        x = op.add(Reshape((-1, layer.width)), x, role="rows")
    op.add_result(layer, x, *constants, *_bias(op), fused=options.FusedActivationFunction(), outputs=1)


def _unshuffle(weights: Array) -> Array:
    """Return shuffled weights as a plain matrix.

    The weights are stored in blocks of 4 rows by 16 columns, with their top bits flipped.
    """
    if weights.dtype != np.uint8 or weights.ndim != 2 or weights.shape[0] % 4 or weights.shape[1] % 16:
        raise FileError(f"{weights.dtype} {list(weights.shape)} weights cannot be shuffled 4x16")
    blocks = weights.reshape(weights.shape[0] // 4, weights.shape[1] // 16, 4, 16)
    return blocks.transpose(0, 2, 1, 3).reshape(weights.shape) ^ np.uint8(0x80)


@converts(*POOLS)
def pooling(op: OperatorContext) -> None:
    options = op.options("Pool2DOptions")
    layer = Pooling2d(POOLS[op.code], (options.FilterHeight(), options.FilterWidth()), **_window(options))
    op.add_result(layer, op.operand(0), fused=options.FusedActivationFunction())


@converts("custom operator 'AveragePool3D'", "custom operator 'MaxPool3D'")
def pooling_3d(op: OperatorContext) -> None:
    options = flexbuffers.Loads(op.operator.custom_options())
    if options.get("data_format", "NDHWC") != "NDHWC":
        raise UnsupportedError(f"armnb supports this operator only in the layout NDHWC, not {options['data_format']}")
    size, stride = options["ksize"][1:4], options["strides"][1:4]
    op.add_result(
        layers.Pooling3d("Max" if "Max" in op.code else "Average", size, stride, options["padding"]), op.operand(0)
    )


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(op: OperatorContext) -> None:
    bilinear = op.code == "RESIZE_BILINEAR"
    options = op.options("ResizeBilinearOptions" if bilinear else "ResizeNearestNeighborOptions")
    layer = Resize(1, "Bilinear" if bilinear else "NearestNeighbor", options.AlignCorners(), options.HalfPixelCenters())
    x, (size,) = op.operand(0), op.settings(1)
    op.add_result(*sized.settle(op.values, layer, [x], lambda: sized.opened(x, (1, 2)), size=size))
