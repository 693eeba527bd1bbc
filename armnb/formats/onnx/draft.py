"""The layers that one operator becomes, before they have names. Layers of constants are computed on the spot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armnb import layers
from armnb.backends import reference
from armnb.formats import sized
from armnb.graph import Array, Layer, Node, Quantization, Tensor, TensorInfo, dtypes
from armnb.graph.limits import require_count, spend
from armnb.graph.node import infer_outputs
from armnb.layers import Dequantize, Transpose
from armnb.layers.shuffling import inverse
from armnb.optimizer.values import Values, can_compute

LARGEST_GROWTH = 2**24
"""A constant that would grow by more bytes than this stays a layer, which `compile` computes if an output needs it."""


class Draft:
    def __init__(self, known: Values, producers: dict[Tensor, Node]) -> None:
        self.known, self.producers = known, producers
        self.nodes: list[Node] = []
        self.main: Node | None = None
        """The layer that gets the operator's name, if that is not the last."""

    def constant(
        self, value: ArrayLike, dtype: Any = None, quantization: Quantization | None = None, name: str = ""
    ) -> Tensor:
        array = np.require(np.asarray(value, dtype), requirements=["C", "A"])
        if quantization:
            quantization.check(array.shape, array.dtype)
        return Tensor(array.shape, dtypes.as_dtype(array.dtype), quantization, name=name, value=array)

    def add(self, layer: Layer, *inputs: Tensor, like: TensorInfo | None = None, is_main: bool = False) -> Any:
        """The layer's output, or a tuple of them. `like` gives the encoding of a quantized one."""
        infos = infer_outputs(layer, inputs, like=[like] if like else [])
        node = Node(layer.type, layer, inputs, tuple(Tensor(i.shape, i.dtype, i.quantization, name="") for i in infos))
        values: Sequence[Array | None]
        if _can_fold(node):
            values = reference.fold(node, [tensor.value for tensor in inputs if tensor.value is not None])
        else:
            self.known.note(node)
            values = [self.known.value(tensor) for tensor in node.outputs]
        if all(value is not None for value in values):
            name = inputs[0].name if inputs and inputs[0].value is not None else ""
            outputs = tuple(
                self.constant(v, t.dtype, t.quantization, name)
                for v, t in zip(values, node.outputs, strict=True)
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

    def binary(self, operation: Any, a: Tensor | float, b: Tensor | float) -> Tensor:
        return self.add(layers.ElementwiseBinary(operation), *self._alike(a, b))

    def compare(self, operation: Any, a: Tensor | float, b: Tensor | float) -> Tensor:
        return self.add(layers.Comparison(operation), *self._alike(a, b))

    def select(self, condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
        return self.add(layers.Select(), condition, *self._alike(a, b))

    def unary(self, operation: Any, x: Tensor) -> Tensor:
        return self.add(layers.ElementwiseUnary(operation), x)

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        return x if x.dtype == dtype else self.add(layers.Cast(dtype), x)

    def plain(self, x: Tensor) -> Tensor:
        """To ONNX, quantized values are just integers."""
        return self.add(layers.Reinterpret(), x) if x.quantization else x

    def scalar(self, x: Tensor) -> Tensor:
        return self.add(layers.Reshape(()), x) if x.rank else x

    def sizes(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """x.shape[start:stop], as a vector."""
        shape = self.add(layers.Shape("int64"), x)
        return shape if x.shape[start:stop] == x.shape else self.add(layers.StridedSlice((start,), (stop,)), shape)

    def size(self, x: Tensor, axis: int) -> Tensor:
        """x.shape[axis], as a vector of one."""
        return self.sizes(x, axis, axis + 1 or None)

    def vector(self, *parts: Tensor | int) -> Tensor:
        tensors = [part if isinstance(part, Tensor) else self.constant([part], "int64") for part in parts]
        return tensors[0] if len(tensors) == 1 else self.add(layers.Concat(0), *tensors)

    def reshape(self, x: Tensor, *parts: Tensor | int) -> Tensor:
        """The parts are sizes and vectors of sizes; 0 copies x's size and -1 takes the rest."""
        return self.add(*sized.reshape(self.known, x, self.vector(*parts), copy_zeros=0 in parts))

    def positions(self, x: Tensor, axis: int) -> Tensor:
        """0, 1, 2 and so on along one axis of x, shaped to broadcast against it."""
        zero, one = self.constant(0, "int64"), self.constant(1, "int64")
        counted = self.add(*sized.count(self.known, zero, self.scalar(self.size(x, axis)), one))
        return self.add(layers.Reshape((0, *[1] * (x.rank - 1 - axis % x.rank)), copy_zeros=True), counted)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Quantized weights are transposed in front of their Dequantize, where the optimizer looks for them."""
        if not (stored := self.quantized_constant(x) or (x.value is not None and x.quantization and x)):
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
        """A layer that wants its channels last, for an operand and a result that have them first."""
        return self.channels_first(self.add(layer, self.channels_last(x), *others, like=like, is_main=True))

    def quantized_constant(self, x: Tensor) -> Tensor | None:
        node = self.producers.get(x)
        is_decoded = node and isinstance(node.layer, Dequantize) and node.inputs[0].value is not None
        return node.inputs[0] if node and is_decoded and node.inputs[0].quantization else None

    def _alike(self, *operands: Tensor | float) -> list[Tensor]:
        dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
        return [x if isinstance(x, Tensor) else self.constant(x, dtype) for x in operands]


def _can_fold(node: Node) -> bool:
    if any(tensor.value is None for tensor in node.inputs) or not can_compute(node):
        return False
    if isinstance(node.layer, Dequantize) and node.inputs[0].quantization:
        return False  # the layer that reads it may yet run on the integers
    return sum(t.nbytes for t in node.outputs) <= 4 * sum(t.nbytes for t in node.inputs) + LARGEST_GROWTH
