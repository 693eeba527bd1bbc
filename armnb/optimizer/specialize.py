"""Gives the free dimensions their sizes, and with those, the deferred layers their parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from armnb.errors import GraphError, InputError, blaming
from armnb.graph import Array, Input, Network, Node, Output, Tensor, shapes
from armnb.graph.limits import budget
from armnb.layers import Deferred, ExpandDims, Reshape
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.sources import MeasuringLayer
from armnb.optimizer.constants import computed

ANY_RANK = Output | ElementwiseLayer | Reshape | ExpandDims


def specialize(net: Network, input_shapes: Mapping[str, tuple[int, ...]]) -> Network:
    """Every layer stays, under its name. `net` itself comes back if nothing in it is open."""
    chosen = net.example_shapes() | {name: shapes.sizes(shapes.as_shape(shape)) for name, shape in input_shapes.items()}
    if len(chosen) != len(net.inputs):
        raise InputError(f"the inputs are {[tensor.name for tensor in net.inputs]}, not {list(input_shapes)}")
    shapes.check_inputs({tensor.name: tensor.shape for tensor in net.inputs}, chosen)
    arithmetic = shape_arithmetic(net.nodes, net.nodes)
    if not arithmetic and all(shapes.is_fixed(tensor.shape) for tensor in net.inputs):
        return net

    with budget():
        return _rebuilt(net, chosen, arithmetic)


def _rebuilt(net: Network, chosen: Mapping[str, tuple[int, ...]], arithmetic: set[Node]) -> Network:
    result = Network(net.name)
    tensors: dict[Tensor, Tensor] = {}
    values: dict[Tensor, Array] = {}
    for node in net.nodes:
        layer, inputs = node.layer, [tensors[tensor] for tensor in node.inputs]
        if any(new.rank != old.rank for new, old in zip(inputs, node.inputs, strict=True)) and not isinstance(
            layer, ANY_RANK
        ):
            raise GraphError(f"{node}: a Squeeze without axes drops a free dimension of size 1, which it needs")
        if isinstance(layer, Input) and node.output.name in chosen:
            layer = replace(layer, info=node.output.reshaped(chosen[node.output.name]))
        elif isinstance(layer, Deferred):
            inputs, parameters = inputs[: -len(layer.fields)], inputs[-len(layer.fields) :]
            with blaming(node):
                if not all(tensor in values for tensor in parameters):
                    raise GraphError(f"its {' and '.join(layer.fields)} must follow from shapes and constants alone")
                layer = layer.settled([values[tensor] for tensor in parameters])
        sized = result.attach_like(node, layer, inputs)
        tensors.update(zip(node.outputs, sized.outputs, strict=True))
        if node in arithmetic:
            known = [sized.output.value] if sized.output.value is not None else None
            values.update(
                zip(sized.outputs, known or computed(sized, list(map(values.get, inputs))) or (), strict=False)
            )
    return result


def shape_arithmetic(nodes: tuple[Node, ...], among: Iterable[Node]) -> set[Node]:
    """The layers that compute the parameters of the deferred layers in `among`, back to shapes and constants."""
    needed = {t for node in among if isinstance(node.layer, Deferred) for t in node.inputs[-len(node.layer.fields) :]}
    found = set()
    for node in reversed(nodes) if needed else ():
        if not needed.isdisjoint(node.outputs):
            found.add(node)
            needed.update(() if isinstance(node.layer, MeasuringLayer) else node.inputs)
    return found
