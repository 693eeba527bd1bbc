"""This module converts ONNX's normalization operators."""

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Tensor, shapes
from armnb.layers import InstanceNormalization, LayerNormalization, Mean

SMALLEST_SQUARE = 2.0**-298
"""The square of the smallest float32. As an epsilon it affects only a row of zeros, which then stays zero."""


@converts("BatchNormalization")
def batch_normalization(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("momentum")
    op.require("spatial", 1)
    if op.attribute("training_mode", 0) or op.wants(1):
        raise UnsupportedError("it is in training mode, and armnb runs only inference")
    x, gamma, beta, mean, variance = op.operands()
    layer = layers.BatchNormalization(op.attribute("epsilon", 1e-5), axis=min(1, x.rank - 1))
    return emit.add(layer, x, mean, variance, beta, gamma)


def _per_channel(emit: OnnxEmitter, y: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    gamma, beta = (emit.reshape(tensor, -1, *[1] * (y.rank - 2)) for tensor in (gamma, beta))
    return emit.binary("Add", emit.binary("Mul", y, gamma), beta)


@converts("InstanceNormalization")
def instance_normalization(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    (x, gamma, beta), epsilon = op.operands(), op.attribute("epsilon", 1e-5)
    if x.rank > 3:
        return emit.on_image(InstanceNormalization(epsilon), x, gamma, beta)
    return _per_channel(emit, emit.add(LayerNormalization(-1, epsilon), x, is_main=True), gamma, beta)


@converts("GroupNormalization")
def group_normalization(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    op.ignore("stash_type")
    x, gamma, beta = op.operands()
    groups = emit.reshape(x, 0, op.attribute("num_groups"), -1)
    y = emit.add(LayerNormalization(-1, op.attribute("epsilon", 1e-5)), groups, is_main=True)
    if op.opset < 21:  # older opsets have a gamma for each group, not for each channel
        return emit.reshape(_per_channel(emit, y, gamma, beta), emit.sizes(x))
    return _per_channel(emit, emit.reshape(y, emit.sizes(x)), gamma, beta)


@converts("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    op.ignore("stash_type")
    x, parameters = op.operand(0), [op.operand(position) for position in (1, 2) if op.has(position)]
    layer = LayerNormalization(op.attribute("axis", -1), op.attribute("epsilon", 1e-5), op.code[0] == "L")
    first = shapes.resolve_axis(layer.axis, x.rank)
    if all(tensor.rank == x.rank - first and 1 not in tensor.shape for tensor in parameters):
        y = emit.add(layer, x, *parameters, is_main=True)
    else:
        y = emit.add(layer, x, is_main=True)
        for operation, tensor in zip(("Mul", "Add"), parameters, strict=False):
            y = emit.binary(operation, y, emit.cast(tensor, y.dtype))
    y = emit.cast(y, parameters[0].dtype)
    if not (op.wants(1) or op.wants(2)):
        return [y]
    centre, inverse_deviation = _statistics(emit, layer, x)
    return [y, centre, inverse_deviation] if layer.center else [y, inverse_deviation]


def _statistics(emit: OnnxEmitter, layer: LayerNormalization, x: Tensor) -> list[Tensor]:
    """Return the mean that the layer subtracts from x, and the inverse standard deviation that it then
    multiplies by.
    """
    mean, x = Mean(tuple(range(layer.axis % x.rank, x.rank)), keep_dims=True), emit.cast(x, "float32")
    centre = emit.add(mean, x) if layer.center else emit.binary("Mul", emit.add(mean, x), 0)
    variance = emit.add(mean, emit.binary("SqDiff", x, centre))
    return [centre, emit.unary("Rsqrt", emit.binary("Add", variance, layer.epsilon))]


@converts("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_layer_normalization(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    layer = LayerNormalization(-1, op.attribute("epsilon", 1e-12), center="Simplified" not in op.code)
    bias_position = 4 if layer.center else 3
    total = emit.binary("Add", op.operand(0), op.operand(bias_position)) if op.has(bias_position) else op.operand(0)
    total = emit.binary("Add", total, op.operand(1))
    parameters = [op.operand(position) for position in range(2, bias_position) if op.has(position)]
    y = emit.add(layer, total, *parameters, is_main=True)
    unwanted = emit.constant(0, "float32")
    return [y, *(_statistics(emit, layer, total) if op.wants(1) or op.wants(2) else [unwanted, unwanted]), total]


@converts("LpNormalization")
def lp_normalization(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, axis = op.operand(0), op.attribute("axis", -1)
    if op.require("p", 2, 1) == 2 and x.dtype == "float32":
        return emit.add(layers.L2Normalization(SMALLEST_SQUARE, axis), x)
    total = layers.Reduce("Sum", axis, keep_dims=True)
    if op.attribute("p", 2) == 1:
        norm = emit.add(total, emit.unary("Abs", x))
    else:
        norm = emit.unary("Sqrt", emit.add(total, emit.binary("Mul", x, x)))
    return emit.binary("Div", x, emit.select(emit.compare("Equal", norm, 0), 1, norm))


@converts("LRN")
def local_response(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    size, alpha = op.attribute("size"), op.attribute("alpha", 1e-4)
    layer = layers.Normalization(size, alpha / size, op.attribute("beta", 0.75), op.attribute("bias", 1.0))
    return emit.on_image(layer, op.operand(0))
