"""This module prepares the child network of an If or a Loop to be compiled."""

from collections.abc import Sequence
from dataclasses import replace

from armnb.graph import Constant, Layer, Network, Node, Tensor
from armnb.layers.control import ControlLayer


def child_network(parent: Node, field: str, given: Sequence[Tensor | None]) -> Network:
    """Return a copy of a child network, whose layers have names such as "loop/body/add" that are unique in the model.

    `given` has the tensor that each input of the child gets, or None if the tensor changes from one iteration to the
    next. An input that gets a constant becomes that constant, so that weights are packed once.
    """
    assert isinstance(parent.layer, ControlLayer)
    child, prefix = parent.layer.children[field], f"{parent.name}/{field}/"
    constants = {inner: outer for inner, outer in zip(child.inputs, given, strict=True) if outer is not None}
    tensors: dict[Tensor, Tensor] = {}
    nodes = []
    for node in child.nodes:
        layer: Layer = node.layer
        outputs = [replace(tensor, name=prefix + tensor.name) for tensor in node.outputs]
        if (outer := constants.get(node.output)) is not None and outer.value is not None:
            layer = Constant(outer.reshaped(outer.shape), outer.value)
            outputs = [replace(outer, name=prefix + node.output.name)]
        inputs = tuple(tensors[tensor] for tensor in node.inputs)
        tensors.update(zip(node.outputs, outputs, strict=True))
        nodes.append(Node(prefix + node.name, layer, inputs, tuple(outputs), node.origin))
    return Network.of_nodes(prefix.rstrip("/"), nodes)
