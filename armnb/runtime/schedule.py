"""Turns layers into an ordered list of workloads: assignment to backends, then each backend's own fusion."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from armnb.backends.base import Backend, Cache, Workload
from armnb.errors import InputError, LimitError, UnsupportedError
from armnb.graph import Assign, Constant, Input, Network, Node, Output, Tensor
from armnb.layers import BatchMatMul, ElementwiseBinary, Transpose
from armnb.optimizer import Change

FUSIONS = {ElementwiseBinary: "fuse_residual", BatchMatMul: "fuse_transposes", Transpose: "fuse_transposes"}
"""The pass that fuses a layer of this class with what comes before it."""


@dataclass
class Schedule:
    network: Network
    inputs: list[Tensor]
    """The tensors that live in the caller's arrays."""
    outputs: list[Tensor]
    """The tensors that live in the arrays that a run returns."""
    state: list[Tensor]
    """The variables, and then their new values."""
    workloads: list[Workload] = field(default_factory=list)
    sharing: dict[Tensor, Tensor] = field(default_factory=dict)
    """Tensors that live in another's memory."""
    changes: list[Change] = field(default_factory=list)
    """What was done to the network for these shapes and backends."""

    def home(self, tensor: Tensor) -> Tensor:
        """The tensor that owns the memory in which `tensor` lives."""
        while tensor in self.sharing:
            tensor = self.sharing[tensor]
        return tensor


def plain_schedule(net: Network, backends: Sequence[Backend], cache: Cache) -> Schedule:
    """A workload for every layer. Inputs, constants and outputs are copies into and out of the arena."""
    nodes = [_reading_outside(node) for node in _running_order(net)]
    outside = {node.output: node.inputs[0] for node in nodes if isinstance(node.layer, Input)}
    schedule = Schedule(net, [outside[tensor] for tensor in net.inputs], net.outputs, _state(net, outside))
    assignment = assign(nodes, backends)
    schedule.workloads = [_build([node], assignment, cache) for node in nodes]
    return schedule


def fused_schedule(net: Network, backends: Sequence[Backend], cache: Cache, skip: Collection[str]) -> Schedule:
    """Workloads for only what has to be computed. Inputs, constants and outputs are used where they are."""
    schedule = Schedule(net, net.inputs, net.outputs, _state(net, {}))
    layers = [node for node in net.nodes if not isinstance(node.layer, Input | Constant | Output)]
    assignment = assign(layers, backends)
    computed: set[Tensor] = set()
    for nodes in _fuse(net, assignment, skip, schedule.changes):
        workload = _build(nodes, assignment, cache)
        if workload.is_view:
            schedule.sharing[workload.outputs[0]] = schedule.home(workload.inputs[0])
            workload = replace(workload, kernel="view", steps=())
        else:
            computed.update(workload.outputs)
        schedule.workloads.append(workload)

    for node in net.nodes:
        if isinstance(node.layer, Output):
            if (home := schedule.home(node.inputs[0])) in computed:
                schedule.sharing[home] = node.output
            else:  # an input, a constant or an earlier output: the caller gets a copy of their own
                schedule.workloads.append(_build([node], assign([node], backends), cache))
    return schedule


def _state(net: Network, twins: dict[Tensor, Tensor]) -> list[Tensor]:
    variables = {tensor.name: tensor for tensor in net.variables}
    places = [twins.get(tensor, tensor) for tensor in net.variables]
    for node in net.nodes:
        if isinstance(node.layer, Assign):
            if node.output.shape != (variable := variables[node.layer.variable]).shape:
                raise InputError(f"these input shapes would assign {node.output} to the variable {variable!r}")
            places.append(node.output)
    return places


def _running_order(net: Network) -> list[Node]:
    """Inputs first and outputs last; a constant comes just before the first layer that reads it."""
    constants = {node.output: node for node in net.nodes if isinstance(node.layer, Constant)}
    order = [node for node in net.nodes if isinstance(node.layer, Input)]
    outputs = [node for node in net.nodes if isinstance(node.layer, Output)]
    for node in net.nodes:
        if not isinstance(node.layer, Input | Constant | Output):
            order += [*(constants.pop(tensor) for tensor in node.inputs if tensor in constants), node]
    return [*order, *constants.values(), *outputs]


def _reading_outside(node: Node) -> Node:
    """An Input or Constant with an operand: a twin of its output that lives outside the arena."""
    return replace(node, inputs=(replace(node.output),)) if isinstance(node.layer, Input | Constant) else node


Assignment = dict[Node, tuple[Backend, str]]


def assign(nodes: Sequence[Node], backends: Sequence[Backend]) -> Assignment:
    """For each layer, the first backend that takes it, and why those before did not."""
    assignment: Assignment = {}
    refused = []
    for node in nodes:
        reasons: list[str] = []
        for backend in backends:
            if (reason := backend.declines(node)) is None:
                assignment[node] = backend, "; ".join(reasons)
                break
            reasons.append(f"{backend.name}: {reason}")
        else:
            refused.append(f"\n  {node}: {'; '.join(reasons)}")
    if refused:
        has_reference = any(backend.name == "CpuRef" for backend in backends)
        advice = "" if has_reference else "; add 'CpuRef' to backends= for them to fall back to"
        raise UnsupportedError(f"no backend takes these layers{advice}:{''.join(refused)}")
    return assignment


def _fuse(net: Network, assignment: Assignment, skip: Collection[str], changes: list[Change]) -> list[list[Node]]:
    """Chains of layers, each at the place of its last: only there are all its operands ready."""
    reads = Counter(tensor for node in net.nodes for tensor in node.inputs)
    chains: dict[tuple[Tensor, ...], list[Node]] = {}  # by their outputs
    for node, (backend, _) in assignment.items():
        before: list[Node] = []
        fusion = FUSIONS.get(type(node.layer), "fuse_activation")
        for tensor in () if fusion in skip else node.inputs:
            chain = chains.get((tensor,))
            if chain and reads[tensor] == 1 and assignment[chain[0]][0] is backend and backend.fuses(chain, node):
                before += chains.pop((tensor,))
                names = tuple(name for member in (*chain, node) for name in member.members)
                changes.append(Change(fusion, names, f"{backend.name} runs them as one workload"))
                if fusion != "fuse_transposes":  # only those can be fused on both operands
                    break
        chains[node.outputs] = [*before, node]
    return list(chains.values())


def _build(nodes: Sequence[Node], assignment: Assignment, cache: Cache) -> Workload:
    backend, reason = assignment[nodes[0]]
    try:
        return replace(backend.workload(nodes, cache), backend=backend.name, reason=reason)
    except LimitError as error:
        raise LimitError(f"{nodes[0]}: {str(error).removeprefix(f'{nodes[0]}: ')}") from None
