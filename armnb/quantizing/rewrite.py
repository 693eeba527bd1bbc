"""This module builds the int8 form of a float network.

Activations get one scale and a zero point. Weights get a scale for each output channel, and no zero point.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from armnb import layers
from armnb.graph import Constant, Network, Node, Quantization, Tensor, TensorInfo
from armnb.graph.names import Names
from armnb.layers import Activation, Dequantize, ElementwiseBinary, Quantize
from armnb.layers.pooling import PoolingLayer
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.weighted import WeightedLayer, sum_scales
from armnb.quantizing.calibration import Range

MOVING = ShapeChange | ShuffleLayer | SlicingLayer | layers.Resize | layers.Interpolate
JOINING = ElementwiseBinary | layers.Concat | layers.Prelu
FOLLOWING = MOVING | JOINING | PoolingLayer | layers.Mean | Activation | layers.Pad
"""The layers that gain little from int8. They are quantized only if their operand already is."""
CLAMPING = WeightedLayer | ElementwiseBinary | layers.Prelu | PoolingLayer
ERROR_PRONE = ("Div", "Power", "FloorDiv", "FloorMod", "TruncMod", "SqDiff", "Square", "Sqrt", "L2")
"""The functions that stay in float, because they magnify rounding errors or need more range than 8 bits have."""
LARGEST_BIAS = 2**30
SMALLEST_SCALE = 1e-12


def spanning(low: float, high: float) -> Quantization:
    """Return the int8 quantization whose 256 values cover [low, high]."""
    scale = max((high - low) / 255, SMALLEST_SCALE) if high > low else 1 / 255
    return Quantization(scale, round(-128 - low / scale))


class Rewrite:
    """A Rewrite builds the int8 form of a network.

    Each original tensor gets either a float or an int8 version. If a layer needs the other version, a conversion is
    added.
    """

    def __init__(self, net: Network, ranges: Mapping[str, Range], kept: Collection[str]) -> None:
        self.network = Network(f"{net.name}_int8")
        self.quantized: set[str] = set()
        self._ranges = {name: span for name, span in ranges.items() if math.isfinite(span[1] - span[0])}
        self._names = Names(name for node in net.nodes for name in (node.name, *(t.name for t in node.outputs)))
        self._constants = {node.output: node for node in net.nodes if isinstance(node.layer, Constant)}
        self._floats: dict[Tensor, Tensor] = {}
        self._bytes: dict[Tensor, Tensor] = {}
        self._readers: dict[Tensor, list[Node]] = defaultdict(list)
        self._kept = kept
        for node in net.nodes:
            for tensor in node.inputs:
                self._readers[tensor].append(node)
        for node in net.nodes:
            if self._suits(node):
                self._add_quantized(node)
            elif not isinstance(node.layer, Constant):
                added = self.network.attach_like(node, node.layer, list(map(self._as_float, node.inputs)))
                self._floats.update(zip(node.outputs, added.outputs, strict=True))

    def _suits(self, node: Node) -> bool:
        layer, varying = node.layer, [tensor for tensor in node.inputs if tensor.value is None]
        tensors = (*node.inputs, *node.outputs)
        if node.name in self._kept or not layer.is_built_in or len(node.outputs) > 1 or not varying:
            return False
        if not all(tensor.dtype == "float32" and self._has_range(tensor) for tensor in tensors):
            return False
        if isinstance(layer, WeightedLayer):
            return varying == [node.inputs[0]]
        if not isinstance(layer, FOLLOWING) or layer.variant in ERROR_PRONE:
            return False
        # A float operand that is broadcast may be a mask, with huge values that the samples did not show.
        floats = [tensor for tensor in varying if tensor not in self._bytes]
        if len(floats) == len(varying) or any(tensor.shape != node.output.shape for tensor in floats):
            return False
        # Quantizing an operand only to dequantize the result would cost both time and precision.
        return not floats or any(isinstance(r.layer, WeightedLayer | FOLLOWING) for r in self._readers[node.output])

    def _has_range(self, tensor: Tensor) -> bool:
        return tensor.name in self._ranges if tensor.value is None else bool(np.isfinite(tensor.value).all())

    def _add_quantized(self, node: Node) -> None:
        layer = node.layer
        if isinstance(layer, WeightedLayer):
            x = self._as_bytes(node.inputs[0])
            operands = [x, *self._weights_and_bias(layer, x, *node.inputs[1:])]
        else:
            operands = list(map(self._as_bytes, node.inputs))
        keeps_steps = (
            isinstance(layer, MOVING) or _is_clamp(node) or (isinstance(layer, PoolingLayer) and layer.variant == "Max")
        )
        self._bytes[node.output] = self.network.attach(
            layer,
            operands,
            node.name,
            quantization=operands[0].quantization if keeps_steps else self._output_quantization(node),
            tensor_names=[node.output.name],
            origin=node.origin,
            layout=node.layout,
            merged=node.merged,
        ).output
        self.quantized.add(node.name)

    def _output_quantization(self, node: Node) -> Quantization:
        """Return the quantization of a layer's output.

        Before a ReLu, the range leaves out the values that the ReLu cuts off.
        """
        readers, tensor = self._readers[node.output], node.output
        if isinstance(node.layer, CLAMPING) and len(readers) == 1 and _is_clamp(readers[0]):
            tensor = readers[0].output if readers[0].name not in self._kept else tensor
        return spanning(*self._ranges[tensor.name])

    def _weights_and_bias(
        self, layer: WeightedLayer, x: Tensor, weights: Tensor, bias: Tensor | None = None
    ) -> list[Tensor]:
        assert x.quantization
        values, axis = np.asarray(weights.value), layer.output_axis
        scales = np.abs(np.moveaxis(values, axis, 0)).reshape(values.shape[axis], -1).max(axis=1) / 127
        if bias is not None:  # a channel with near-zero weights can still have a bias, which must fit int32
            scales = np.maximum(scales, np.abs(np.asarray(bias.value)) / x.quantization.scales() / LARGEST_BIAS)
        stored = self._constant(weights, "int8", Quantization(np.maximum(scales, SMALLEST_SCALE), axis=axis))
        if bias is None:
            return [stored]
        return [stored, self._constant(bias, "int32", Quantization(sum_scales(x, stored), axis=0))]

    def _constant(self, tensor: Tensor, dtype: str, quantization: Quantization) -> Tensor:
        info = TensorInfo(tensor.shape, np.dtype(dtype), quantization)
        layer = Constant(info, info.quantize(np.asarray(tensor.value)))
        return self.network.attach(layer, (), self._names.claim(f"{tensor.name}:{dtype}")).output

    def _as_bytes(self, tensor: Tensor) -> Tensor:
        if tensor.value is not None:
            return self._constant(tensor, "int8", spanning(tensor.value.min(initial=0), tensor.value.max(initial=0)))
        if tensor not in self._bytes:
            name, steps = self._names.claim(f"{tensor.name}:int8"), spanning(*self._ranges[tensor.name])
            self._bytes[tensor] = self.network.add(
                Quantize("int8"), self._floats[tensor], name=name, quantization=steps
            )
        return self._bytes[tensor]

    def _as_float(self, tensor: Tensor) -> Tensor:
        if tensor not in self._floats and tensor in self._constants:
            node = self._constants[tensor]
            self._floats[tensor] = self.network.attach_like(node, node.layer, ()).output
        elif tensor not in self._floats:
            name = self._names.claim(f"{tensor.name}:float")
            self._floats[tensor] = self.network.add(Dequantize(), self._bytes[tensor], name=name)
        return self._floats[tensor]


def _is_clamp(node: Node) -> bool:
    return isinstance(node.layer, Activation) and node.layer.bounds is not None
