"""This module defines what a backend is, and the workloads that a backend makes from layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from armnb.backends.steps import Step
from armnb.backends.store import WeightStore
from armnb.errors import Error, blaming
from armnb.graph import Array, Layer, Node, Tensor, shapes

Entry = TypeVar("Entry")

TRANSLATED = "neon-translated-to"
"""This text appears in the name of a kernel that was written for NEON, and runs on another instruction set."""


@dataclass(frozen=True)
class Choice:
    """A Choice records a kernel that was considered for a workload, whether it was chosen, and why."""

    kernel: str
    chosen: bool
    reason: str


@dataclass(frozen=True)
class Fusion:
    """A Fusion is a kind of fusion. `skip=` turns it off by its `name`."""

    name: str
    joins_every_operand: bool = False
    """Whether a layer can be fused with the layers that write all its operands, and not only with one of them."""
    picks_kernels: bool = False
    """Whether the fusion needs particular kernels. If so, a layer whose kernel the user has forced is not fused."""


@dataclass(frozen=True)
class Workload:
    """A Workload is the unit that is run and timed: one layer, or several fused layers, on one backend.

    It has either native `steps`, or a Python `function` that takes the arrays of `inputs` and returns the arrays of
    `outputs`.
    """

    nodes: tuple[Node, ...]
    kernel: str
    inputs: tuple[Tensor, ...]
    steps: tuple[Step, ...] = ()
    function: Callable[[Sequence[Array]], Sequence[Array]] | None = None
    is_view: bool = False
    """Whether the output may share the input's memory, which leaves nothing to do."""
    temporaries: tuple[Tensor, ...] = ()
    """The tensors that the steps pass to each other."""
    saved_operations: int = 0
    """The operations that a fast algorithm saves, out of those that the layers count."""
    backend: str = ""
    reason: str = ""
    choices: tuple[Choice, ...] = ()
    """The kernels that were considered, if there were several."""
    main_position: int = 0
    """The position in `nodes` of the layer that the others were fused with."""
    saved_bytes: int = 0
    """The bytes of constants that a run does not read, because their packed form is smaller."""

    @property
    def name(self) -> str:
        """The names of the workload's layers, joined by "+"."""
        return "+".join(self.members)

    @property
    def executed_operations(self) -> int:
        """The operations of the workload's layers, less those that a fast algorithm saves."""
        return sum(node.operations for node in self.nodes) - self.saved_operations

    @property
    def main(self) -> Node:
        """The layer that the others were fused with."""
        return self.nodes[self.main_position]

    @property
    def members(self) -> tuple[str, ...]:
        """The names of the original layers, as they were built or loaded, whose work the workload does."""
        return tuple(name for node in self.nodes for name in node.members)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The output tensors of the workload's last layer."""
        return self.nodes[-1].outputs


class Backend(ABC):
    """A Backend turns layers into workloads. The layers that a user's backend sees have no free dimensions.

    A backend in Python needs only `declines` and `compute`. Pass an instance wherever a backend's name goes.
    """

    @property
    def name(self) -> str:
        """The name that frames show for the backend. It is the class's name, unless the class sets `name`."""
        return type(self).__name__

    @property
    def takes_symbolic_sizes(self) -> bool:
        """Whether the backend takes symbolic sizes. If not, the model is compiled again for each input shape."""
        return type(self).__module__.startswith("armnb.backends.")

    @abstractmethod
    def declines(self, node: Node) -> str | None:
        """Return why this backend cannot run the layer, or None if it can."""

    def fuses(self, nodes: Sequence[Node], follower: Node) -> bool:
        """Return whether `follower`, the only reader of the last of `nodes`, can join those layers in one workload."""
        return False

    def fusion(self, nodes: Sequence[Node], follower: Node) -> Fusion | None:
        """Return the kind of fusion by which `follower` joins `nodes`. It is asked only if `fuses` says yes."""
        return Fusion("fuse_activation")

    def compute(self, node: Node, *operands: Array) -> Any:
        """Return the layer's output, or a tuple of them.

        Operands and results are as stored: quantized ones are integers.
        """
        raise Error(f"backend {self.name} needs a method compute(self, node, *operands)")

    def workload(self, nodes: Sequence[Node], cache: WeightStore) -> Workload:
        """Return the workload for a layer that the backend takes, together with any layers fused with it."""
        if len(nodes) > 1:
            raise Error(f"backend {self.name} fuses layers, so it needs a method workload(self, nodes, cache)")
        return Workload((nodes[0],), "python", nodes[0].inputs, function=partial(self._call, nodes[0]))

    def forced_workload(self, nodes: Sequence[Node], cache: WeightStore, kernel: str) -> Workload:
        """Return the workload with the kernel that the user asked for, or raise an error that says why not."""
        raise Error(f"it runs on {self.name}, which has no choice of kernels")

    def _call(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        with blaming(node):
            results = self.compute(node, *arrays)
        with blaming(f"backend {self.name}"):
            return checked_results(node, results)


def as_results(node: Node, returned: Any) -> list[Array]:
    """Return what a Python function returned for a layer, as one array for each output."""
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(results) != len(node.outputs) or any(result is None for result in results):
        raise Error(f"the function must return {len(node.outputs)} array(s), not {type(returned).__name__}")
    return [np.asarray(result) for result in results]


def checked_results(node: Node, returned: Any) -> list[Array]:
    """Return a Python function's results for a layer as arrays, after checking their shapes and types.

    Storing an array of the wrong shape would silently broadcast or truncate it.
    """
    with blaming(node):
        results = as_results(node, returned)
        for tensor, result in zip(node.outputs, results, strict=True):
            if not shapes.fits(tensor.shape, result.shape) or (result.dtype.kind == "f" and tensor.dtype.kind in "iub"):
                raise Error(f"the function returned {result.dtype} {list(result.shape)}, but the output is {tensor}")
    return results


def entry_for(layer: Layer, table: dict[type[Layer], Entry]) -> Entry | None:
    """Return the table's entry for the layer's class or its nearest base class."""
    return next((table[base] for base in type(layer).__mro__ if base in table), None)
