"""This module has the graph that passes edit in place, and the record of what they did."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from armnb.graph import Array, Constant, Input, Layer, Network, Node, Tensor, TensorInfo
from armnb.graph.limits import spend
from armnb.graph.names import Names
from armnb.graph.node import infer_outputs
from armnb.layers.placeholders import Dynamic

Kind = TypeVar("Kind", bound=Layer)


@dataclass(frozen=True)
class Change:
    """A Change records one edit: the pass that made it, the layers that it concerns, and a description."""

    pass_name: str
    layers: tuple[str, ...]
    change: str


class Editor:
    """An Editor holds the graph that a pass changes.

    A pass walks the layers in order, and looks back from each layer for its pattern. The pass may add layers in front
    of the current layer, and replace the current layer. A layer that loses its last reader is removed. Tensors keep
    their identity, so an edit costs the same in a network of any size.
    """

    def __init__(self, net: Network) -> None:
        self.name = net.name
        self.changes: list[Change] = []
        self.pass_name = ""
        self._nodes = dict.fromkeys(net.nodes)
        self._producers = {tensor: node for node in net.nodes for tensor in node.outputs}
        self._reads = Counter(tensor for node in net.nodes for tensor in node.inputs)
        self._names = Names([*(node.name for node in net.nodes), *(tensor.name for tensor in self._producers)])
        self._successors: dict[Tensor, Tensor] = {}
        self._is_replaced = False
        self._classes = {type(node.layer) for node in net.nodes}
        """The classes of all layers that the graph has had. A walk that looks for none of them can be skipped."""

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes)

    def network(self) -> Network:
        return Network.of_nodes(self.name, self._nodes)

    def walk(self, kind: Any = Layer) -> Iterator[Node]:
        """Yield each layer that is an instance of `kind`, which is a class or a union of classes.

        Layers of a user's own classes are yielded only if `kind` is `Layer`.
        """
        if not any(issubclass(each, kind) for each in self._classes):
            return
        nodes, self._nodes = self._nodes, {}
        for node in nodes:
            if self._successors and not self._successors.keys().isdisjoint(node.inputs):
                node = replace(node, inputs=tuple(self._successors.get(tensor, tensor) for tensor in node.inputs))
                self._producers.update(dict.fromkeys(node.outputs, node))
            self._is_replaced = False
            if kind is Layer or (isinstance(node.layer, kind) and node.layer.is_built_in):
                yield node
            if self._is_replaced:
                self._release(node.inputs)
            else:
                self._nodes[node] = None
        self._successors.clear()

    def producer(self, tensor: Tensor) -> Node:
        return self._producers[tensor]

    def layer_of(self, tensor: Tensor, kind: type[Kind]) -> Kind | None:
        """Return the layer that writes `tensor`, if it is a built-in one of this kind."""
        layer = self._producers[tensor].layer
        return layer if isinstance(layer, kind) and layer.is_built_in else None

    def source(self, tensor: Tensor) -> Tensor:
        """Return the first operand of the layer that writes `tensor`."""
        return self._producers[tensor].inputs[0]

    def reads(self, tensor: Tensor) -> int:
        return self._reads[tensor]

    def is_private(self, tensor: Tensor) -> bool:
        """Return whether the tensor is read exactly once, so that its reader can absorb the layer that writes it."""
        return self._reads[tensor] == 1

    def exists(self, tensor: Tensor) -> bool:
        return self._producers[tensor] in self._nodes

    def fresh_name(self, wish: str) -> str:
        return self._names.claim(wish)

    def add(self, layer: Layer, inputs: Sequence[Tensor], name: str, like: Sequence[TensorInfo] = ()) -> Tensor:
        """Add a layer with one output, and return the output. If `name` is taken, the layer gets a similar name."""
        name = self.fresh_name(name)
        (info,) = infer_outputs(layer, inputs, like=like)
        value = layer.value if isinstance(layer, Constant) else None
        output = Tensor(info.shape, info.dtype, info.quantization, name=name, value=value)
        self.insert(Node(name, layer, tuple(inputs), (output,)))
        return output

    def constant(self, value: Array, name: str, like: TensorInfo | None = None) -> Tensor:
        spend(value.nbytes, f"the constant {name!r}")
        return self.add(
            Constant(TensorInfo(value.shape, value.dtype, like.quantization if like else None), value), (), name
        )

    def insert(self, node: Node) -> None:
        """Put a layer in front of the current one."""
        self._nodes[node] = None
        self._classes.add(type(node.layer))
        self._reads.update(node.inputs)
        self._producers.update(dict.fromkeys(node.outputs, node))

    def replace(self, node: Node, layer: Layer, inputs: Sequence[Tensor], **fields: Any) -> None:
        """Replace the current layer by another, which writes the same outputs unless `outputs=` gives others."""
        self.insert(replace(node, layer=layer, inputs=tuple(inputs), **fields))
        self.remove()

    def merge(self, nodes: Sequence[Node], main: Node, layer: Layer, inputs: Sequence[Tensor]) -> None:
        """Replace `nodes` by one layer, which is named after `main`.

        The last of `nodes` must be the current layer, and nothing outside them may read the others.
        """
        merged = tuple(name for node in nodes for name in node.members)
        self.replace(nodes[-1], layer, inputs, name=main.name, origin=main.origin, merged=merged)

    def bypass(self, node: Node, *tensors: Tensor) -> None:
        """Remove the current layer. Its readers get `tensors` instead."""
        for old, new in zip(node.outputs, tensors, strict=True):
            self._successors[old] = new
            self._reads[new] += self._reads.pop(old, 0)
        self.remove()

    def remove(self) -> None:
        self._is_replaced = True

    def record(self, nodes: Sequence[Node], change: str) -> None:
        self.changes.append(Change(self.pass_name, tuple(name for node in nodes for name in node.members), change))

    def _release(self, tensors: Sequence[Tensor]) -> None:
        pending = list(tensors)
        while pending:
            tensor = pending.pop()
            self._reads[tensor] -= 1
            node = self._producers[tensor]
            if not (
                self._reads[tensor] or isinstance(node.layer, Input | Dynamic) or any(map(self.reads, node.outputs))
            ):
                del self._nodes[node]
                pending += node.inputs
