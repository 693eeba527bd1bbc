"""CpuAcc: chooses a C kernel for each layer, packs its weights and fills in its parameters."""

from collections.abc import Sequence

from armnb.backends.base import Backend, Cache, Workload, entry_for
from armnb.backends.native import convolution, depthwise, elementwise, fusion, movement, pooling, resize, rows
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.table import LAYERS, Request
from armnb.graph import Node

__all__ = ["CpuAcc", "convolution", "depthwise", "elementwise", "movement", "pooling", "resize", "rows"]


class CpuAcc(Backend):
    """The accelerated backend. `isa` picks an instruction set other than `armnb.cpu().isa`."""

    name = "CpuAcc"

    def __init__(self, isa: str | None = None) -> None:
        self.isa = choose_isa(isa)

    def declines(self, node: Node) -> str | None:
        entry = entry_for(node.layer, LAYERS)
        # C trusts the shapes, so a user's subclass, whose shape rule may differ, does not inherit a kernel.
        if entry is None or not type(node.layer).__module__.startswith("armnb."):
            return f"it has no kernel for {node.layer.type}"
        if _has_output(node) and not all(tensor.size for tensor in node.inputs):
            return "an operand is empty"
        return entry[0](node.layer, node)

    def fuses(self, nodes: Sequence[Node], follower: Node) -> bool:
        return fusion.can_fuse(nodes, follower)

    def workload(self, nodes: Sequence[Node], cache: Cache) -> Workload:
        request, entry = Request(tuple(nodes), self.isa, cache), entry_for(nodes[0].layer, LAYERS)
        assert entry is not None
        return entry[1](nodes[0].layer, request) if _has_output(nodes[0]) else request.workload("none")


def _has_output(node: Node) -> bool:
    return any(tensor.size for tensor in node.outputs)
