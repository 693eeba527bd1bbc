"""This module gives sizes to the free dimensions, and then computes the parameters of the deferred layers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from armnb.errors import GraphError, InputError, blaming
from armnb.graph import Input, Layer, Network, Node, Output, Tensor, shapes
from armnb.graph.limits import budget
from armnb.layers import Deferred, ExpandDims, Reshape
from armnb.layers.elementwise import ElementwiseLayer
from armnb.optimizer.values import Values

ANY_RANK = Output | ElementwiseLayer | Reshape | ExpandDims


def specialize(net: Network, input_shapes: Mapping[str, tuple[int, ...]]) -> Network:
    """Return the network for these input shapes. Every layer is kept, under the same name.

    A size that depends on the inputs' values stays free. If `net` has no free dimension and no deferred layer, `net`
    itself is returned.
    """
    chosen = net.example_shapes() | {name: shapes.sizes(shapes.as_shape(shape)) for name, shape in input_shapes.items()}
    if len(chosen) != len(net.inputs):
        raise InputError(f"the inputs are {[tensor.name for tensor in net.inputs]}, not {list(input_shapes)}")
    shapes.check_inputs({tensor.name: tensor.shape for tensor in net.inputs}, chosen)
    if all(shapes.is_fixed(tensor.shape) for tensor in net.inputs) and not any(map(is_deferred, net.nodes)):
        return net
    with budget():
        return Sizer(net.name, chosen).sized(net)


def is_deferred(node: Node) -> bool:
    """Return whether the layer gets some of its parameters from tensors, whose values are not yet known."""
    return isinstance(node.layer, Deferred)


def _require_as_declared(deferred: Node, settled: Node) -> None:
    """Raise an error if a tensor's sizes differ from those that the importer assumed.

    The importer has already used the declared sizes in its own calculations. A size of 0 can make them wrong, because
    to a Reshape a 0 means "copy this size from the operand".
    """
    for declared, actual in zip(deferred.outputs, settled.outputs, strict=True):
        pairs = zip(declared.shape, actual.shape, strict=False)
        if any(isinstance(found, int) and shapes.conflict(expected, found) for expected, found in pairs):
            raise GraphError(f"{deferred}: for these sizes it gives {actual}, but the model counts on {declared}")


class Sizer:
    """This class builds a network again, layer by layer, for other input shapes. Each shape rule is applied anew."""

    def __init__(self, name: str, input_shapes: Mapping[str, shapes.Shape]) -> None:
        self.result, self.input_shapes = Network(name), input_shapes
        self.values = Values()

    def sized(self, net: Network) -> Network:
        """Return the new network."""
        self.add_all(net.nodes, {})
        return self.result

    def add_all(self, nodes: Iterable[Node], tensors: dict[Tensor, Tensor]) -> None:
        """Add a copy of each node, with its new sizes. `tensors` maps old tensors to new ones, and is extended."""
        for node in nodes:
            outputs = self.add(node, [tensors[tensor] for tensor in node.inputs])
            tensors.update(zip(node.outputs, outputs, strict=True))

    def add(self, node: Node, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        """Add a copy of `node`, with these operands, and return its outputs."""
        added = self.result.attach_like(node, *self.settled(node, inputs))
        self.values.note(added)
        if is_deferred(node):
            _require_as_declared(node, added)
        return added.outputs

    def settled(self, node: Node, inputs: list[Tensor]) -> tuple[Layer, list[Tensor]]:
        """Return the layer with the parameters that are now known, and the operands that it still needs."""
        layer = node.layer
        changed_rank = any(new.rank != old.rank for new, old in zip(inputs, node.inputs, strict=True))
        if changed_rank and not isinstance(layer, ANY_RANK):
            raise GraphError(f"{node}: a Squeeze without axes drops a free dimension of size 1, which it needs")
        if isinstance(layer, Input) and node.output.name in self.input_shapes:
            return replace(layer, info=node.output.reshaped(self.input_shapes[node.output.name])), inputs
        if isinstance(layer, Deferred):
            count = len(inputs) - len(layer.fields)
            known = [value for value in map(self.values.symbolic_value, inputs[count:]) if value is not None]
            if len(known) == len(layer.fields):
                with blaming(node):
                    return layer.settled(known), inputs[:count]
        return layer, inputs
