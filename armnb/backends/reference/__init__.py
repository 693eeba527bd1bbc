"""This package is CpuRef, which computes each layer in a few lines of numpy, and so defines each layer's result."""

from collections.abc import Sequence
from functools import partial

from armnb.backends.base import Backend, Workload, entry_for
from armnb.backends.reference import (  # noqa: F401 (each fills in the table)
    assembling,
    attention,
    bits,
    control,
    detection,
    elementwise,
    indexing,
    movement,
    noise,
    normalization,
    products,
    quantized_weights,
    recurrent,
    reduction,
    resize,
    sampling,
    selection,
    spectral,
    windowed,
)
from armnb.backends.reference.table import FUNCTIONS, computes, evaluate, fold, require_room
from armnb.backends.store import WeightStore
from armnb.graph import Node
from armnb.graph.guards import NeedsSizes
from armnb.graph.substitution import symbols_of
from armnb.layers import StandIn

__all__ = ["CpuRef", "computes", "evaluate", "fold"]


class CpuRef(Backend):
    """CpuRef is the reference backend. It runs every layer and type in plain numpy, which is slow."""

    def declines(self, node: Node) -> str | None:
        if isinstance(node.layer, StandIn):
            return f"{node.layer.reason}; cut the layer out with net.extract"
        if entry_for(node.layer, FUNCTIONS) is None:
            return f"it has no function for {node.layer.type}; give it one with @armnb.computes({node.layer.type})"
        return None

    def workload(self, nodes: Sequence[Node], cache: WeightStore) -> Workload:
        (node,) = nodes
        if symbols_of(node):
            raise NeedsSizes("CpuRef needs every size as a number")
        require_room(node)
        return Workload((node,), "numpy", node.inputs, function=partial(evaluate, node))
