"""This module chooses a convolution's kernel from an ordered table, and gives a reason for each that it passes over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from armnb.backends.base import Choice, Workload
from armnb.backends.native.kernels import down_and_across
from armnb.backends.native.table import Request
from armnb.errors import Error
from armnb.layers.convolution import SlidingLayer
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import Sweep


@dataclass(frozen=True)
class Problem:
    """A Problem is a convolution to find a kernel for. A FullyConnected counts as one with a window of one cell."""

    layer: WeightedLayer
    request: Request
    batch: int
    down: Sweep
    across: Sweep
    groups: int = 1

    @classmethod
    def of(cls, layer: SlidingLayer, request: Request) -> "Problem":
        """Describe the convolution that is the main layer of a request."""
        down, across = down_and_across(layer.window(request.node.inputs[1].sizes).sweeps(request.x.sizes))
        return cls(layer, request, request.x.sizes[0], down, across, getattr(layer, "groups", 1))

    @cached_property
    def pixels(self) -> int:
        """The number of output pixels."""
        return self.batch * self.down.count * self.across.count

    @cached_property
    def out_channels(self) -> int:
        """The output channels of one group."""
        return self.request.output.sizes[-1] // self.groups

    @cached_property
    def depth(self) -> int:
        """The number of terms in each sum."""
        return self.request.node.inputs[1].size // self.request.output.sizes[-1]

    @cached_property
    def in_channels(self) -> int:
        """The input channels of one group."""
        return self.depth // (self.down.kernel * self.across.kernel)


Objection = Callable[[Problem], str | None]


@dataclass(frozen=True)
class Method:
    """A Method is one way to compute a convolution, and one row of the table.

    `cannot` says why the method would not work, and `should_not` why it is a poor choice. Each returns None if it has
    no objection.
    """

    name: str
    cannot: Objection
    should_not: Objection
    build: Callable[[Problem], Workload]
    merit: str
    """The reason that is shown when the method is chosen."""


def build_best(table: Sequence[Method], problem: Problem) -> Workload:
    """Return the workload of the first method that can and should do the work, or of the one that the user forced."""
    forced, names = problem.request.forced_kernel, [method.name for method in table]
    if forced is not None and forced not in names:
        raise Error(f"there is no such kernel; choose from {', '.join(names)}")
    choices: list[Choice] = []
    winner = None
    for method in table:
        if (reason := method.cannot(problem)) is not None:
            if method.name == forced:
                raise Error(reason)
            choices.append(Choice(method.name, False, f"it cannot: {reason}"))
        elif method.name == forced:
            winner = method
            choices.append(Choice(method.name, True, "kernels= asks for it"))
        elif forced is not None:
            choices.append(Choice(method.name, False, f"kernels= asks for {forced}"))
        elif (reason := method.should_not(problem)) is not None:
            choices.append(Choice(method.name, False, f"it could, but {reason}"))
        elif winner is not None:
            choices.append(Choice(method.name, False, f"it could, but {winner.name} comes first"))
        else:
            winner = method
            choices.append(Choice(method.name, True, method.merit))
    assert winner is not None
    return replace(winner.build(problem), choices=tuple(choices))
