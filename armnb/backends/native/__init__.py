"""CpuAcc: chooses a C kernel for each layer, packs its weights and fills in its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import ref

from armnb.backends.base import Backend, Fusion, Workload, entry_for
from armnb.backends.native import (  # noqa: F401 (each fills in a table)
    attention,
    convolution,
    depthwise,
    elementwise,
    fixed_point_lstm,
    fusion,
    lowerings,
    matmul,
    movement,
    pooling,
    quantized_weights,
    recurrent,
    reduction,
    resize,
    rows,
    transposed,
)
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.parts import joined, lower
from armnb.backends.native.table import LAYERS, Request, main_node
from armnb.backends.store import WeightStore
from armnb.errors import Error
from armnb.graph import Node, shapes
from armnb.layers import CacheUpdate, Concat, StandIn
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.sources import MeasuringLayer

__all__ = ["CpuAcc"]

SAFE_IF_EMPTY = movement.COPYING | ElementwiseLayer | CacheUpdate
"""The steps of these layers have no items when a symbolic size turns out to be 0. Other layers get a guard."""


@dataclass(frozen=True)
class Support:
    """How CpuAcc runs a layer: by a kernel of its own, unless there are `parts` or an `objection`."""

    parts: tuple[Node, ...] = ()
    objection: str | None = None


HAS_KERNEL = Support()


class CpuAcc(Backend):
    """The accelerated backend. `isa` picks an instruction set other than `armnb.cpu().isa`.

    `winograd=False` makes every convolution a direct product: slower, with a little less rounding error.
    """

    def __init__(self, isa: str | None = None, winograd: bool = True) -> None:
        self.isa, self.winograd = choose_isa(isa), winograd
        self._chosen_isa = isa
        self._support_by_node: dict[ref[Node], Support] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_support_by_node"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """It may have arrived on another CPU."""
        vars(self).update(state, isa=choose_isa(state["_chosen_isa"]), _support_by_node={})

    def declines(self, node: Node) -> str | None:
        return self._support(node).objection

    def fuses(self, nodes: Sequence[Node], follower: Node) -> bool:
        have_kernels = self._support(main_node(nodes)) is HAS_KERNEL and self._support(follower) is HAS_KERNEL
        return have_kernels and fusion.can_fuse(nodes, follower)

    def fusion(self, follower: Node) -> Fusion:
        return fusion.kind_of(follower)

    def workload(self, nodes: Sequence[Node], cache: WeightStore) -> Workload:
        return self._build(Request(tuple(nodes), self.isa, cache, main_node(nodes), self.winograd))

    def forced_workload(self, nodes: Sequence[Node], cache: WeightStore, kernel: str) -> Workload:
        workload = self._build(Request(tuple(nodes), self.isa, cache, main_node(nodes), self.winograd, kernel))
        if not workload.choices and kernel != workload.kernel:
            raise Error(f"its only kernel is {workload.kernel}; convolutions and FullyConnected have a choice")
        return workload

    def _build(self, request: Request) -> Workload:
        node, entry = request.node, entry_for(request.node.layer, LAYERS)
        if not _has_output(node):
            return request.workload("none")
        if parts := self._support(node).parts:
            return joined(node, [self._build(request.for_part(part)) for part in parts])
        assert entry is not None
        return replace(entry.build(node.layer, request), main_position=request.nodes.index(node))

    def _support(self, node: Node) -> Support:
        known = self._support_by_node
        if (key := ref(node)) not in known:
            # A WeakKeyDictionary would forget in Python code, and Python drops a Ctrl-C that lands in such a callback.
            known[ref(node, known.pop)] = self._find_support(node)
        return known[key]

    def _find_support(self, node: Node) -> Support:
        entry, reason = entry_for(node.layer, LAYERS), f"it has no kernel for {node.layer.type}"
        tensors = *node.inputs, *node.outputs
        # C trusts the shapes, so a user's subclass, whose shape rule may differ, does not inherit a kernel.
        if not node.layer.is_built_in or isinstance(node.layer, StandIn) or node.layer.runs_every_time:
            return Support(objection=reason)
        if not all(shapes.all_known(tensor.shape) for tensor in tensors):
            return Support(objection="the size of its output depends on its operands' values")
        if any(tensor.rank > shapes.MAX_RANK for tensor in tensors):
            return Support(objection=f"its kernels take at most {shapes.MAX_RANK} axes")
        if _has_empty_operand(node) and not isinstance(node.layer, MeasuringLayer | Concat | CacheUpdate):
            return Support(objection="an operand is empty") if _has_output(node) else HAS_KERNEL
        if entry:
            if (objection := entry.unless(node.layer, node)) is None:
                return HAS_KERNEL
            reason = objection
        lowered = lower(node)
        if not isinstance(lowered, list):
            return Support(objection=lowered or reason)
        objection = next(filter(None, map(self.declines, lowered)), None)
        return Support(objection=objection) if objection else Support(tuple(lowered))


def _has_empty_operand(node: Node) -> bool:
    if isinstance(node.layer, SAFE_IF_EMPTY):
        return any(0 in tensor.shape for tensor in node.inputs)
    return not all(all(tensor.shape) for tensor in node.inputs)


def _has_output(node: Node) -> bool:
    if isinstance(node.layer, SAFE_IF_EMPTY):
        return any(0 not in tensor.shape for tensor in node.outputs)
    return any(all(tensor.shape) for tensor in node.outputs)
