"""This module finds the Program and the Plan for each call of one network.

Nearly every call uses the general program, whose sizes are symbolic. If a call breaks one of its guards, the network
is first sized for that call alone, which raises a clear error if the shapes are wrong. If they are right, the call
gets the first of these that suits it:

1. A program in which the dimensions that are 0 or 1 in this call are fixed. Empty tensors and broadcasting break most
   guards.
2. A cautious program for just these shapes. It assumes nothing, and sizes each layer after a dynamic one as it runs.
"""

from collections.abc import Sequence
from functools import partial

from armnb._native import lib
from armnb.backends.store import WeightStore
from armnb.errors import Error, GraphError, InputError
from armnb.graph import Array, Network, Node, shapes
from armnb.graph.guards import NeedsSizes
from armnb.layers.control import ControlLayer
from armnb.layers.placeholders import Dynamic
from armnb.optimizer import pipeline
from armnb.optimizer.specialize import specialize
from armnb.runtime.calls import Call, Token
from armnb.runtime.control import ControlFlow
from armnb.runtime.late import LateLayer
from armnb.runtime.options import Options
from armnb.runtime.plan import Plan
from armnb.runtime.program import Program
from armnb.runtime.recent import Recent
from armnb.runtime.results import Inner, inner_tensors
from armnb.runtime.schedule import Runner, Scheduler
from armnb.runtime.template import Unfit

InputShapes = tuple[tuple[int, ...], ...]
"""The shapes of the inputs, followed by the shapes of the variables."""


class Planner:
    """A Planner keeps a network's programs and its latest plans.

    For a child network, `parent` names the If or Loop that holds it.
    """

    def __init__(self, net: Network, options: Options, store: WeightStore, parent: str | None = None) -> None:
        self._net, self._inputs, self._options, self._parent = net, net.inputs, options, parent
        self._scheduler = Scheduler(options, store, partial(_runner_for, options, store))
        self._plans: Recent[Plan] = Recent()
        self._special_programs: Recent[Program] = Recent()
        self._size_places: dict[str, tuple[int, int]] = {}
        for position, tensor in enumerate(self._inputs):
            for axis, name in enumerate(tensor.size_names):
                if name is not None:
                    self._size_places.setdefault(name, (position, axis))
        self._takes_symbols = all(backend.takes_symbolic_sizes for backend in options.backends)
        self.general = self._symbolic_program(None)
        """The program for all sizes, or None if a backend or a pass needs the sizes as numbers."""

    def plan(self, input_shapes: InputShapes, call: Call | None = None) -> Plan:
        """Return the plan for these shapes. The time that it takes to make a new one is noted in `call`."""
        if (plan := self._plans.get(input_shapes)) is None:
            start = lib.armnb_now()
            plan = self._plans.put(input_shapes, self._new_plan(input_shapes))
            if call:
                call.plan_ns += lib.armnb_now() - start
        return plan

    def call(self, arrays: list[Array], token: Token, call: Call | None) -> list[Array]:
        """Return the results for arrays of the right types: the inputs, and then any state."""
        plan = self.plan(tuple([array.shape for array in arrays]), call)
        try:
            return plan.runner()(arrays, token, call)
        except Unfit:
            return self.call_cautiously(arrays, token, call)

    def call_cautiously(self, arrays: Sequence[Array], token: Token, call: Call | None) -> list[Array]:
        """Start a call again, after a guard failed halfway. Later calls with its shapes are cautious from the start."""
        start, input_shapes = lib.armnb_now(), tuple(array.shape for array in arrays)
        self._require_valid(input_shapes)
        plan = self._plans.put(input_shapes, self._cautious_plan(input_shapes))
        if call:
            call.plan_ns += lib.armnb_now() - start
        try:
            return plan.runner()(arrays, token, call)
        except Unfit as reason:
            raise _unplannable(reason) from None

    def inner_tensors(self, arrays: list[Array], token: Token) -> list[Inner]:
        """Return every tensor that a run computes."""

        def inspect() -> list[Inner]:
            usual = self.plan(tuple(array.shape for array in arrays))
            plan = Plan(usual.program, usual.input_shapes, usual.sizes, keep_all=True)
            values = plan.inspect(arrays, token)
            return list(inner_tensors(plan.program.schedule, values, plan.region_plans[-1].substitution))

        try:
            return inspect()
        except Unfit:
            self.call_cautiously(arrays, token, None)
            return inspect()

    def _new_plan(self, input_shapes: InputShapes) -> Plan:
        if plan := self._plan_if_it_suits(self.general, input_shapes):
            return plan
        small = tuple(tuple(size if size <= 1 else None for size in shape) for shape in input_shapes)
        if plan := self._plan_if_it_suits(program := self._special_programs.get(small), input_shapes):
            return plan
        self._require_valid(input_shapes)
        if program is None and self.general and (program := self._symbolic_program(small)):
            self._special_programs.put(small, program)
        return self._plan_if_it_suits(program, input_shapes) or self._cautious_plan(input_shapes)

    def _plan_if_it_suits(self, program: Program | None, input_shapes: InputShapes) -> Plan | None:
        try:
            return Plan(program, input_shapes, self._named_sizes(input_shapes)) if program else None
        except Unfit:
            return None

    def _named_sizes(self, input_shapes: InputShapes) -> dict[str, int]:
        try:
            return {name: input_shapes[position][axis] for name, (position, axis) in self._size_places.items()}
        except IndexError:
            raise Unfit("an input has another rank") from None

    def _symbolic_program(self, fixed: Sequence[shapes.Shape] | None) -> Program | None:
        if not self._takes_symbols:
            return None
        by_name = {
            tensor.name: tuple(map(shapes.common, tensor.shape, shape))
            for tensor, shape in zip(self._inputs, fixed or (), strict=False)
        }
        try:
            return Program(self._net, self._scheduler, self._parent, by_name)
        except (NeedsSizes, GraphError, InputError):
            return None

    def _cautious_plan(self, input_shapes: InputShapes) -> Plan:
        program = Program(self._net, self._scheduler, self._parent, self._by_name(input_shapes), is_cautious=True)
        try:
            return Plan(program, input_shapes, self._named_sizes(input_shapes))
        except Unfit as reason:
            raise _unplannable(reason) from None

    def _require_valid(self, input_shapes: InputShapes) -> None:
        net, by_name = self._net, self._by_name(input_shapes)
        if self._options.runs_pass("remove_dead_layers"):
            net = pipeline.without_dead_layers(net).after
        try:
            specialize(net, by_name)
        except GraphError as error:
            raise InputError(f"the network cannot take the input shapes {by_name}: {error}") from None

    def _by_name(self, input_shapes: InputShapes) -> dict[str, tuple[int, ...]]:
        return {tensor.name: shape for tensor, shape in zip(self._inputs, input_shapes, strict=False)}


def _unplannable(reason: Unfit) -> Error:
    return reason.error(f"the network cannot take these inputs: {reason}")


def _runner_for(options: Options, store: WeightStore, node: Node) -> Runner:
    if isinstance(node.layer, Dynamic) and isinstance(node.layer.layer, ControlLayer):
        return ControlFlow(node, lambda child, parent: Planner(child, options, store, parent))
    return LateLayer(node, options, store)
