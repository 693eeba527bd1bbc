"""This module cuts a schedule into regions: runs of workloads whose sizes are all known before the run starts.

Most models are one region. A new one begins after each If, each Loop, and each layer such as NonZero whose outputs are
sized by values. Inside a region tensors live in an arena; those that a later region reads are arrays of their own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from armnb.backends import Workload
from armnb.graph import Tensor
from armnb.graph.guards import Guard
from armnb.graph.sizes import Size, Symbol
from armnb.runtime.schedule import LateWorkload, Schedule


@dataclass(eq=False)
class Region:
    """A Region is a run of workloads, with the tensors that enter and leave it."""

    arriving: Sequence[Tensor]
    """The tensors whose shapes give the region its sizes: the network's inputs, or else the outputs of `opener`."""
    owner: Callable[[Tensor], Tensor]
    """A function that takes a tensor, and returns the tensor that owns its memory."""
    opener: LateWorkload | None = None
    """The dynamic layer that runs just before the region."""
    parent: str | None = None
    """The If or Loop in whose child network the region lies."""
    workloads: list[Workload] = field(default_factory=list)
    symbols: tuple[Symbol, ...] = ()
    """The earlier regions' symbols, followed by one symbol for each of `bindings`."""
    bindings: list[tuple[int, int]] = field(default_factory=list)
    """For each new symbol, the position in `arriving` and the axis that give its value."""
    guards: list[Guard] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    released: list[Tensor] = field(default_factory=list)
    """The arrays that nothing after this region needs."""

    @cached_property
    def array_positions(self) -> dict[Tensor, int]:
        """Where each of `inputs` and `outputs` stands among the arrays of a run."""
        return {tensor: position for position, tensor in enumerate([*self.inputs, *self.outputs])}


def cut_into_regions(
    schedule: Schedule, guards: Iterable[Guard], parent: str | None = None, keep_all: bool = False
) -> list[Region]:
    """Return the regions in running order. With `keep_all`, every tensor gets an array of its own, which is kept."""
    regions = [Region(schedule.inputs, schedule.owner, None, parent)]
    for workload in schedule.workloads:
        if isinstance(workload, LateWorkload) and workload.is_dynamic:
            regions.append(Region(workload.outputs, schedule.owner, workload, parent))
        else:
            regions[-1].workloads.append(workload)
    _bind_symbols(regions, guards)
    _connect(regions, schedule, keep_all)
    return regions


def _bind_symbols(regions: Sequence[Region], guards: Iterable[Guard]) -> None:
    """Give each symbol to the first region that can learn its value, and each guard to the first that can check it."""
    born: dict[Symbol, int] = {}
    for number, region in enumerate(regions):
        for position, tensor in enumerate(region.arriving):
            for axis, dim in enumerate(tensor.shape):
                if isinstance(dim, Size) and isinstance(symbol := dim.factor, Symbol) and symbol not in born:
                    born[symbol] = number
                    region.bindings.append((position, axis))
        region.symbols = tuple(born)
    for guard in guards:
        regions[max(born[symbol] for symbol in guard.value.symbols())].guards.append(guard)


def _connect(regions: Sequence[Region], schedule: Schedule, keep_all: bool) -> None:
    """Find each region's inputs and outputs, going back from the end."""
    needed = dict.fromkeys(schedule.outputs)
    for region in reversed(regions):
        working = [workload for workload in region.workloads if workload.steps or not workload.is_view]
        written = dict.fromkeys(region.owner(t) for each in working for t in (*each.outputs, *each.temporaries))
        read = _read_by(working, region)
        region.inputs = [tensor for tensor in read if tensor not in written] if region.opener else schedule.inputs
        region.outputs = [tensor for tensor in (needed | written if keep_all else needed) if tensor in written]
        arrays = dict.fromkeys(
            [*region.inputs, *region.arriving, *_read_by([region.opener] if region.opener else [], region)]
        )
        region.released = [] if keep_all else [tensor for tensor in arrays if tensor not in needed]
        needed |= arrays


def _read_by(workloads: Iterable[Workload], region: Region) -> dict[Tensor, None]:
    owners = (region.owner(tensor) for workload in workloads for tensor in workload.inputs)
    return dict.fromkeys(tensor for tensor in owners if tensor.value is None)
