"""This module has the Program: the part of a compiled network that does not depend on the sizes of a call."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from armnb.errors import LimitError
from armnb.graph import Constant, Network, Node, guards, shapes
from armnb.graph.limits import budget, require_operations, require_tensor, spend, spent_bytes
from armnb.graph.sizes import Size
from armnb.layers.placeholders import Dynamic
from armnb.optimizer import Optimization, pipeline
from armnb.optimizer.symbolic import Symbolic, has_open_sizes, with_symbolic_sizes
from armnb.runtime import frames
from armnb.runtime.regions import cut_into_regions
from armnb.runtime.schedule import Scheduler
from armnb.runtime.state import STATE_COPIES
from armnb.runtime.template import Template

if TYPE_CHECKING:
    import pandas as pd


class Program:
    """A Program holds the optimized network, each layer's backend and kernel, and the packed weights.

    Get it as `model.program`. Its sizes are formulas in the inputs' free dimensions, and it suits every call for which
    its `guards` hold.
    """

    @budget()
    def __init__(
        self,
        net: Network,
        scheduler: Scheduler,
        parent: str | None = None,
        fixed: Mapping[str, shapes.Shape] | None = None,
        is_cautious: bool = False,
    ) -> None:
        self.options, self._store, self._parent = scheduler.options, scheduler.store, parent
        sized = self._with_sizes(net, fixed, is_cautious)
        with guards.recording() as assumed:
            passes = pipeline.optimize(sized.network, self.options.skip if self.options.optimize else pipeline.PASSES)
            self.network = passes.after
            """The network that runs, with symbolic sizes."""
            _hold_to_limits(self.network)
            self.schedule = (scheduler.fused if self.options.optimize else scheduler.plain)(self.network)
            self.changes = *sized.changes, *passes.log, *self.schedule.changes
            self._kept_bytes = spent_bytes()
            self._guards = dict.fromkeys(sized.guards) | assumed
            self.templates = self._templates(keep_all=False)
        self.inputs = self.network.inputs

    @cached_property
    def templates_keeping_all(self) -> list[Template]:
        """Templates in which every tensor is an array of its own, so that a caller can look at all of them."""
        with guards.recording():
            return self._templates(keep_all=True)

    @property
    def guards(self) -> list[str]:
        """The program's assumptions about sizes. For a call that breaks one, the model makes another program."""
        return list(map(str, self._guards))

    @property
    def regions(self) -> "pd.DataFrame":
        """A frame with a row for each region: what it comes `after`, its `workloads` and `steps`, its new `sizes`."""
        return frames.regions(self.templates)

    @property
    def steps(self) -> "pd.DataFrame":
        """A frame with a row for each call of a C kernel. Its output's `shape` and its `items` are formulas."""
        return frames.steps(self.templates)

    @property
    def weights(self) -> "pd.DataFrame":
        """A frame with a row for each set of packed weights: its `layer`, the `form` that it has, and its `bytes`."""
        return frames.weights(self._store.entries())

    def _with_sizes(self, net: Network, fixed: Mapping[str, shapes.Shape] | None, is_cautious: bool) -> Symbolic:
        if not has_open_sizes(net):
            return Symbolic(net)
        alive = Optimization(net, net, ())
        if self.options.runs_pass("remove_dead_layers"):  # or a dead layer's needs would become guards
            alive = pipeline.without_dead_layers(net)
        sized = with_symbolic_sizes(alive.after, fixed, is_cautious, self.options.runs_pass("fold_constants"))
        return replace(sized, changes=(*alive.log, *sized.changes))

    def _templates(self, keep_all: bool) -> list[Template]:
        regions = cut_into_regions(self.schedule, self._guards, self._parent, keep_all)
        return [Template(region, self.options, self._kept_bytes) for region in regions]

    def __repr__(self) -> str:
        return f"<{frames.program_headline(self.network, self.templates)}>"

    def _repr_html_(self) -> str:
        tables = {"regions": self.regions, "weights": self.weights, "steps": self.steps}
        return frames.as_html(frames.program_headline(self.network, self.templates), tables)


def _hold_to_limits(net: Network) -> None:
    """Check the sizes that are plain numbers against `armnb.limits`. Each plan checks the symbolic sizes."""
    spend(sum(node.output.nbytes for node in net.nodes if isinstance(node.layer, Constant)), "keeping its constants")
    spend(STATE_COPIES * sum(tensor.nbytes for tensor in net.variables), "keeping its state")
    _check_work(node for node in net.nodes if not isinstance(node.layer, Dynamic))


def _check_work(nodes: Iterable[Node]) -> None:
    for node in nodes:
        try:
            if not isinstance(operations := node.operations, Size):
                require_operations(operations)
            for tensor in node.outputs:  # the limit may be lower than when the network was built
                require_tensor(tensor)
        except LimitError as error:
            raise LimitError(f"{node}: {error}") from None
