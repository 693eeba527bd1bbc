"""This module decides which quantized layers LiteRT can run on integers. The others are written as float layers."""

from dataclasses import replace

import numpy as np

from armnb import layers
from armnb.graph import Network, Quantization, Tensor, TensorInfo
from armnb.layers.pooling import PoolingLayer
from armnb.layers.weighted import WeightedLayer
from armnb.writers.rules import MOVING, Step

CLAMPS = {(0.0, np.inf): "RELU", (0.0, 6.0): "RELU6", (-1.0, 1.0): "RELU_N1_TO_1"}
FIXED_OUTPUTS = {"Sigmoid": (1 / 256, -128), "Softmax": (1 / 256, -128), "TanH": (1 / 128, 0)}
"""The only output scale and int8 zero point that LiteRT supports for each of these functions."""


def mixes_signs(net: Network) -> bool:
    """Return whether a layer mixes uint8 values with int8 weights. ONNX allows that, but LiteRT does not."""
    weighted = (node for node in net.nodes if isinstance(node.layer, WeightedLayer))
    return any({x.dtype.name for x in node.inputs[:2]} == {"uint8", "int8"} for node in weighted)


def as_signed(x: Tensor) -> Tensor:
    """Describe the int8 form of a quantized uint8 tensor. Any other tensor stays as it is."""
    if x.dtype != "uint8" or not (steps := x.quantization):
        return x
    value = None if x.value is None else (x.value ^ np.uint8(0x80)).view(np.int8)
    shifted = Quantization(steps.scale, steps.zero_points() - 128, steps.axis)
    return replace(x, dtype=np.dtype("int8"), quantization=shifted, value=value)


def picks_elements(step: Step) -> bool:
    """Return whether the layer only chooses among stored values, so that all of its tensors need one quantization."""
    layer = step.layer
    is_extreme = layer.variant in ("Max", "Min", "Maximum", "Minimum", "NearestNeighbor", "Nearest")
    choosing = PoolingLayer | layers.Reduce | layers.ElementwiseBinary | layers.Resize | layers.Interpolate
    return isinstance(layer, MOVING) or (is_extreme and isinstance(layer, choosing))


def has_integer_kernel(step: Step) -> bool:
    """Return whether LiteRT computes this layer on its 8-bit operands as they are."""
    layer, x, y = step.layer, step.x, step.y
    if isinstance(layer, layers.ArgMinMax):
        return x.dtype.itemsize == 1
    if x.dtype.itemsize > 1 or y.dtype != x.dtype:
        return False
    if isinstance(layer, WeightedLayer):
        return not isinstance(layer, layers.Convolution3d) and _are_usual_weights(step)
    if isinstance(layer, layers.BatchMatMul):
        return all(operand.dtype == "int8" for operand in step.inputs)
    if isinstance(layer, PoolingLayer):
        return layer.algorithm == "Average" and (x.same_encoding(y) or layer.size is None)
    if isinstance(layer, layers.Resize | layers.Interpolate):
        return x.same_encoding(y)
    if (kind := layer.variant or layer.type) in FIXED_OUTPUTS:
        return _is_stored_as(y, *FIXED_OUTPUTS[kind]) and getattr(layer, "coefficients", (1, 1)) in ((0, 0), (1, 1))
    if isinstance(layer, layers.Activation):
        return layer.bounds in CLAMPS or layer.function in ("LeakyReLu", "HardSwish")
    if isinstance(layer, layers.Reduce):
        return layer.operation == "Mean" and bool(layer.resolve_axes(x.rank))
    if isinstance(layer, layers.ElementwiseBinary):
        return layer.operation in ("Add", "Sub", "Mul")
    return isinstance(layer, layers.Prelu) and x.shape == y.shape


def _are_usual_weights(step: Step) -> bool:
    x, weights, *bias = step.inputs
    steps = weights.quantization
    if weights.dtype != x.dtype or steps is None or any(tensor.value is None for tensor in step.inputs[1:]):
        return False
    fits = not bias or np.abs(np.asarray(bias[0].value)).max() < 2**31
    return fits and (steps.axis is None if x.dtype == "uint8" else not steps.zero_points().any())


def _is_stored_as(y: TensorInfo, scale: float, zero_point: int) -> bool:
    return y.quantization == Quantization(scale, zero_point + 128 * (y.dtype == "uint8"))
