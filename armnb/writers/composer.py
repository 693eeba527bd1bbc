"""This module adds layers one at a time, for the rules that express one layer as several simpler layers."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnb import layers
from armnb.backends import reference
from armnb.formats import sized
from armnb.formats.emitter import Emitter
from armnb.graph import Array, Constant, Input, Layer, Network, Node, Output, Tensor, TensorInfo, dtypes, shapes
from armnb.graph.node import infer_outputs
from armnb.optimizer.values import Values, can_compute

FLOAT = np.dtype("float32")


def unnamed(info: TensorInfo, dtype: Any = None) -> Tensor:
    """Return a new tensor like `info`. With a `dtype` it has that type, and no quantization."""
    if dtype is None:
        return Tensor(info.shape, info.dtype, info.quantization, name="")
    return Tensor(info.shape, dtypes.as_dtype(dtype), name="")


class Composer(Emitter):
    """A Composer is an Emitter that computes a layer at once if it depends only on constants and fixed sizes."""

    def __init__(self) -> None:
        self.values = Values()

    @abstractmethod
    def emit(self, node: Node) -> None:
        """Record a layer whose results cannot be computed in advance."""

    def add(self, layer: Layer, *inputs: Tensor, like: TensorInfo | None = None) -> Any:
        """Add a layer and return its output, or a tuple of them. `like` gives a quantized output's type and scale."""
        node = Node("", layer, inputs, tuple(map(unnamed, infer_outputs(layer, inputs, like=[like] if like else []))))
        constants = [tensor.value for tensor in inputs if tensor.value is not None]
        results: Sequence[Array | None]
        if len(constants) == len(inputs) and can_compute(node):
            results = reference.evaluate(node, constants)
        else:
            self.values.note(node)
            results = [self.values.value(tensor) for tensor in node.outputs]
        known = [value for value in results if value is not None]
        if len(known) == len(results):
            name = inputs[0].name if constants and inputs[0].value is not None else ""
            pairs = zip(known, node.outputs, strict=True)
            outputs = tuple(self.constant(value, y.dtype, y.quantization, name) for value, y in pairs)
        else:
            self.emit(node)
            outputs = node.outputs
        return outputs if len(outputs) > 1 or isinstance(layer, layers.Splitter) else outputs[0]

    def real(self, x: Tensor) -> Tensor:
        """Return the float32 values of a quantized or 16-bit float tensor, and any other tensor as it is."""
        if x.quantization:
            return self.add(layers.Dequantize(), x)
        return self.cast(x, FLOAT) if dtypes.is_float(x.dtype) and x.dtype.itemsize == 2 else x

    def stored_as(self, x: Tensor, like: TensorInfo) -> Tensor:
        """Return the same real values in the type and quantization of `like`."""
        if x.same_encoding(like):
            return x
        if like.quantization:
            return self.add(layers.Quantize(like.dtype.name), x, like=like)
        return self.cast(self.real(x), like.dtype)

    def scaled(self, x: Tensor, factor: float, shift: float = 0) -> Tensor:
        """Return x * factor + shift, without the steps that would change nothing."""
        y = x if factor == 1 else self.binary("Mul", x, factor)
        return y if shift == 0 else self.binary("Add", y, shift)

    def activation(self, function: Any, x: Tensor, *coefficients: float) -> Tensor:
        """Return the result of an Activation, such as "Sigmoid"."""
        return self.add(layers.Activation(function, *coefficients), x)

    def clipped(self, x: Tensor, low: float, high: float) -> Tensor:
        """Return x, clamped to the range from `low` to `high`."""
        return self.activation("BoundedReLu", x, high, low)

    def transposed(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Return x with its axes in this order."""
        return x if list(order) == list(range(x.rank)) else self.add(layers.Transpose(tuple(order)), x)

    def swapped(self, x: Tensor, first: int, second: int) -> Tensor:
        """Return x with two axes exchanged."""
        order = list(range(x.rank))
        order[first], order[second] = order[second], order[first]
        return self.transposed(x, order)

    def sliced(self, x: Tensor, axis: int, start: int | None, stop: int | None, stride: int = 1) -> Tensor:
        """Return x[start:stop:stride] along one axis."""
        return self.add(layers.StridedSlice((start,), (stop,), (stride,), (axis,)), x)

    def expanded(self, x: Tensor, axis: int) -> Tensor:
        """Return x with a new axis of size 1."""
        return self.add(layers.ExpandDims(axis), x)

    def joined(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        """Return the parts, concatenated."""
        return parts[0] if len(parts) == 1 else self.add(layers.Concat(axis), *parts)

    def padded(self, x: Tensor, widths: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
        """Return x padded with `value`, by the (before, after) `widths` on each axis."""
        return self.add(layers.Pad(tuple(widths), value), x) if np.any(widths) else x

    def filled(self, shape: Tensor, value: float, dtype: Any) -> Tensor:
        """Return a tensor filled with one value. Its shape is given by the vector `shape`."""
        return self.add(*sized.fill(self.values, shape, value, dtypes.as_dtype(dtype)))

    def counted(self, limit: Tensor) -> Tensor:
        """Return 0, 1, 2 and so on, up to but not including `limit`, which is an int64 tensor of one element."""
        zero, one = self.constant(0, "int64"), self.constant(1, "int64")
        return self.add(*sized.count(self.values, zero, self.scalar(limit), one))

    def count(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """Return the product of x's sizes on these axes, as a vector of one element."""
        total = self.constant([1], "int64")
        for axis in axes:
            total = self.binary("Mul", total, self.size(x, axis))
        return total

    def reshaped(self, x: Tensor, shape: shapes.Shape, sizes: Tensor) -> Tensor:
        """Return x in `shape`. The vector `sizes` holds the same sizes, and is read only if several are free."""
        if sum(not isinstance(dim, int) for dim in shape) <= 1 and 0 not in shape:
            return self.add(layers.Reshape(tuple(dim if isinstance(dim, int) else -1 for dim in shape)), x)
        return self.reshape(x, sizes)


class Recorder(Composer):
    """A Recorder is a Composer that collects its layers into a Network, such as the body of a Loop."""

    def __init__(self) -> None:
        super().__init__()
        self._nodes: list[Node] = []
        self._named: dict[Tensor, Tensor] = {}

    def input(self, like: TensorInfo) -> Tensor:
        """Add an input."""
        tensor = unnamed(like)
        self.emit(Node("", Input(like.reshaped(like.shape)), (), (tensor,)))
        return tensor

    def emit(self, node: Node) -> None:
        for tensor in node.inputs:
            if tensor.value is not None and tensor not in self._named:
                self.emit(Node("", Constant(tensor.reshaped(tensor.shape), tensor.value), (), (tensor,)))
        name = f"{(node.layer.variant or node.layer.type).lower()}_{len(self._nodes)}"
        for position, y in enumerate(node.outputs):
            self._named[y] = Tensor(y.shape, y.dtype, y.quantization, name=f"{name}:{position}", value=y.value)
        inputs, outputs = (tuple(self._named[tensor] for tensor in side) for side in (node.inputs, node.outputs))
        self._nodes.append(Node(name, node.layer, inputs, outputs))

    def network(self, results: Sequence[Tensor]) -> Network:
        """Return the network that has these outputs."""
        for result in results:
            self.emit(Node("", Output(), (result,), (unnamed(result),)))
        return Network.of_nodes("body", self._nodes)
