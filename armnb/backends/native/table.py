"""The table of native layers. For each: why it might be declined, and how its workload is built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from armnb.backends.base import Cache, Step, Workload
from armnb.backends.native.kernels import UNBOUNDED, Bounds, Kernel, kernels_for
from armnb.graph import Layer, Node, Tensor
from armnb.layers import Activation, ElementwiseBinary

Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Request:
    """A layer to build a workload for, with the layers that were fused behind it."""

    nodes: tuple[Node, ...]
    isa: str
    cache: Cache

    @property
    def node(self) -> Node:
        return self.nodes[0]

    @property
    def x(self) -> Tensor:
        return self.node.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.nodes[-1].output

    @property
    def bounds(self) -> Bounds:
        """The real values that a final activation clamps the output to."""
        last = self.nodes[-1].layer
        return (last.bounds if isinstance(last, Activation) else None) or UNBOUNDED

    @property
    def residual(self) -> tuple[Tensor, ...]:
        """The other operand of a fused Add, if there is one."""
        adds = [node for node in self.nodes[1:] if isinstance(node.layer, ElementwiseBinary)]
        return tuple(tensor for add in adds for tensor in add.inputs if tensor is not self.node.output)

    def kernels(self, operation: str) -> list[Kernel]:
        return kernels_for(self.isa)[operation]

    def kernel(self, operation: str) -> Kernel:
        return self.kernels(operation)[0]

    def shared(self, key: Any, make: Callable[[], Shared]) -> Shared:
        """What `make` returns, made once for this layer and key in all of a model's plans."""
        key = (self.node.name, self.isa, key)
        return self.cache[key] if key in self.cache else self.cache.setdefault(key, make())

    def workload(self, kernel: str, *steps: Step) -> Workload:
        read = dict.fromkeys(tensor for step in steps for tensor in step.inputs if tensor not in self.nodes[-1].outputs)
        return Workload(self.nodes, kernel, tuple(read), steps)


Build = Callable[[Any, Request], Workload]
Check = Callable[[Any, Node], str | None]

LAYERS: dict[type[Layer], tuple[Check, Build]] = {}


def builds(*layer_types: type[Layer], unless: Check) -> Callable[[Build], Build]:
    """Register `build(layer, request)`, for layers of which `unless(layer, node)` gives no reason to decline."""

    def register(build: Build) -> Build:
        LAYERS.update(dict.fromkeys(layer_types, (unless, build)))
        return build

    return register
