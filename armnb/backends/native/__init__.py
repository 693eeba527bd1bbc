"""This package is the backend CpuAcc, which chooses a C kernel for each layer, packs its weights and fills in its
parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import ref

from armnb.backends.base import Backend, Fusion, Workload, entry_for
from armnb.backends.native import (  # noqa: F401 (each fills in a table)
    attention,
    chains,
    convolution,
    depthwise,
    detection,
    elementwise,
    fixed_point_lstm,
    fusion,
    grid_sample,
    indexing,
    lowerings,
    matmul,
    movement,
    pooling,
    quantized_weights,
    recurrent,
    reduction,
    resize,
    rows,
    sequences,
    transposed,
)
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.fusion import Fused
from armnb.backends.native.parts import joined, lower
from armnb.backends.native.table import LAYERS, Request
from armnb.backends.steps import Step
from armnb.backends.store import WeightStore
from armnb.errors import Error
from armnb.graph import Node, guards, shapes
from armnb.graph.sizes import Size, at_least, never_zero
from armnb.layers import Attention, BatchMatMul, CacheUpdate, Concat, NonZero, ScatterElements, ScatterNd, StandIn
from armnb.layers.sources import MeasuringLayer

__all__ = ["CpuAcc"]

TAKING_EMPTY_OPERANDS = MeasuringLayer | Concat | CacheUpdate | ScatterNd | ScatterElements | NonZero
MULTIPLYING = fusion.WEIGHTED | BatchMatMul | Attention | recurrent.Recurrence
"""The layers whose kernels treat subnormal floats as 0.

Subnormal numbers are slow on many CPUs, and these layers multiply each value many times.
"""


@dataclass(frozen=True)
class Support:
    """This class says how CpuAcc runs a layer.

    The layer has a kernel of its own, unless it is run as `parts` or declined with an `objection`.
    """

    parts: tuple[Node, ...] = ()
    objection: str | None = None


HAS_KERNEL = Support()


class CpuAcc(Backend):
    """CpuAcc is the accelerated backend. `isa` picks an instruction set other than `armnb.cpu().isa`.

    `winograd=False` makes every convolution a direct product: slower, with a little less rounding error.
    """

    def __init__(self, isa: str | None = None, winograd: bool = True) -> None:
        self.isa, self.winograd = choose_isa(isa), winograd
        self._chosen_isa = isa
        self._support_by_node: dict[ref[Node], Support] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_support_by_node"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled backend, which may have arrived on another CPU."""
        vars(self).update(state, isa=choose_isa(state["_chosen_isa"]), _support_by_node={})

    def declines(self, node: Node) -> str | None:
        return self._support(node).objection

    def fuses(self, nodes: Sequence[Node], follower: Node) -> bool:
        return self.fusion(nodes, follower) is not None

    def fusion(self, nodes: Sequence[Node], follower: Node) -> Fusion | None:
        if isinstance(follower.layer, chains.CONVOLUTION) and not chains.is_worthwhile(follower):
            return None
        stages = chains.stages_of(nodes)
        if self._support(Fused.of(stages[-1]).main) is not HAS_KERNEL or self._support(follower) is not HAS_KERNEL:
            return None
        if not isinstance(follower.layer, chains.CONVOLUTION):
            return fusion.kind_of(stages[-1], follower)
        *earlier, following = (self._request(stage, WeightStore()) for stage in (*stages, (follower,)))
        return Fusion("fuse_convolutions", picks_kernels=True) if chains.can_extend(earlier, following) else None

    def workload(self, nodes: Sequence[Node], cache: WeightStore) -> Workload:
        stages = [self._request(stage, cache) for stage in chains.stages_of(nodes)]
        workloads = [self._build(stage) for stage in stages]
        return workloads[0] if len(stages) == 1 else chains.chained(stages, workloads)

    def forced_workload(self, nodes: Sequence[Node], cache: WeightStore, kernel: str) -> Workload:
        workload = self._build(self._request(nodes, cache, kernel))
        if not workload.choices and kernel != workload.kernel:
            raise Error(f"its only kernel is {workload.kernel}; convolutions and FullyConnected have a choice")
        return workload

    def _request(self, nodes: Sequence[Node], store: WeightStore, kernel: str | None = None) -> Request:
        return Request(tuple(nodes), self.isa, store, Fused.of(nodes).main, self.winograd, kernel)

    def _build(self, request: Request) -> Workload:
        node, entry = request.node, entry_for(request.node.layer, LAYERS)
        if not _has_output(node):
            return request.workload("none")
        if parts := self._support(node).parts:
            return joined(node, [self._build(request.for_part(part)) for part in parts])
        assert entry is not None
        workload = entry.build(node.layer, request)
        steps = _idle_if_empty(workload.steps, node)
        if isinstance(node.layer, MULTIPLYING) and request.x.dtype == "float32":
            steps = tuple(replace(step, flushes_subnormals=True) for step in steps)
        position = request.nodes.index(node)
        is_unchanged = steps is workload.steps and position == workload.main_position
        return workload if is_unchanged else replace(workload, steps=steps, main_position=position)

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
        if not all(shapes.all_known(t.shape) for t in (node.inputs if isinstance(node.layer, NonZero) else tensors)):
            return Support(objection="the size of its output depends on its operands' values")
        if any(tensor.rank > shapes.MAX_RANK for tensor in tensors):
            return Support(objection=f"its kernels take at most {shapes.MAX_RANK} axes")
        if not _has_output(node):
            return HAS_KERNEL
        if any(0 in tensor.shape for tensor in node.inputs) and not isinstance(node.layer, TAKING_EMPTY_OPERANDS):
            return Support(objection="an operand is empty")
        if entry:
            if (objection := entry.unless(node.layer, node)) is None:
                _assume_operands_have_elements(node)
                return HAS_KERNEL
            reason = objection
        lowered = lower(node)
        if not isinstance(lowered, list):
            return Support(objection=lowered or reason)
        objection = next(filter(None, map(self.declines, lowered)), None)
        return Support(objection=objection) if objection else Support(tuple(lowered))


def _has_output(node: Node) -> bool:
    return any(0 not in tensor.shape for tensor in node.outputs)


def _assume_operands_have_elements(node: Node) -> None:
    """Add a guard for each symbolic size of an operand that could be 0 while an output still has elements."""
    if isinstance(node.layer, TAKING_EMPTY_OPERANDS | movement.COPYING):
        return
    for size in {dim for tensor in node.inputs for dim in tensor.sizes if isinstance(dim, Size)}:
        if not never_zero(size) and any(tensor.size % size != 0 for tensor in node.outputs):
            guards.assume(size, "!=")


def _idle_if_empty(steps: tuple[Step, ...], node: Node) -> tuple[Step, ...]:
    """Return the steps, changed so that they have no items in a call where the layer's outputs are empty."""
    sizes: list[Any] = [dim for tensor in node.outputs for dim in tensor.shape if isinstance(dim, Size)]
    if all(step.items % size == 0 for step in steps for size in sizes):
        return steps
    has_elements = at_least(sum(tensor.size for tensor in node.outputs), 1)
    return tuple(replace(step, items=step.items * has_elements) for step in steps)
