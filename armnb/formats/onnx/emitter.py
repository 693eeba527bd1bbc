"""This module adds the layers of an ONNX operator. A layer whose operands are all constant is computed at once."""

from collections.abc import Sequence
from typing import Any

from armnb import layers
from armnb.backends import reference
from armnb.formats.emitter import Emitter
from armnb.graph import Array, Layer, Node, Quantization, Tensor, TensorInfo
from armnb.graph.limits import require_count, spend
from armnb.graph.node import infer_outputs
from armnb.layers import Dequantize, Transpose
from armnb.layers.shuffling import inverse
from armnb.optimizer.values import Values, can_compute

LARGEST_GROWTH = 2**24
"""The most bytes by which computing a layer while loading may enlarge its constants.

A layer that would add more is kept, and `compile` computes it if an output needs it.
"""


class OnnxEmitter(Emitter):
    """An OnnxEmitter collects one operator's layers. The Builder names them once they have all been added."""

    def __init__(self, values: Values, producers: dict[Tensor, Node]) -> None:
        self.values, self.producers = values, producers
        self.nodes: list[Node] = []
        self.main: Node | None = None
        """The node that gets the operator's name. If this is None, the last node gets it."""

    def add(self, layer: Layer, *inputs: Tensor, like: TensorInfo | None = None, is_main: bool = False) -> Any:
        """Add a layer and return its output, or a tuple of them. `like` gives a quantized output's type and scale."""
        infos = infer_outputs(layer, inputs, like=[like] if like else [])
        node = Node(layer.type, layer, inputs, tuple(Tensor(i.shape, i.dtype, i.quantization, name="") for i in infos))
        results: Sequence[Array | None]
        if _can_fold(node):
            results = reference.fold(node, [tensor.value for tensor in inputs if tensor.value is not None])
        else:
            self.values.note(node)
            results = [self.values.value(tensor) for tensor in node.outputs]
        if all(value is not None for value in results):
            name = inputs[0].name if inputs and inputs[0].value is not None else ""
            outputs = tuple(
                self.constant(v, t.dtype, t.quantization, name)
                for v, t in zip(results, node.outputs, strict=True)
                if v is not None
            )
        else:
            outputs = node.outputs
            require_count(len(self.producers) + len(outputs), "layers")
            self.nodes.append(node)
            self.producers.update(dict.fromkeys(outputs, node))
            self.main = self.main or (node if is_main else None)
        return (
            outputs if len(outputs) > 1 or isinstance(getattr(layer, "layer", layer), layers.Splitter) else outputs[0]
        )

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Add a Transpose.

        Quantized weights are transposed before their Dequantize layer, where the optimizer expects to find them.
        """
        stored = x if x.value is not None and x.quantization else self.quantized_constant(x)
        if stored is None:
            return self.add(Transpose(tuple(order)), x)
        assert stored.value is not None
        old = stored.quantization
        assert old is not None
        new = old if old.axis is None else Quantization(old.scale, old.zero_point, list(order).index(old.axis))
        spend(stored.nbytes, "transposing its weights")
        moved = self.constant(stored.value.transpose(order), None, new, stored.name)
        return moved if x is stored else self.add(Dequantize(), moved)

    def channels_last(self, x: Tensor) -> Tensor:
        return self.transpose(x, (0, *range(2, x.rank), 1))

    def channels_first(self, x: Tensor) -> Tensor:
        return self.transpose(x, inverse((0, *range(2, x.rank), 1)))

    def on_image(self, layer: Layer, x: Tensor, *others: Tensor, like: TensorInfo | None = None) -> Tensor:
        """Add a channels-last layer to a channels-first tensor, with a Transpose before it and after it."""
        return self.channels_first(self.add(layer, self.channels_last(x), *others, like=like, is_main=True))

    def quantized_constant(self, x: Tensor) -> Tensor | None:
        node = self.producers.get(x)
        is_decoded = node and isinstance(node.layer, Dequantize) and node.inputs[0].value is not None
        return node.inputs[0] if node and is_decoded and node.inputs[0].quantization else None


def _can_fold(node: Node) -> bool:
    if any(tensor.value is None for tensor in node.inputs) or not can_compute(node):
        return False
    if isinstance(node.layer, Dequantize) and node.inputs[0].quantization:
        return False  # keep the integers, as the layer that reads them may be able to use them directly
    return sum(t.nbytes for t in node.outputs) <= 4 * sum(t.nbytes for t in node.inputs) + LARGEST_GROWTH
