"""This module cuts a part out of a network, for `Network.extract`."""

from armnb.errors import GraphError, did_you_mean
from armnb.graph import Input, Network, Node, Output, Tensor
from armnb.graph.names import Names
from armnb.layers import Deferred
from armnb.layers.sources import MeasuringLayer
from armnb.optimizer.values import Values


def extract(net: Network, first: str, last: str) -> Network:
    nodes, starts, ends = net.nodes, _named(net, first), _named(net, last)
    after = set(starts)
    written = {tensor for node in starts for tensor in node.outputs}
    fixed: set[Tensor] = set()  # the tensors that depend on no input
    for node in nodes:
        if not written.isdisjoint(node.inputs):
            after.add(node)
            written.update(node.outputs)
        if not isinstance(node.layer, Input) and fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
    if after.isdisjoint(ends):
        raise GraphError(f"layer {last!r} does not depend on layer {first!r}; name the earlier one first")

    kept = _with_ancestors(nodes, set(ends), after)
    kept |= _shape_arithmetic(nodes, kept)
    kept = _with_ancestors(nodes, kept, {node for node in nodes if node.output in fixed})

    part = Network(f"{net.name}[{first}]" if first == last else f"{net.name}[{first}:{last}]")
    names, tensors = Names(node.name for node in kept), {}
    inside = {tensor for node in kept for tensor in node.outputs}
    for outside in dict.fromkeys(t for node in nodes if node in kept for t in node.inputs if t not in inside):
        layer = Input(outside.reshaped(outside.shape))
        tensors[outside] = part.attach(layer, (), names.claim(outside.name), tensor_names=[outside.name]).output
    for node in nodes:
        if node in kept:
            copy = part.attach_like(node, node.layer, [tensors[tensor] for tensor in node.inputs])
            tensors.update(zip(node.outputs, copy.outputs, strict=True))
    read = {tensor for node in ends for tensor in node.inputs}
    for tensor in (t for node in ends if not isinstance(node.layer, Output) for t in node.outputs if t not in read):
        part.output(tensors[tensor])
    return part


def _named(net: Network, name: str) -> list[Node]:
    """Return the layer with this name, and the layers that an importer added for it. If no layer has the name, use the
    layer that writes the tensor with this name.
    """
    by_name = {tensor.name: node for node in reversed(net.nodes) for tensor in node.outputs}
    by_name |= {node.name: node for node in net.nodes}
    if name not in by_name:
        raise GraphError(f"there is no layer {name!r}; {did_you_mean(name, by_name, 'net.summary() lists them')}")
    main = by_name[name]
    owner = (main.origin and main.origin.part_of) or main.name
    return [node for node in net.nodes if owner in (node.name, node.origin and node.origin.part_of)]


def _with_ancestors(nodes: tuple[Node, ...], kept: set[Node], allowed: set[Node]) -> set[Node]:
    needed: set[Tensor] = set()
    for node in reversed(nodes):
        if node in kept or (node in allowed and not needed.isdisjoint(node.outputs)):
            kept.add(node)
            needed.update(node.inputs)
    return kept


def _shape_arithmetic(nodes: tuple[Node, ...], among: set[Node]) -> set[Node]:
    """Return the layers that compute, from shapes and constants, the parameters of the deferred layers in `among`."""
    needed = {t for node in among if isinstance(node.layer, Deferred) for t in node.inputs[-len(node.layer.fields) :]}
    if not needed:
        return set()
    values, found = Values(), set()
    for node in nodes:
        values.note(node)
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs) and values.is_static(node.output):
            found.add(node)
            needed.update(() if isinstance(node.layer, MeasuringLayer) else node.inputs)
    return found
