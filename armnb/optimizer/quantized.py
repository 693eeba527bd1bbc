"""This pass replaces a Dequantize, a float layer and a Quantize by one quantized layer.

ONNX files write each quantized layer as those three.
"""

import numpy as np

from armnb import layers
from armnb.errors import GraphError
from armnb.graph import Node, Tensor, TensorInfo, dtypes
from armnb.graph.node import infer_outputs
from armnb.layers import Activation, Dequantize, Quantize, Transpose
from armnb.layers.pooling import PoolingLayer
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.weighted import WeightedLayer, sum_scales
from armnb.optimizer.editor import Editor

RUNS_QUANTIZED = (
    WeightedLayer | layers.BatchMatMul | PoolingLayer | layers.Mean | layers.Softmax | layers.Resize
    | layers.Interpolate | Activation | layers.ElementwiseUnary | layers.ElementwiseBinary | layers.Prelu
    | ShapeChange | ShuffleLayer | SlicingLayer | layers.Concat | layers.Pad | layers.Gather
)  # fmt: skip
LARGEST_BIAS_ERROR = 1 / 16
"""The largest error that rounding a bias to int32 may cause, in quantization steps of the output."""


def fuse_quantized(graph: Editor) -> None:
    """Run a float layer between Dequantize and Quantize on the 8-bit values themselves."""
    for node in graph.walk(Quantize | Transpose | ShapeChange):
        if not isinstance(node.layer, Quantize):
            _delay_dequantize(graph, node)
        elif _is_bytes(node.output):
            _fuse(graph, node)


def _is_bytes(tensor: Tensor) -> bool:
    return tensor.dtype.itemsize == 1 and tensor.quantization is not None and tensor.quantization.axis is None


def _stored(graph: Editor, tensor: Tensor) -> Tensor | None:
    """Return the quantized tensor that `tensor` was dequantized from, or None."""
    return source if graph.layer_of(tensor, Dequantize) and (source := graph.source(tensor)).quantization else None


def _delay_dequantize(graph: Editor, node: Node) -> None:
    """Swap a Dequantize with the Transpose or reshape after it, so that the next layer reads the Dequantize."""
    if (stored := _stored(graph, node.inputs[0])) and _is_bytes(stored):
        moved = Tensor(
            node.output.shape, stored.dtype, stored.quantization, name=graph.fresh_name(f"{node.name}:stored")
        )
        graph.record([node], "moves the 8-bit values, in front of the Dequantize")
        graph.insert(Node(node.name, node.layer, (stored,), (moved,), node.origin, merged=node.merged))
        graph.replace(node, Dequantize(), [moved], name=graph.fresh_name(f"{node.name}:dequantize"), merged=())


def _fuse(graph: Editor, quantize: Node) -> None:
    y = quantize.inputs[0]
    activation = graph.layer_of(y, Activation)
    has_clamp = activation and activation.bounds and graph.is_private(y) and not _stored(graph, graph.source(y))
    result = graph.source(y) if has_clamp else y
    core = graph.producer(result)
    if not (graph.layer_of(result, RUNS_QUANTIZED) and graph.is_private(result) and result.dtype == "float32"):  # type: ignore[arg-type]
        return
    is_weighted = isinstance(core.layer, WeightedLayer)
    floats, bias = (core.inputs[:2], core.inputs[2:]) if is_weighted else (core.inputs, ())
    found = [_stored(graph, tensor) if dtypes.is_float(tensor.dtype) else tensor for tensor in floats]
    operands = [tensor for tensor in found if tensor and (tensor.dtype.itemsize == 1 or not tensor.quantization)]
    if len(operands) < len(floats):
        return
    try:
        infer_outputs(core.layer, operands, like=[quantize.output])
    except GraphError:  # such as operands of different types, or scales along the wrong axis
        return
    if bias:
        if (steps := _bias_in_steps(graph, bias[0], quantize.output, *operands)) is None:
            return
        operands.append(graph.constant(steps, f"{core.name}:bias"))

    fused = [core, graph.producer(y), quantize] if has_clamp else [core, quantize]
    graph.record(fused, f"runs in {quantize.output.dtype}")
    if not has_clamp:
        graph.merge([core, quantize], core, core.layer, operands)
        return
    output, clamp = quantize.output, graph.producer(y)
    unclamped = Tensor(output.shape, output.dtype, output.quantization, name=graph.fresh_name(f"{core.name}:stored"))
    graph.insert(Node(core.name, core.layer, tuple(operands), (unclamped,), core.origin, merged=core.merged))
    graph.merge([clamp, quantize], clamp, clamp.layer, [unclamped])


def _bias_in_steps(
    graph: Editor, bias: Tensor, output: TensorInfo, x: TensorInfo, weights: TensorInfo
) -> np.ndarray | None:
    """Return the bias as the int32 values that are added to the sums, or None if rounding would change it visibly."""
    source = _stored(graph, bias) or bias
    if source.value is None:
        return None
    real = (
        source.steps(source.value) * source.quantization.scales().astype(float) if source.quantization else source.value
    )
    with np.errstate(all="ignore"):
        scales = sum_scales(x, weights).astype(float)
        steps = np.rint(real / scales)
        lost = np.abs(steps * scales - real)
    assert output.quantization
    is_close = (lost <= LARGEST_BIAS_ERROR * output.quantization.scales()).all()
    return steps.astype(np.int32) if is_close and (np.abs(steps) < 2**31).all() else None
