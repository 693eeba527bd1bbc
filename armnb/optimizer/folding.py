"""These passes fold a scale and a shift for each channel into the weights and bias of the layer before."""

from typing import Any

import numpy as np

from armnb.graph import Array, Node, Tensor, dtypes, shapes
from armnb.layers import BatchNormalization, ElementwiseBinary, QuantizedFullyConnected
from armnb.layers.normalization import scale_and_shift
from armnb.layers.weighted import WeightedLayer
from armnb.optimizer.editor import Editor

LARGEST_SCALE = 2**24
"""The largest factor that is folded into weights. A larger factor, such as a mask's, could overflow in a sum's terms
although the sum times the factor does not.
"""


def fold_batch_norm(graph: Editor) -> None:
    """Fold a BatchNormalization into the float convolution or FullyConnected before it."""
    for node in graph.walk(BatchNormalization):
        layer: Any = node.layer
        x, *statistics = node.inputs
        if layer.axis % x.rank == x.rank - 1 and all(tensor.value is not None for tensor in statistics):
            _fold(graph, node, x, *scale_and_shift(layer, statistics))


def fold_scale_and_bias(graph: Editor) -> None:
    """Fold a Mul, Div, Add or Sub of a constant into the float convolution or FullyConnected before it."""
    for node in graph.walk(ElementwiseBinary):
        x, other = node.inputs
        if x.value is not None and node.layer.variant in ("Add", "Mul"):
            x, other = other, x
        if other.value is None or x.quantization or x.shape != node.output.shape or not x.rank:
            continue
        if other.size == 1 or other.size == other.shape[-1]:
            values = other.value.ravel().astype(np.float64)
            affine = {"Add": (1, values), "Sub": (1, -values), "Mul": (values, 0), "Div": (1 / values, 0)}
            if node.layer.variant in affine:
                _fold(graph, node, x, *affine[node.layer.variant])


def _fold_into_quantized(graph: Editor, node: Node, x: Tensor, shift: Any) -> None:
    producer = graph.producer(x)
    bias = producer.inputs[4].value if producer.inputs[4:] else np.zeros(shapes.sizes(x.shape[-1:]))
    if bias is not None and x.dtype == "float32" and graph.is_private(x):
        total = graph.constant((bias.astype(np.float64) + shift).astype(np.float32), f"{producer.name}:bias")
        graph.record([producer, node], f"{node.layer.variant or node.layer.type} went into the bias")
        graph.merge([producer, node], producer, producer.layer, [*producer.inputs[:4], total])


def _fold(graph: Editor, node: Node, x: Tensor, scale: Any, shift: Any) -> None:
    if graph.layer_of(x, QuantizedFullyConnected) and shapes.is_fixed(x.shape[-1:]) and np.all(scale == 1):
        _fold_into_quantized(graph, node, x, shift)
    layer, producer = graph.layer_of(x, WeightedLayer), graph.producer(x)
    if not (layer and dtypes.is_float(x.dtype) and graph.is_private(x) and np.isfinite(scale * 1.0 + shift).all()):
        return
    source, weights, *bias = producer.inputs
    if weights.value is None or (bias and bias[0].value is None):
        return
    dtype = np.dtype("float64" if x.dtype == "float64" else "float32")
    old_bias: Any = bias[0].value if bias else np.zeros(weights.sizes[layer.output_axis])
    new_bias, new_weights = (old_bias.astype(np.float64) * scale + shift).astype(dtype), weights.value
    if np.any(scale != 1):
        scales: Array = np.reshape(scale, (-1, *[1] * (weights.rank - 1 - layer.output_axis))).astype(dtype)
        new_weights = new_weights.astype(dtype, copy=False) * scales
        if np.abs(scale).max() > LARGEST_SCALE or not np.isfinite(new_weights).all():
            return
    if not np.isfinite(new_bias).all():
        return
    if new_weights is not weights.value:
        weights = graph.constant(new_weights, f"{producer.name}:weights")
    graph.record([producer, node], f"{node.layer.variant or node.layer.type} went into the weights and bias")
    graph.merge([producer, node], producer, layer, [source, weights, graph.constant(new_bias, f"{producer.name}:bias")])
