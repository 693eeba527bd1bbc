"""This module turns layers into an ordered list of workloads.

Each layer is assigned to a backend, and then each backend fuses the layers that it can.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from armnb.backends.base import Backend, Fusion, Workload
from armnb.backends.store import WeightStore
from armnb.errors import InputError
from armnb.graph import Array, Assign, Constant, Input, Network, Node, Output, Tensor, guards, shapes
from armnb.graph.substitution import SymbolValues, symbols_of
from armnb.layers.placeholders import Dynamic
from armnb.optimizer import Change
from armnb.runtime.assignment import Assigned, assign, build, forced_kernel
from armnb.runtime.calls import Call, Token
from armnb.runtime.options import Options


class Runner(Protocol):
    """A Runner runs a layer that can be prepared only during the run, when its operands are known."""

    latest: Workload
    """The workload that ran last. Before the first run, it only describes the layer."""

    def run(self, arrays: list[Array], sizes: SymbolValues, token: Token, call: Call | None) -> list[Array]:
        """Return the layer's outputs."""


@dataclass(frozen=True, kw_only=True)
class LateWorkload(Workload):
    """A LateWorkload is a workload that its `runner` builds during the run."""

    runner: Runner

    @property
    def is_dynamic(self) -> bool:
        """Whether the sizes of its outputs are known only after it has run."""
        return isinstance(self.main.layer, Dynamic)


@dataclass
class Schedule:
    """A Schedule has the workloads of a network, in running order."""

    network: Network
    inputs: list[Tensor]
    """The tensors that live in the caller's arrays: the network's inputs, and then its variables."""
    outputs: list[Tensor]
    """The tensors that live in the arrays that a run returns: the outputs, and then the variables' new values."""
    workloads: list[Workload] = field(default_factory=list)
    aliases: dict[Tensor, Tensor] = field(default_factory=dict)
    """For each tensor that lives in another tensor's memory, that other tensor."""
    changes: list[Change] = field(default_factory=list)
    """A record of each fusion."""

    def owner(self, tensor: Tensor) -> Tensor:
        """Return the tensor that owns the memory in which `tensor` lives."""
        while tensor in self.aliases:
            tensor = self.aliases[tensor]
        return tensor


