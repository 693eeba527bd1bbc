"""This module prepares a network for writing, with the optimizer passes whose results other runtimes understand."""

from collections.abc import Callable, Iterable

from armnb.graph import Assign, Input, Network, Node, Output, Tensor, Variable
from armnb.graph.limits import budget
from armnb.layers import Random
from armnb.optimizer.editor import Editor
from armnb.writers.rules import Step

Pass = Callable[[Editor], None]


def after_passes(net: Network, passes: Iterable[Pass]) -> Network:
    """Return the network after these passes, without the state that only its random layers read."""
    graph = Editor(net)
    with budget():
        for run in passes:
            run(graph)
    return _without_unread_state(graph.network())


def _without_unread_state(net: Network) -> Network:
    """Remove the variables that nothing needs.

    armnb's random layers read a variable that counts the runs. Other runtimes do not need it.
    """
    if not net.variables:
        return net
    variables = {tensor.name: tensor for tensor in net.variables}
    needed: set[Tensor] = set()
    kept: set[Node] = set()
    while True:  # a variable that is needed makes its next value needed, which may read another variable
        count = len(kept)
        for node in reversed(net.nodes):
            if isinstance(node.layer, Assign):
                is_needed = variables[node.layer.variable] in needed
            else:
                is_an_end = isinstance(node.layer, Input | Output) and not isinstance(node.layer, Variable)
                is_needed = is_an_end or not needed.isdisjoint(node.outputs)
            if is_needed:
                kept.add(node)
                needed.update(node.inputs[1:] if isinstance(Step.of(node).layer, Random) else node.inputs)
        if len(kept) == count:
            return Network.of_nodes(net.name, (node for node in net.nodes if node in kept))
