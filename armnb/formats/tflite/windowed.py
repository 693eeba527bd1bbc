"""Convolutions, matrix products, pooling and resizing."""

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
from armnb.formats.tflite.site import Site, converts
from armnb.graph import Array, Tensor, TensorInfo, dtypes, shapes
from armnb.layers import Convolution2d, DepthwiseConvolution2d, Dequantize, FullyConnected, Pooling2d, Reshape, Resize
from armnb.layers.pooling import PoolingAlgorithm

POOLS: dict[str, PoolingAlgorithm] = {"MAX_POOL_2D": "Max", "AVERAGE_POOL_2D": "Average", "L2_POOL_2D": "L2"}


def _window(options: Any) -> dict[str, Any]:
    padding = {tflite.Padding.SAME: "same", tflite.Padding.VALID: "valid"}.get(options.Padding(), "unknown")
    return {"stride": (options.StrideH(), options.StrideW()), "padding": padding}


def _dilation(options: Any) -> tuple[int, int]:
    return options.DilationHFactor(), options.DilationWFactor()


def _weights(site: Site, x: Tensor) -> Tensor:
    """Quantized weights under a float input ("dynamic range") are decoded, and the layer computes in float."""
    info, value = site.weights(1)
    if not (info.quantization and dtypes.is_float(x.dtype)):
        return site.operand(1, "weights")
    if value is None:
        return decoded(site, site.operand(1), info)
    info.quantization.check(value.shape, info.dtype)
    return site.helper(constant(TensorInfo(info.shape, x.dtype), info.dequantize(value)), [], "weights")


def decoded(site: Site, weights: Tensor, info: TensorInfo) -> Tensor:
    """Add the layers that turn weights which arrive at run time into floats. `info` says how to read their bytes."""
    if weights.dtype != info.dtype:
        plain = site.builder.labelled(weights, TensorInfo((), weights.dtype))
        weights = site.builder.labelled(site.helper(layers.Cast(info.dtype.name), [plain], "signed"), info)
    return site.helper(Dequantize(), [weights], "weights")


def _bias(site: Site, position: int = 2) -> list[Tensor]:
    if not site.has(position):
        return []
    info, value = site.stored(position)
    if value is None or value.ndim == 1:
        return [site.operand(position, "bias")]
    return [site.helper(constant(info, value.ravel()), [], "bias")]  # only its number of elements counts


