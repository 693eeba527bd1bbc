"""This module plans a layer whose parameters are data, such as a Slice whose bounds follow a loop's counter.

The parameters become symbols, like the sizes of an input. So the layer is built once, and each new value only has to be
written into the layer's steps.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnb.backends import Workload
from armnb.backends.store import WeightStore
from armnb.errors import Error
from armnb.graph import Array, Node, guards, shapes
from armnb.graph.node import infer_outputs
from armnb.graph.sizes import LARGEST, Symbol
from armnb.graph.substitution import SymbolValues, sizes_in
from armnb.layers import Deferred
from armnb.runtime.assignment import assign, build
from armnb.runtime.execution import RegionPlan
from armnb.runtime.options import Options
from armnb.runtime.recent import Recent
from armnb.runtime.regions import Region
from armnb.runtime.template import Template, Unfit

Pattern = tuple[tuple[int | None, ...], ...]
"""A Pattern has each parameter's values, with None in place of each value that a symbol can stand for."""


class DeferredPlanner:
    """This class makes the plans of one Deferred layer."""

    def __init__(self, node: Node, options: Options, store: WeightStore) -> None:
        assert isinstance(node.layer, Deferred)
        self._node, self._layer, self._options, self._store = node, node.layer, options, store
        self._operands = node.inputs[: -len(node.layer.fields)]
        sizes = sizes_in(tuple(tensor.shape for tensor in self._operands))
        self._symbols = list(dict.fromkeys(symbol for size in sizes for symbol in size.symbols()))
        self._templates: Recent[list[Template]] = Recent()  # a list is empty if its pattern has no template

    def plan(self, arrays: Sequence[Array], sizes: SymbolValues) -> tuple[Workload, RegionPlan] | None:
        """Return the workload and its plan for these operands, or None if symbols cannot stand for the parameters."""
        operands, parameters = arrays[: len(self._operands)], arrays[len(self._operands) :]
        if any(x.dtype.kind != "i" for x in parameters):
            return None
        values = [x.ravel().tolist() for x in parameters]
        pattern = tuple(tuple(None if 0 <= n <= LARGEST else n for n in each) for each in values)
        if (found := self._templates.get(pattern)) is None:
            found = self._templates.put(pattern, self._try_template(pattern, [x.shape for x in parameters]))
        numbers = *(sizes[each] for each in self._symbols), *(n for each in values for n in each if 0 <= n <= LARGEST)
        try:
            plan = RegionPlan(found[0], numbers, [x.shape for x in operands]) if found else None
        except Unfit:
            return None
        if plan is None:
            return None
        (workload,) = plan.template.region.workloads
        return replace(workload, nodes=tuple(map(plan.substitution.node, workload.nodes))), plan

    def _try_template(self, pattern: Pattern, parameter_shapes: Sequence[tuple[int, ...]]) -> list[Template]:
        symbols, parameters = list(self._symbols), []
        for field, entries, shape in zip(self._layer.fields, pattern, parameter_shapes, strict=True):
            new = {place: Symbol(f"{field}[{place}]", 1) for place, entry in enumerate(entries) if entry is None}
            symbols += new.values()
            values = [new[place].size if place in new else entry for place, entry in enumerate(entries)]
            parameters.append(np.array(values, object).reshape(shape))
        try:
            with guards.recording() as assumed:
                node = self._settled(parameters)
                workload = build([node], assign([node], self._options.backends)[node], self._options, self._store)
                region = Region(self._operands, lambda tensor: tensor, workloads=[workload], symbols=tuple(symbols))
                region.guards, region.inputs, region.outputs = list(assumed), list(self._operands), list(node.outputs)
                return [] if workload.function else [Template(region, self._options)]
        except (TypeError, KeyError, Error):  # the layer is then built with numbers, which reports any fault
            return []

    def _settled(self, parameters: Sequence[Array]) -> Node:
        layer = self._layer.settled(parameters)
        infos = infer_outputs(layer, self._operands, like=self._node.outputs)
        outputs = tuple(
            replace(old, shape=shapes.sizes(new.shape)) for old, new in zip(self._node.outputs, infos, strict=True)
        )
        return replace(self._node, layer=layer, inputs=self._operands, outputs=outputs)
