"""This module makes the layers of a float16 or bfloat16 model compute in float32.

Exporters rely on this, because ONNX Runtime does the same. For example, the squares inside a normalization overflow 16
bits long before its result does. Values are rounded to 16 bits only at the model's outputs and at its Casts.
"""

from dataclasses import replace

from armnb import layers
from armnb.graph import Network, Node, Origin, Tensor, dtypes
from armnb.graph.names import Names
from armnb.layers import Deferred
from armnb.layers.control import ControlLayer
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import MeasuringLayer

FLOAT32 = dtypes.as_dtype("float32")
NEEDS_STORED_TYPE = layers.Output | layers.StandIn | ControlLayer | layers.Bitcast | layers.Range
WITHOUT_ARITHMETIC = (
    ShapeChange | ShuffleLayer | SlicingLayer | MeasuringLayer | layers.Concat | layers.Stack | layers.Splitter
    | layers.Gather | layers.GatherNd | layers.GatherElements | layers.Tile | layers.BroadcastTo | layers.Cast
)  # fmt: skip


def with_float32_between_layers(net: Network) -> Network:
    """Return the network with every layer that computes on 16-bit floats computing on float32 instead."""
    if not any(_is_narrow(tensor) for node in net.nodes for tensor in node.outputs):
        return net
    widening = _Widening(net)
    for node in net.nodes:
        widening.add(node)
    return Network.of_nodes(net.name, widening.nodes)


def _is_narrow(tensor: Tensor) -> bool:
    return dtypes.is_float(tensor.dtype) and tensor.dtype.itemsize == 2


class _Widening:
    def __init__(self, net: Network) -> None:
        self.nodes: list[Node] = []
        self._names = Names(name for node in net.nodes for name in (node.name, *(t.name for t in node.outputs)))
        self._wide: dict[Tensor, Tensor] = {}
        self._narrow: dict[Tensor, Tensor] = {}
        self._unrounded: set[Tensor] = set()
        """The file's 16-bit tensors that are now computed in float32."""

    def add(self, node: Node) -> None:
        layer = node.layer.layer if isinstance(node.layer, Deferred) else node.layer
        only_moves = isinstance(layer, WITHOUT_ARITHMETIC) and self._unrounded.isdisjoint(node.inputs)
        if only_moves or isinstance(layer, NEEDS_STORED_TYPE) or not any(map(_is_narrow, node.inputs)):
            inputs = tuple(self._as_narrow(tensor, node) for tensor in node.inputs)
            self.nodes.append(replace(node, inputs=inputs))
            return
        inputs, outputs = tuple(self._as_wide(tensor, node) for tensor in node.inputs), node.outputs
        if not isinstance(layer, layers.Cast):
            outputs = tuple(map(self._widened, outputs))
        layer = node.layer
        if isinstance(layer, Deferred):
            layer = replace(layer, outputs=tuple(tensor.reshaped(tensor.shape) for tensor in outputs))
        self.nodes.append(replace(node, layer=layer, inputs=inputs, outputs=outputs))

    def _widened(self, output: Tensor) -> Tensor:
        if not _is_narrow(output):
            return output
        self._unrounded.add(output)
        return self._wide.setdefault(output, replace(output, dtype=FLOAT32))

    def _as_wide(self, tensor: Tensor, reader: Node) -> Tensor:
        if _is_narrow(tensor) and tensor not in self._wide:
            self._wide[tensor] = self._cast(tensor, FLOAT32, reader)
        return self._wide.get(tensor, tensor)

    def _as_narrow(self, tensor: Tensor, reader: Node) -> Tensor:
        if tensor in self._unrounded and tensor not in self._narrow:
            self._narrow[tensor] = self._cast(self._wide[tensor], tensor.dtype, reader)
        return self._narrow.get(tensor, tensor)

    def _cast(self, x: Tensor, dtype: dtypes.DType, reader: Node) -> Tensor:
        name = self._names.claim(f"{x.name}:{dtype.name}")
        result = Tensor(x.shape, dtype, name=name)
        self.nodes.append(Node(name, layers.Cast(dtype.name), (x,), (result,), Origin((), None, reader.name)))
        return result