class Scheduler:
    """A Scheduler makes schedules. `runner_for` gives the Runner of a layer that cannot be built in advance."""

    def __init__(self, options: Options, store: WeightStore, runner_for: Callable[[Node], Runner]) -> None:
        self.options, self.store, self.runner_for = options, store, runner_for

    def plain(self, net: Network) -> Schedule:
        """Return a workload for every layer. Inputs, constants and outputs are copies into and out of the arena."""
        nodes = [_reading_outside(node) for node in _running_order(net)]
        outside = {node.output: node.inputs[0] for node in nodes if isinstance(node.layer, Input)}
        schedule = Schedule(net, [outside[tensor] for tensor in (*net.inputs, *net.variables)], _results(net))
        assignment = self._assign(nodes)
        schedule.workloads = [workload for node in nodes for workload in self._build([node], assignment)]
        return schedule

    def fused(self, net: Network) -> Schedule:
        """Return a schedule with fused workloads. Inputs, constants and outputs are used in place, without copies."""
        schedule = Schedule(net, [*net.inputs, *net.variables], _results(net))
        layers = [node for node in net.nodes if not isinstance(node.layer, Input | Constant | Output)]
        assignment = self._assign(layers)
        computed: set[Tensor] = set()
        since_last_cut: set[Tensor] = set()
        for chain in self._fuse(net, layers, assignment, schedule.changes):
            for workload in self._build(chain, assignment):
                if workload.is_view:
                    schedule.aliases[workload.outputs[0]] = schedule.owner(workload.inputs[0])
                    workload = replace(workload, kernel="view", steps=())
                elif isinstance(workload, LateWorkload) and workload.is_dynamic:
                    since_last_cut.clear()
                else:
                    computed.update(workload.outputs)
                    since_last_cut.update(workload.outputs)
                schedule.workloads.append(workload)

        for node in net.nodes:
            if isinstance(node.layer, Output):
                # A workload can write into the caller's array only if that array's shape is known by then.
                owner = schedule.owner(node.inputs[0])
                if owner in since_last_cut or (owner in computed and owner.shape == node.output.shape):
                    schedule.aliases[owner] = node.output
                else:  # such as an input, a constant or an earlier output: the caller gets a copy of their own
                    schedule.workloads += self._build([node], self._assign([node]))
        return schedule

    def _assign(self, nodes: Sequence[Node]) -> dict[Node, Assigned]:
        return assign([node for node in nodes if not isinstance(node.layer, Dynamic)], self.options.backends)

    def _fuse(
        self, net: Network, layers: Sequence[Node], assignment: dict[Node, Assigned], changes: list[Change]
    ) -> list[list[Node]]:
        """Return the chains of layers to fuse. Each runs in its last layer's place, when all operands are ready."""
        reads = Counter(tensor for node in net.nodes for tensor in node.inputs)
        backends = {node: assigned.backend for node, assigned in assignment.items()}
        chains: dict[tuple[Tensor, ...], list[Node]] = {}  # by their outputs
        for node in layers:
            before: list[Node] = []
            backend = backends.get(node)
            for tensor in node.inputs:
                chain = chains.get((tensor,))
                if not (backend and chain and reads[tensor] == 1 and backends.get(chain[0]) is backend):
                    continue
                if fusion := self._fusion(backend, chain, node):
                    before += chains.pop((tensor,))
                    names = tuple(name for member in (*chain, node) for name in member.members)
                    changes.append(Change(fusion.name, names, f"{backend.name} runs them as one workload"))
                    if not fusion.joins_every_operand:
                        break
            chains[node.outputs] = [*before, node]
        return list(chains.values())

    def _fusion(self, backend: Backend, chain: Sequence[Node], node: Node) -> Fusion | None:
        """Return how a layer joins a chain, or None if the backend or the user's options do not allow that."""
        try:
            with guards.attempt():
                fusion = backend.fusion(chain, node) if backend.fuses(chain, node) else None
        except TypeError:  # the answer needs the sizes as numbers
            if not symbols_of(node):
                raise
            return None
        if fusion is None or not self.options.runs_pass(fusion.name):
            return None
        is_forced = fusion.picks_kernels and any(forced_kernel(member, self.options) for member in (*chain, node))
        return None if is_forced else fusion

    def _build(self, chain: Sequence[Node], assignment: dict[Node, Assigned]) -> list[Workload]:
        """Return the chain's workload. If symbolic sizes prevent building it, return a LateWorkload for each layer."""
        if chain[0] in assignment:
            try:
                with guards.attempt():
                    return [build(chain, assignment[chain[0]], self.options, self.store)]
            except TypeError:  # numpy turns NeedsSizes into a TypeError of its own
                if not any(map(symbols_of, chain)):
                    raise
        return [LateWorkload((node,), "", node.inputs, runner=self.runner_for(node)) for node in chain]


def _results(net: Network) -> list[Tensor]:
    variables, results = {tensor.name: tensor for tensor in net.variables}, net.outputs
    for node in net.nodes:
        if isinstance(node.layer, Assign):
            if not shapes.fits(node.output.shape, (variable := variables[node.layer.variable]).sizes):
                raise InputError(f"these input shapes would assign {node.output} to the variable {variable!r}")
            results.append(node.output)
    return results


def _running_order(net: Network) -> list[Node]:
    """Return the layers with inputs first and outputs last.

    A constant comes just before the first layer that reads it.
    """
    constants = {node.output: node for node in net.nodes if isinstance(node.layer, Constant)}
    order = [node for node in net.nodes if isinstance(node.layer, Input)]
    outputs = [node for node in net.nodes if isinstance(node.layer, Output)]
    for node in net.nodes:
        if not isinstance(node.layer, Input | Constant | Output):
            order += [*(constants.pop(tensor) for tensor in node.inputs if tensor in constants), node]
    return [*order, *constants.values(), *outputs]


def _reading_outside(node: Node) -> Node:
    """Give an Input or a Constant an operand: a copy of its output that lives outside the arena."""
    return replace(node, inputs=(replace(node.output),)) if isinstance(node.layer, Input | Constant) else node
