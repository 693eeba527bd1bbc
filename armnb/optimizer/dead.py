"""This module removes the layers that no output depends on."""

from armnb.graph import Input, Node, Output, Tensor
from armnb.layers.placeholders import Dynamic
from armnb.optimizer.editor import Editor


def remove_dead_layers(graph: Editor) -> None:
    """Remove the layers that no output depends on."""
    needed: set[Tensor] = set()
    dead: list[Node] = []
    for node in reversed(graph.nodes):
        # An input stays even if nothing reads it: it is part of how the model is called.
        # A Dynamic layer stays too, since later layers may depend on the sizes of its outputs.
        if isinstance(node.layer, Input | Output | Dynamic) or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
        else:
            dead.append(node)
    for node in reversed(dead):
        graph.record([node], "removed: no output depends on it")
    ends = {node for node in dead if not any(map(graph.reads, node.outputs))}  # the editor then removes the rest
    for node in graph.walk() if ends else ():
        if node in ends:
            graph.remove()
