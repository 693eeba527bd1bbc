"""Quantized operators. To ONNX a scale is an operand; here it belongs to the tensor."""

from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.products import product
from armnb.formats.onnx.schema import as_dtype
from armnb.formats.onnx.site import Site, converts
from armnb.formats.onnx.windowed import convolve, pooling_layer
from armnb.graph import Quantization, Tensor, TensorInfo, dtypes, shapes
from armnb.layers import Activation, Dequantize, Quantize, Reinterpret

EXACT_IN_FLOAT32 = 2**24


def quantization_of(scale: Tensor, zero_point: Tensor | None, axis: int) -> Quantization | None:
    """None if a tensor cannot carry them: they are computed at run time, or are for blocks."""
    if scale.value is None or (zero_point and zero_point.value is None) or (scale.rank > 1 and scale.size > 1):
        return None
    scales = scale.value.astype(np.float32)
    if not np.all(np.isfinite(scales) & (scales > 0)):
        return None
    return Quantization(scales, 0 if zero_point is None or zero_point.value is None else zero_point.value, axis)


def _parameters(site: Site, position: int) -> tuple[Tensor, Tensor | None]:
    return site.operand(position), site.operand(position + 1) if site.has(position + 1) else None


def _labelled(draft: Draft, x: Tensor, quantization: Quantization) -> Tensor:
    return x if x.quantization == quantization else draft.add(Reinterpret(quantization), x)


def _spread(site: Site, draft: Draft, parameter: Tensor, x: Tensor) -> Tensor:
    """A scale or zero point as float32, shaped to broadcast against x."""
    parameter, block = draft.cast(parameter, "float32"), site.attribute("block_size", 0)
    if parameter.size == 1:
        return draft.scalar(parameter)
    axis = shapes.resolve_axis(site.attribute("axis", 1), x.rank)
    if not block:
        return draft.reshape(parameter, -1, *[1] * (x.rank - 1 - axis))
    return draft.add(
        layers.Gather(axis), parameter, draft.binary("Div", draft.add(layers.Range(0, x.sizes[axis])), block)
    )


def _own_quantization(site: Site, x: Tensor) -> Quantization | None:
    axis = site.attribute("axis", 1) % max(1, x.rank)
    return None if site.attribute("block_size", 0) else quantization_of(*_parameters(site, 1), axis)


def _rounded(draft: Draft, x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: dtypes.DType) -> Tensor:
    steps, limits = draft.unary("Round", draft.binary("Div", x, scale)), np.iinfo(dtype)
    stored = draft.binary("Add", steps, zero_point) if zero_point else steps
    return draft.cast(draft.add(Activation("BoundedReLu", limits.max, limits.min), stored), dtype)


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(site: Site, draft: Draft) -> Tensor:
    site.ignore("saturate", "precision")
    x, (scale, zero_point), wanted = (
        draft.cast(site.operand(0), "float32"),
        _parameters(site, 1),
        site.attribute("output_dtype", 0),
    )
    dtype = zero_point.dtype if zero_point else as_dtype(wanted) if wanted else np.dtype("uint8")
    quantization = _own_quantization(site, x)
    if quantization and (quantization.axis is None or x.value is not None):
        return draft.add(Quantize(dtype.name), x, like=TensorInfo((), dtype, quantization))
    return _rounded(draft, x, _spread(site, draft, scale, x), zero_point and _spread(site, draft, zero_point, x), dtype)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(site: Site, draft: Draft) -> Tensor:
    x, (scale, zero_point), wanted = site.stored(0), _parameters(site, 1), site.attribute("output_dtype", 0)
    quantization = _own_quantization(site, x)
    if quantization and (x.value is not None or (quantization.axis is None and x.dtype.itemsize <= 2)):
        y = draft.add(Dequantize(), _labelled(draft, x, quantization), is_main=True)
    else:
        y = draft.cast(draft.plain(x), "float32")
        y = draft.binary("Sub", y, _spread(site, draft, zero_point, x)) if zero_point else y
        y = draft.binary("Mul", y, _spread(site, draft, scale, x))
    return draft.cast(y, as_dtype(wanted) if wanted else scale.dtype)


@converts("DynamicQuantizeLinear")
def dynamic_quantize(site: Site, draft: Draft) -> list[Tensor]:
    x, byte = site.operand(0), np.dtype("uint8")
    low = draft.binary("Minimum", draft.add(layers.Reduce("Min"), x), 0)
    span = draft.binary("Sub", draft.binary("Maximum", draft.add(layers.Reduce("Max"), x), 0), low)
    scale = draft.select(draft.compare("Equal", span, 0), 1, draft.binary("Div", span, 255))
    zero_point = _rounded(draft, draft.unary("Neg", low), scale, None, byte)
    return [_rounded(draft, x, scale, draft.cast(zero_point, "float32"), byte), scale, zero_point]