@converts("CONV_2D")
def convolution(site: Site) -> None:
    options, x = site.options("Conv2DOptions"), site.operand(0)
    weights = _weights(site, x)
    # Groups are not an option: the weights simply have fewer input channels than the input.
    channels, per_group = x.shape[-1] if x.rank else None, weights.sizes[-1] if weights.rank else 0
    groups = max(1, channels // per_group) if isinstance(channels, int) and per_group else 1
    layer = Convolution2d(**_window(options), dilation=_dilation(options), groups=groups)
    site.emit(layer, x, weights, *_bias(site), fused=options.FusedActivationFunction())


@converts("DEPTHWISE_CONV_2D")
def depthwise(site: Site) -> None:
    # The schema calls the depth_multiplier option redundant: the shapes decide.
    options, x = site.options("DepthwiseConv2DOptions"), site.operand(0)
    layer = DepthwiseConvolution2d(**_window(options), dilation=_dilation(options))
    site.emit(layer, x, _weights(site, x), *_bias(site), fused=options.FusedActivationFunction())


@converts("CONV_3D")
def convolution_3d(site: Site) -> None:
    options, x = site.options("Conv3DOptions"), site.operand(0)
    window = _window(options)
    layer = layers.Convolution3d(
        (options.StrideD(), *window["stride"]), window["padding"], (options.DilationDFactor(), *_dilation(options))
    )
    site.emit(layer, x, _weights(site, x), *_bias(site), fused=options.FusedActivationFunction())


@converts("TRANSPOSE_CONV")
def transpose_convolution(site: Site) -> None:
    options, x, (shape,) = site.options("TransposeConvOptions"), site.operand(2), site.sizes(0)
    layer, operands = layers.TransposeConvolution2d(**_window(options)), [x, _weights(site, x), *_bias(site, 3)]
    if shapes.is_fixed(size := sized.dims(site.known, shape)[1:3]):
        call: sized.Call = replace(layer, output_size=shapes.sizes(size)), *operands
    else:
        size_vector = site.helper(layers.StridedSlice((1,), (3,)), [shape], "size")
        call = sized.settle(
            site.known, layer, operands, lambda: _open_image(x, operands[1].shape[0]), output_size=size_vector
        )
    site.emit(*call, fused=options.FusedActivationFunction())


def _open_image(x: Tensor, channels: shapes.Dim) -> TensorInfo:
    return x.reshaped((x.shape[0], None, None, channels))


@converts("custom operator 'Convolution2DTransposeBias'")
def mediapipe_transpose_convolution(site: Site) -> None:
    padding, across, down = struct.unpack_from("<3i", site.operator.custom_options())
    x, size = site.operand(0), site.builder.file.saved_shape(site.operator.outputs[0])[1:3]
    layer = layers.TransposeConvolution2d((down, across), "same" if padding == 1 else "valid", output_size=size or None)
    site.emit(layer, x, _weights(site, x), *_bias(site))


@converts("BATCH_MATMUL")
def batch_matmul(site: Site) -> None:
    options, x = site.options("BatchMatMulOptions"), site.operand(0)
    operands = [x, _weights(site, x)]
    if x.dtype == "int8" and site.declared.dtype == "int32":  # the sums of the stored values, without any scale
        plain = (site.builder.labelled(operand, TensorInfo((), x.dtype)) for operand in operands)
        operands = [site.helper(layers.Cast("int32"), [operand], "wide") for operand in plain]
    site.emit(layers.BatchMatMul(options.AdjX(), options.AdjY()), *operands)


@converts("FULLY_CONNECTED")
def fully_connected(site: Site) -> None:
    options, x = site.options("FullyConnectedOptions"), site.operand(0)
    if options.WeightsFormat() == tflite.FullyConnectedOptionsWeightsFormat.DEFAULT:
        weights = _weights(site, x)
    elif options.WeightsFormat() == tflite.FullyConnectedOptionsWeightsFormat.SHUFFLED4x16INT8:
        weights = site.helper(constant(site.stored(1)[0], _unshuffle(site.parameter(1, "weights"))), [], "weights")
    else:
        raise UnsupportedError(f"its weights have the unknown format {options.WeightsFormat()}")
    layer = FullyConnected(transpose_weights=True, keep_dims=options.KeepNumDims())
    depth = weights.sizes[-1] if weights.rank else 1
    if not layer.keep_dims and not (shapes.is_fixed(x.shape[1:]) and layer.takes(x.shape[1:], depth)):
        x = site.helper(Reshape((-1, depth)), [x], "rows")  # in TFLite a row may end in the middle of an axis
    # A second output is only the shuffled kernel's workspace.
    site.emit(layer, x, weights, *_bias(site), fused=options.FusedActivationFunction(), outputs=1)


def _unshuffle(weights: Array) -> Array:
    """The weights are stored in blocks of 4 rows by 16 columns, with their top bits flipped."""
    if weights.dtype != np.uint8 or weights.ndim != 2 or weights.shape[0] % 4 or weights.shape[1] % 16:
        raise FileError(f"{weights.dtype} {list(weights.shape)} weights cannot be shuffled 4x16")
    blocks = weights.reshape(weights.shape[0] // 4, weights.shape[1] // 16, 4, 16)
    return blocks.transpose(0, 2, 1, 3).reshape(weights.shape) ^ np.uint8(0x80)


@converts(*POOLS)
def pooling(site: Site) -> None:
    options = site.options("Pool2DOptions")
    layer = Pooling2d(POOLS[site.code], (options.FilterHeight(), options.FilterWidth()), **_window(options))
    site.emit(layer, site.operand(0), fused=options.FusedActivationFunction())


@converts("custom operator 'AveragePool3D'", "custom operator 'MaxPool3D'")
def pooling_3d(site: Site) -> None:
    options = flexbuffers.Loads(site.operator.custom_options())
    if options.get("data_format", "NDHWC") != "NDHWC":
        raise UnsupportedError(f"armnb takes it only in the layout NDHWC, not {options['data_format']}")
    size, stride = options["ksize"][1:4], options["strides"][1:4]
    site.emit(
        layers.Pooling3d("Max" if "Max" in site.code else "Average", size, stride, options["padding"]), site.operand(0)
    )


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(site: Site) -> None:
    bilinear = site.code == "RESIZE_BILINEAR"
    options = site.options("ResizeBilinearOptions" if bilinear else "ResizeNearestNeighborOptions")
    layer = Resize(1, "Bilinear" if bilinear else "NearestNeighbor", options.AlignCorners(), options.HalfPixelCenters())
    x, (size,) = site.operand(0), site.sizes(1)
    site.emit(*sized.settle(site.known, layer, [x], lambda: sized.opened(x, (1, 2)), size=size))
