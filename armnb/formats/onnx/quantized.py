"""This module converts ONNX's quantized operators.

In ONNX a scale is an operand, but in armnb it is part of a tensor.
"""

from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.products import product
from armnb.formats.onnx.schema import as_dtype
from armnb.formats.onnx.windowed import convolve, pooling_layer
from armnb.graph import Quantization, Tensor, TensorInfo, dtypes, shapes
from armnb.layers import Activation, Dequantize, Quantize, Reinterpret

EXACT_IN_FLOAT32 = 2**24


def quantization_of(scale: Tensor, zero_point: Tensor | None, axis: int) -> Quantization | None:
    """Return the Quantization for a scale and a zero point.

    Return None if they are computed at run time, if they are for blocks, or if a scale is not positive and finite.
    """
    if scale.value is None or (zero_point and zero_point.value is None) or (scale.rank > 1 and scale.size > 1):
        return None
    scales = scale.value.astype(np.float32)
    if not np.all(np.isfinite(scales) & (scales > 0)):
        return None
    return Quantization(scales, 0 if zero_point is None or zero_point.value is None else zero_point.value, axis)


def _parameters(op: OperatorContext, position: int) -> tuple[Tensor, Tensor | None]:
    return op.operand(position), op.operand(position + 1) if op.has(position + 1) else None


def _with_quantization(emit: OnnxEmitter, x: Tensor, quantization: Quantization) -> Tensor:
    return x if x.quantization == quantization else emit.add(Reinterpret(quantization), x)


def _spread(op: OperatorContext, emit: OnnxEmitter, parameter: Tensor, x: Tensor) -> Tensor:
    """Return a scale or zero point as float32, shaped to broadcast against x."""
    parameter, block = emit.cast(parameter, "float32"), op.attribute("block_size", 0)
    if parameter.size == 1:
        return emit.scalar(parameter)
    axis = shapes.resolve_axis(op.attribute("axis", 1), x.rank)
    if not block:
        return emit.reshape(parameter, -1, *[1] * (x.rank - 1 - axis))
    return emit.add(layers.Gather(axis), parameter, emit.binary("Div", emit.add(layers.Range(0, x.sizes[axis])), block))


def _own_quantization(op: OperatorContext, x: Tensor) -> Quantization | None:
    axis = op.attribute("axis", 1) % max(1, x.rank)
    return None if op.attribute("block_size", 0) else quantization_of(*_parameters(op, 1), axis)


def _rounded(emit: OnnxEmitter, x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: dtypes.DType) -> Tensor:
    steps, limits = emit.unary("Round", emit.binary("Div", x, scale)), np.iinfo(dtype)
    stored = emit.binary("Add", steps, zero_point) if zero_point else steps
    return emit.cast(emit.add(Activation("BoundedReLu", limits.max, limits.min), stored), dtype)


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("saturate", "precision")
    x, (scale, zero_point), wanted = (
        emit.cast(op.operand(0), "float32"),
        _parameters(op, 1),
        op.attribute("output_dtype", 0),
    )
    dtype = zero_point.dtype if zero_point else as_dtype(wanted) if wanted else np.dtype("uint8")
    quantization = _own_quantization(op, x)
    if quantization and (quantization.axis is None or x.value is not None):
        return emit.add(Quantize(dtype.name), x, like=TensorInfo((), dtype, quantization))
    return _rounded(emit, x, _spread(op, emit, scale, x), zero_point and _spread(op, emit, zero_point, x), dtype)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, (scale, zero_point), wanted = op.stored(0), _parameters(op, 1), op.attribute("output_dtype", 0)
    quantization = _own_quantization(op, x)
    if quantization and (x.value is not None or (quantization.axis is None and x.dtype.itemsize <= 2)):
        y = emit.add(Dequantize(), _with_quantization(emit, x, quantization), is_main=True)
    else:
        y = emit.cast(emit.plain(x), "float32")
        y = emit.binary("Sub", y, _spread(op, emit, zero_point, x)) if zero_point else y
        y = emit.binary("Mul", y, _spread(op, emit, scale, x))
    return emit.cast(y, as_dtype(wanted) if wanted else scale.dtype)


