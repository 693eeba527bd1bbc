"""This module runs a layer that can be prepared only during the run, when its operands are known."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from armnb._native import lib
from armnb.backends import Workload
from armnb.backends.reference.control import sized_for
from armnb.backends.store import WeightStore
from armnb.errors import Error, GraphError, InputError, blaming
from armnb.graph import Array, Network, Node, shapes
from armnb.graph.limits import budget, require_operations
from armnb.graph.substitution import Substitution, SymbolValues, substitute, symbols_of
from armnb.layers import Deferred
from armnb.layers.placeholders import Dynamic
from armnb.runtime.assignment import assign, build
from armnb.runtime.calls import Call, Token
from armnb.runtime.deferred import DeferredPlanner
from armnb.runtime.execution import RegionPlan
from armnb.runtime.options import Options
from armnb.runtime.recent import Recent
from armnb.runtime.regions import cut_into_regions
from armnb.runtime.schedule import Schedule
from armnb.runtime.template import Template, Unfit

NOT_YET_CHOSEN = "chosen during the run"
REMEMBERED = 128  # workloads; enough for each iteration of a usual loop to reuse its own from the run before


@dataclass(frozen=True)
class _Prepared:
    workload: Workload
    run: Callable[[list[Array], Token], Sequence[Array]]


class LateLayer:
    """This class sizes, assigns and builds one layer for each new set of operands, and keeps the latest workloads."""

    def __init__(self, node: Node, options: Options, store: WeightStore) -> None:
        self._is_dynamic = isinstance(node.layer, Dynamic)
        self._node = replace(node, layer=node.layer.layer) if isinstance(node.layer, Dynamic) else node
        self._options, self._store = options, store
        self._symbols = [] if self._is_dynamic else symbols_of(node)
        self._parameter_count = len(self._node.layer.fields) if isinstance(self._node.layer, Deferred) else 0
        takes_symbols = all(backend.takes_symbolic_sizes for backend in options.backends)
        self._deferred = (
            DeferredPlanner(self._node, options, store) if self._parameter_count and takes_symbols else None
        )
        self._recent: Recent[_Prepared] = Recent(REMEMBERED)
        self.latest = Workload((self._node,), NOT_YET_CHOSEN, node.inputs)
        if not self._is_dynamic:
            with suppress(Error):  # typical sizes need not suit the layer
                self.latest = self._build(Substitution({each: each.typical for each in self._symbols}).node(node))

    def run(self, arrays: list[Array], sizes: SymbolValues, token: Token, call: Call | None) -> list[Array]:
        """Return the layer's outputs."""
        parameters = arrays[len(arrays) - self._parameter_count :]
        key = *(x.shape for x in arrays), *(x.tobytes() for x in parameters), *(sizes[each] for each in self._symbols)
        if (prepared := self._recent.get(key)) is None:
            start = lib.armnb_now()
            prepared = self._recent.put(key, self._prepare(arrays, sizes))
            if call:
                call.plan_ns += lib.armnb_now() - start
        self.latest = workload = prepared.workload
        results = prepared.run(arrays[: len(workload.main.inputs)], token)
        return [np.require(x, tensor.dtype, ["C", "A"]) for x, tensor in zip(results, workload.outputs, strict=True)]

    def _prepare(self, arrays: list[Array], sizes: SymbolValues) -> _Prepared:
        if self._deferred and (planned := self._deferred.plan(arrays, sizes)):
            return _Prepared(planned[0], planned[1].run)
        return self._prepare_in_numbers(arrays, sizes)

    @budget()
    def _prepare_in_numbers(self, arrays: list[Array], sizes: SymbolValues) -> _Prepared:
        try:
            node = sized_for(replace(self._node, layer=substitute(self._node.layer, sizes)), arrays)
        except GraphError as error:
            # Passes may have changed any other layer, so only the original network can tell what is wrong.
            raise (InputError if self._is_dynamic else Unfit)(str(error)) from None
        workload = self._build(node)
        if function := workload.function:
            return _Prepared(workload, lambda operands, token: function(operands))
        if workload.is_view:
            return _Prepared(workload, lambda operands, token: [operands[0].reshape(node.output.sizes)])
        schedule = Schedule(Network(), list(node.inputs), list(node.outputs), [workload])
        (region,) = cut_into_regions(schedule, ())
        return _Prepared(workload, RegionPlan(Template(region, self._options), (), [t.sizes for t in node.inputs]).run)

    def _build(self, node: Node) -> Workload:
        if all(shapes.is_fixed(tensor.shape) for tensor in (*node.inputs, *node.outputs)):
            with blaming(node):
                require_operations(node.operations)
        return build([node], assign([node], self._options.backends)[node], self._options, self._store)
