"""Removes the layers that no output depends on."""

from armnb.graph import Input, Network, Node, Output, Tensor


def remove_dead_layers(net: Network) -> Network:
    """Inputs stay even if nothing reads them: they are part of how the model is called."""
    needed: set[Tensor] = set()
    alive: set[Node] = set()
    for node in reversed(net.nodes):
        if isinstance(node.layer, Input | Output) or needed.intersection(node.outputs):
            alive.add(node)
            needed.update(node.inputs)
    return net if len(alive) == len(net.nodes) else net.rebuilt(lambda node: node.layer if node in alive else None)