@converts("DynamicQuantizeLinear")
def dynamic_quantize(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    x, byte = op.operand(0), np.dtype("uint8")
    low = emit.binary("Minimum", emit.add(layers.Reduce("Min"), x), 0)
    span = emit.binary("Sub", emit.binary("Maximum", emit.add(layers.Reduce("Max"), x), 0), low)
    scale = emit.select(emit.compare("Equal", span, 0), 1, emit.binary("Div", span, 255))
    zero_point = _rounded(emit, emit.unary("Neg", low), scale, None, byte)
    return [_rounded(emit, x, scale, emit.cast(zero_point, "float32"), byte), scale, zero_point]


@converts("MatMulInteger", "ConvInteger")
def integer_product(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    """Convert MatMulInteger or ConvInteger, by computing the integer product in floats.

    The integer kernels cannot take zero points that are computed at run time. The float type is chosen to be wide
    enough that the sums are exact.
    """
    x, weights, is_matrix = op.operand(0), op.operand(1), op.code == "MatMulInteger"

    def steps(tensor: Tensor, position: int, dtype: str, later_axes: int) -> Tensor:
        if not op.has(position):
            return emit.cast(tensor, dtype)
        zero = emit.cast(op.operand(position), dtype)
        zero = emit.reshape(zero, -1, *[1] * later_axes) if zero.rank == 1 and zero.shape != (1,) else zero
        return emit.binary("Sub", emit.cast(tensor, dtype), zero)

    filters = steps(weights, 3, "float32", 0 if is_matrix else weights.rank - 1)
    summed = (max(0, weights.rank - 2),) if is_matrix else tuple(range(1, weights.rank))
    if filters.value is None:
        largest = 255 * (shapes.element_count(tuple(weights.shape[axis] for axis in summed)) or EXACT_IN_FLOAT32)
    else:
        largest = np.abs(filters.value).sum(summed).max(initial=0)
    dtype = "float32" if 255 * largest <= EXACT_IN_FLOAT32 else "float64"
    operands = steps(x, 2, dtype, 1), emit.cast(filters, dtype)
    return emit.cast(product(emit, *operands) if is_matrix else convolve(op, emit, *operands), "int32")


def _encoding(op: OperatorContext, position: int, dtype: dtypes.DType, axis: int = 0) -> TensorInfo:
    scale, zero_point = _parameters(op, position)
    if (quantization := quantization_of(scale, zero_point, axis)) is None:
        raise UnsupportedError("its scales have to be positive constants, for a whole tensor or for each channel")
    return TensorInfo((), zero_point.dtype if zero_point else dtype, quantization)


def _operand(op: OperatorContext, emit: OnnxEmitter, position: int, axis: int = 0) -> Tensor:
    """Return an operand, quantized with the scale and zero point that are the next two operands."""
    x = op.stored(position)
    quantization: Any = _encoding(op, position + 1, x.dtype, axis % max(1, x.rank)).quantization
    return _with_quantization(emit, x, quantization)


@converts("QLinearConv")
def convolution(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, weights, bias = _operand(op, emit, 0), _operand(op, emit, 3), [op.operand(8)] if op.has(8) else []
    return convolve(op, emit, x, weights, *bias, like=_encoding(op, 6, x.dtype))


@converts("QLinearMatMul")
def matmul(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = _operand(op, emit, 0)
    return product(emit, x, _operand(op, emit, 3, axis=-1), _encoding(op, 6, x.dtype))


@converts("com.microsoft.QGemm")
def gemm(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.require("alpha", 1.0)
    op.require("transA", 0)
    if not op.has(7):
        raise UnsupportedError("armnb supports this operator only with a quantized output")
    x, layer = _operand(op, emit, 0), layers.FullyConnected(bool(op.attribute("transB", 0)), keep_dims=True)
    weights, bias = (
        _operand(op, emit, 3, layer.output_axis),
        [emit.reshape(op.operand(6), -1)] if op.has(6) else [],
    )
    return emit.add(layer, x, weights, *bias, like=_encoding(op, 7, x.dtype))


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def binary(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    a, operation = _operand(op, emit, 0), op.code[-3:]
    return emit.add(layers.ElementwiseBinary(operation), a, _operand(op, emit, 3), like=_encoding(op, 6, a.dtype))  # type: ignore[arg-type]


@converts("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu")
def activation(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    layer = Activation("Sigmoid") if "Sigmoid" in op.code else Activation("LeakyReLu", op.attribute("alpha", 0.01))
    return emit.add(layer, x := _operand(op, emit, 0), like=_encoding(op, 3, x.dtype))


@converts("com.microsoft.QLinearSoftmax")
def softmax(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, axis = _operand(op, emit, 0), op.attribute("axis", -1)
    is_flattened = op.attribute("opset") < 13 and axis not in (-1, x.rank - 1)
    rows = emit.add(layers.Flatten(axis), x) if is_flattened else x
    y = emit.add(layers.Softmax(axis=-1 if is_flattened else axis), rows, like=_encoding(op, 3, x.dtype), is_main=True)
    return emit.reshape(y, emit.sizes(x)) if is_flattened else y


@converts("com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool")
def average_pool(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = _operand(op, emit, 0)
    add = emit.add if op.attribute("channels_last", 0) else emit.on_image
    return add(pooling_layer(op, x, "Average"), x, like=_encoding(op, 3, x.dtype))


@converts("com.microsoft.QLinearConcat")
def concat(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    parts = [_operand(op, emit, position) for position in range(2, op.count, 3)]
    return emit.add(layers.Concat(op.attribute("axis")), *parts, like=_encoding(op, 0, parts[0].dtype))