@converts("MatMulInteger", "ConvInteger")
def integer_product(site: Site, draft: Draft) -> Tensor:
    """Zero points may come at run time, which the integer kernels cannot take. Floats add integers exactly too."""
    x, weights, is_matrix = site.operand(0), site.operand(1), site.code == "MatMulInteger"

    def steps(tensor: Tensor, position: int, dtype: str, later_axes: int) -> Tensor:
        if not site.has(position):
            return draft.cast(tensor, dtype)
        zero = draft.cast(site.operand(position), dtype)
        zero = draft.reshape(zero, -1, *[1] * later_axes) if zero.rank == 1 and zero.shape != (1,) else zero
        return draft.binary("Sub", draft.cast(tensor, dtype), zero)

    filters = steps(weights, 3, "float32", 0 if is_matrix else weights.rank - 1)
    summed = (max(0, weights.rank - 2),) if is_matrix else tuple(range(1, weights.rank))
    if filters.value is None:
        largest = 255 * (shapes.element_count(tuple(weights.shape[axis] for axis in summed)) or EXACT_IN_FLOAT32)
    else:
        largest = np.abs(filters.value).sum(summed).max(initial=0)
    dtype = "float32" if 255 * largest <= EXACT_IN_FLOAT32 else "float64"
    operands = steps(x, 2, dtype, 1), draft.cast(filters, dtype)
    return draft.cast(product(draft, *operands) if is_matrix else convolve(site, draft, *operands), "int32")


def _encoding(site: Site, position: int, dtype: dtypes.DType, axis: int = 0) -> TensorInfo:
    scale, zero_point = _parameters(site, position)
    if (quantization := quantization_of(scale, zero_point, axis)) is None:
        raise UnsupportedError("its scales have to be positive constants, for a whole tensor or for each channel")
    return TensorInfo((), zero_point.dtype if zero_point else dtype, quantization)


def _operand(site: Site, draft: Draft, position: int, axis: int = 0) -> Tensor:
    """An operand that is followed by its scale and zero point."""
    x = site.stored(position)
    quantization: Any = _encoding(site, position + 1, x.dtype, axis % max(1, x.rank)).quantization
    return _labelled(draft, x, quantization)


@converts("QLinearConv")
def convolution(site: Site, draft: Draft) -> Tensor:
    x, weights, bias = _operand(site, draft, 0), _operand(site, draft, 3), [site.operand(8)] if site.has(8) else []
    return convolve(site, draft, x, weights, *bias, like=_encoding(site, 6, x.dtype))


@converts("QLinearMatMul")
def matmul(site: Site, draft: Draft) -> Tensor:
    x = _operand(site, draft, 0)
    return product(draft, x, _operand(site, draft, 3, axis=-1), _encoding(site, 6, x.dtype))


@converts("com.microsoft.QGemm")
def gemm(site: Site, draft: Draft) -> Tensor:
    site.require("alpha", 1.0)
    site.require("transA", 0)
    if not site.has(7):
        raise UnsupportedError("armnb takes it only with a quantized output")
    x, layer = _operand(site, draft, 0), layers.FullyConnected(bool(site.attribute("transB", 0)), keep_dims=True)
    weights, bias = (
        _operand(site, draft, 3, layer.output_axis),
        [draft.reshape(site.operand(6), -1)] if site.has(6) else [],
    )
    return draft.add(layer, x, weights, *bias, like=_encoding(site, 7, x.dtype))


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def binary(site: Site, draft: Draft) -> Tensor:
    a, operation = _operand(site, draft, 0), site.code[-3:]
    return draft.add(layers.ElementwiseBinary(operation), a, _operand(site, draft, 3), like=_encoding(site, 6, a.dtype))  # type: ignore[arg-type]


@converts("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu")
def activation(site: Site, draft: Draft) -> Tensor:
    layer = Activation("Sigmoid") if "Sigmoid" in site.code else Activation("LeakyReLu", site.attribute("alpha", 0.01))
    return draft.add(layer, x := _operand(site, draft, 0), like=_encoding(site, 3, x.dtype))


@converts("com.microsoft.QLinearSoftmax")
def softmax(site: Site, draft: Draft) -> Tensor:
    x, axis = _operand(site, draft, 0), site.attribute("axis", -1)
    is_flattened = site.attribute("opset") < 13 and axis not in (-1, x.rank - 1)
    rows = draft.add(layers.Flatten(axis), x) if is_flattened else x
    y = draft.add(
        layers.Softmax(axis=-1 if is_flattened else axis), rows, like=_encoding(site, 3, x.dtype), is_main=True
    )
    return draft.reshape(y, draft.sizes(x)) if is_flattened else y


@converts("com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool")
def average_pool(site: Site, draft: Draft) -> Tensor:
    x = _operand(site, draft, 0)
    add = draft.add if site.attribute("channels_last", 0) else draft.on_image
    return add(pooling_layer(site, x, "Average"), x, like=_encoding(site, 3, x.dtype))


@converts("com.microsoft.QLinearConcat")
def concat(site: Site, draft: Draft) -> Tensor:
    parts = [_operand(site, draft, position) for position in range(2, site.count, 3)]
    return draft.add(layers.Concat(site.attribute("axis")), *parts, like=_encoding(site, 0, parts[0].dtype))
