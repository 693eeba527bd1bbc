"""This module has the table of CpuAcc's layers, which says when each is declined and how its workload is built."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from armnb.backends.base import Workload
from armnb.backends.native.fusion import Fused
from armnb.backends.native.kernels import UNBOUNDED, Bounds, Kernel, all_kernels, kernels_for
from armnb.backends.steps import Step
from armnb.backends.store import WeightStore
from armnb.graph import Layer, Node, Tensor
from armnb.layers import Activation

Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Request:
    """A Request holds a layer to build a workload for, with the layers that were fused behind it."""

    nodes: tuple[Node, ...]
    isa: str
    store: WeightStore
    owner: Node
    """The layer of the network that is being built: the main layer of `nodes`, or the layer that it is a part of."""
    may_use_winograd: bool
    forced_kernel: str | None = None

    def for_part(self, part: Node) -> "Request":
        """Return the request for one part or follower of this layer."""
        return replace(self, nodes=(part,))

    @cached_property
    def fused(self) -> Fused:
        """The request's layers, sorted by their roles in the workload."""
        return Fused.of(self.nodes)

    @property
    def node(self) -> Node:
        """The main layer."""
        return self.fused.main

    @property
    def x(self) -> Tensor:
        """The main layer's first operand."""
        return self.node.inputs[0]

    @property
    def output(self) -> Tensor:
        """The output of the last layer."""
        return self.nodes[-1].output

    @property
    def bounds(self) -> Bounds:
        """The real values to which the kernel clamps its results."""
        last = (self.fused.clamp or self.node).layer
        return (last.bounds if isinstance(last, Activation) else None) or UNBOUNDED

    @property
    def residual(self) -> tuple[Tensor, ...]:
        """The other operand of a fused Add, if there is one."""
        add = self.fused.residual
        return tuple(tensor for tensor in add.inputs if tensor is not self.node.output) if add else ()

    def kernels(self, operation: str) -> list[Kernel]:
        """Return all kernels for an operation. A narrower instruction set can suit a layer with few channels."""
        return all_kernels(self.isa, operation)

    def kernel(self, operation: str) -> Kernel:
        """Return the operation's first kernel in the widest instruction set."""
        return kernels_for(self.isa)[operation][0]

    def packed(self, form: str, make: Callable[[], Shared]) -> Shared:
        """Return the layer's constants in this form, which `make` packs only once for the whole model."""
        return self.store.packed(self.owner, self.node, form, make)

    def workload(self, kernel: str, *steps: Step) -> Workload:
        """Return the workload of these steps, which a profile calls `kernel`."""
        operands = [tensor for step in steps for each in (step, *step.followers) for tensor in each.inputs]
        read = dict.fromkeys(tensor for tensor in operands if tensor not in self.nodes[-1].outputs)
        return Workload(self.nodes, kernel, tuple(read), tuple(replace(step, label=kernel) for step in steps))


Build = Callable[[Any, Request], Workload]
Check = Callable[[Any, Node], str | None]


@dataclass(frozen=True)
class NativeLayer:
    """A NativeLayer is one row of the table. `unless` gives the reason to decline a layer, if there is one."""

    unless: Check
    build: Build


LAYERS: dict[type[Layer], NativeLayer] = {}


def builds(*layer_types: type[Layer], unless: Check) -> Callable[[Build], Build]:
    """Return a decorator that registers `build(layer, request)` for these types of layer.

    CpuAcc declines a layer if `unless(layer, node)` returns a reason.
    """

    def register(build: Build) -> Build:
        LAYERS.update(dict.fromkeys(layer_types, NativeLayer(unless, build)))
        return build

    return register
