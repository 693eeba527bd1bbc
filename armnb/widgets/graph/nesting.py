"""This module finds the networks inside If and Loop layers. Their layers are named as in a profile: "loop/body/add"."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from armnb.editing.forms import inner_networks
from armnb.graph import Network, Node

Path = tuple[tuple[str, str], ...]
"""The path to an inner network. Each step is a layer's full name and the field that holds the network."""


def prefix_of(path: Path) -> str:
    """Return the prefix of the layer names in the network at the end of this path."""
    return "".join(f"{layer}/{field}/" for layer, field in path[-1:])


def inner_network(parent: Node, field: str) -> Network:
    """Return one of a layer's networks, with its layers under their full names."""
    net, prefix = inner_networks(parent.layer)[field], prefix_of(((parent.name, field),))

    def renamed(node: Node) -> Node:
        origin = node.origin
        if origin and origin.part_of:
            origin = replace(origin, part_of=prefix + origin.part_of)
        return replace(node, name=prefix + node.name, origin=origin)

    return Network.of_nodes(net.name, map(renamed, net.nodes))


def layers_inside(parent: Node, path: Path = ()) -> Iterator[tuple[str, Path]]:
    """Yield the full name of every layer inside `parent`, at any depth, with the path to its network."""
    for field in inner_networks(parent.layer):
        deeper = (*path, (parent.name, field))
        for node in inner_network(parent, field).nodes:
            yield node.name, deeper
            yield from layers_inside(node, deeper)


def path_to(layer: str, nodes: Iterable[Node]) -> Path | None:
    """Return the path to the network that has this layer, or None if there is no such layer."""
    for node in nodes:
        if node.name == layer:
            return ()
        if layer.startswith(f"{node.name}/") and (path := dict(layers_inside(node)).get(layer)):
            return path
    return None
