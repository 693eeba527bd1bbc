"""CpuRef: each layer in a few lines of numpy. It is the definition of what a layer computes."""

from collections.abc import Sequence
from functools import partial

from armnb.backends.base import Backend, Cache, Workload, entry_for
from armnb.backends.reference import elementwise, movement, reduction, resize, windowed
from armnb.backends.reference.table import FUNCTIONS, evaluate
from armnb.graph import Node

__all__ = ["CpuRef", "elementwise", "evaluate", "movement", "reduction", "resize", "windowed"]


class CpuRef(Backend):
    """The reference backend: every layer and type, plainly and slowly."""

    name = "CpuRef"

    def declines(self, node: Node) -> str | None:
        return None if entry_for(node.layer, FUNCTIONS) else f"it has no function for {node.layer.type}"

    def workload(self, nodes: Sequence[Node], cache: Cache) -> Workload:
        (node,) = nodes
        return Workload((node,), "numpy", node.inputs, function=partial(evaluate, node))
