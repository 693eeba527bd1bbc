"""What a backend is, and the workloads that it makes of layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from armnb.graph import Array, Layer, Node, Tensor

Cache = dict[Any, Any]
"""Where a backend keeps what a model's plans can share, such as packed weights."""

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Step:
    """One call of a native kernel: `items` independent pieces of work, of about `cycles` CPU cycles in all."""

    kernel: Any
    params: Any
    inputs: tuple[Tensor, ...]
    output: Tensor
    items: int
    cycles: float
    pieces_per_thread: int = 4
    """More pieces balance the threads better; fewer suit a kernel that has a cost to start."""
    keep_alive: Any = None
    """The memory that `params` points to."""


@dataclass(frozen=True)
class Workload:
    """The unit that executes and is timed: one layer, or several fused, on one backend.

    It is either native `steps`, or a Python `function` from the arrays of `inputs` to those of `outputs`.
    """

    nodes: tuple[Node, ...]
    kernel: str
    inputs: tuple[Tensor, ...]
    steps: tuple[Step, ...] = ()
    function: Callable[[Sequence[Array]], Sequence[Array]] | None = None
    is_view: bool = False
    """Whether the output may share the input's memory, which leaves nothing to do."""
    backend: str = ""
    reason: str = ""

    @property
    def name(self) -> str:
        return "+".join(node.name for node in self.nodes)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.nodes[-1].outputs


class Backend(ABC):
    """Turns layers into workloads. The layers that it sees have no free dimensions."""

    name: str

    @abstractmethod
    def declines(self, node: Node) -> str | None:
        """Why this backend cannot run the layer, or None if it can."""

    def fuses(self, nodes: Sequence[Node], follower: Node) -> bool:
        """Whether `follower`, the only reader of the last of `nodes`, can join them in one workload."""
        return False

    @abstractmethod
    def workload(self, nodes: Sequence[Node], cache: Cache) -> Workload:
        """The workload for a layer that it did not decline, and those that it fused with it."""


def entry_for(layer: Layer, table: dict[type[Layer], Entry]) -> Entry | None:
    """The table's entry for the layer's class or its nearest base class."""
    return next((table[base] for base in type(layer).__mro__ if base in table), None)
