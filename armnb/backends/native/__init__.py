"""CpuAcc: chooses a C kernel for each layer, packs its weights and fills in its parameters."""

from collections.abc import Sequence
from typing import Any
from weakref import ref

from armnb.backends.base import Backend, Cache, Workload, entry_for, main_node
from armnb.backends.native import (  # noqa: F401 (each fills in a table)
    convolution,
    depthwise,
    elementwise,
    fixed_point_lstm,
    fusion,
    lowerings,
    matmul,
    movement,
    pooling,
    recurrent,
    reduction,
    resize,
    rows,
    transposed,
)
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.parts import joined, lower
from armnb.backends.native.table import LAYERS, Request
from armnb.graph import Node, shapes
from armnb.layers import StandIn
from armnb.layers.sources import MeasuringLayer

__all__ = ["CpuAcc"]

Way = str | list[Node] | None
"""How a layer runs: None if it has a kernel, or the parts that it is made of, or else why it does not."""


class CpuAcc(Backend):
    """The accelerated backend. `isa` picks an instruction set other than `armnb.cpu().isa`.

    `winograd=False` makes every convolution a direct product: slower, with a little less rounding error.
    """

    def __init__(self, isa: str | None = None, winograd: bool = True) -> None:
        self.isa, self.winograd = choose_isa(isa), winograd
        self._chosen_isa = isa
        self._ways: dict[ref[Node], Way] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ways"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """It may have arrived on another CPU."""
        vars(self).update(state, isa=choose_isa(state["_chosen_isa"]), _ways={})

    def declines(self, node: Node) -> str | None:
        return way if isinstance(way := self._way(node), str) else None

    def fuses(self, nodes: Sequence[Node], follower: Node) -> bool:
        return self._way(main_node(nodes)) is None is self._way(follower) and fusion.can_fuse(nodes, follower)

    def workload(self, nodes: Sequence[Node], cache: Cache) -> Workload:
        return self._build(Request(tuple(nodes), self.isa, cache, main_node(nodes), self.winograd))

    def _build(self, request: Request) -> Workload:
        node, entry = request.node, entry_for(request.node.layer, LAYERS)
        if not _has_output(node):
            return request.workload("none")
        if isinstance(parts := self._way(node), list):
            return joined(node, [self._build(request.for_part(part)) for part in parts])
        assert entry is not None
        return entry[1](node.layer, request)

    def _way(self, node: Node) -> Way:
        if (key := ref(node)) not in self._ways:
            # A WeakKeyDictionary would forget in Python code, and Python drops a Ctrl-C that lands in such a callback.
            self._ways[ref(node, self._ways.pop)] = self._find_way(node)
        return self._ways[key]

    def _find_way(self, node: Node) -> Way:
        entry, reason = entry_for(node.layer, LAYERS), f"it has no kernel for {node.layer.type}"
        # C trusts the shapes, so a user's subclass, whose shape rule may differ, does not inherit a kernel.
        if not node.layer.is_built_in or isinstance(node.layer, StandIn):
            return reason
        if any(tensor.rank > shapes.MAX_RANK for tensor in (*node.inputs, *node.outputs)):
            return f"its kernels take at most {shapes.MAX_RANK} axes"
        if not all(tensor.size for tensor in node.inputs) and not isinstance(node.layer, MeasuringLayer):
            return "an operand is empty" if _has_output(node) else None
        if entry:
            if (objection := entry[0](node.layer, node)) is None:
                return None
            reason = objection
        if isinstance(parts := lower(node), list):
            return next(filter(None, map(self.declines, parts)), parts)
        return parts or reason


def _has_output(node: Node) -> bool:
    return any(tensor.size for tensor in node.outputs)
