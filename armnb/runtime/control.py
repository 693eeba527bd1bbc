"""This module runs If and Loop. Each child network is compiled like a model of its own, when it is first needed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from armnb._native import lib
from armnb.backends import Workload
from armnb.backends.reference.control import is_true, iterate
from armnb.errors import blaming
from armnb.graph import Array, Network, Node, Tensor
from armnb.graph.substitution import SymbolValues
from armnb.layers import Loop
from armnb.layers.placeholders import Dynamic
from armnb.optimizer.children import child_network
from armnb.runtime.calls import Call, Token, Totals
from armnb.runtime.plan import Plan
from armnb.runtime.steady import SteadyBody

STEADY_FROM = 2
"""The iteration after which a loop tries to use a SteadyBody. A shorter loop would not repay the time to make one."""
RUNTIME = "runtime"
"""The backend name that frames show for an If or a Loop. The layers inside have real backends."""


class Child(Protocol):
    """A Child is a compiled child network."""

    def call(self, arrays: list[Array], token: Token, call: Call | None) -> list[Array]:
        """Run the child network, and return its outputs."""

    def plan(self, input_shapes: tuple[tuple[int, ...], ...]) -> Plan:
        """Return the child network's plan for these shapes."""


class ControlFlow:
    """This class runs one If or Loop. `compile_child` takes a child network and the name of its parent."""

    def __init__(self, node: Node, compile_child: Callable[[Network, str], Child]) -> None:
        assert isinstance(node.layer, Dynamic)
        self._node = node = replace(node, layer=node.layer.layer)
        self._compile_child = compile_child
        self._children: dict[str, Child] = {}
        self.latest = Workload((node,), node.layer.type.lower(), node.inputs, backend=RUNTIME)
        self._given: list[Tensor | None] = list(node.inputs[1:])
        if isinstance(node.layer, Loop):
            changing = 2 + node.layer.carried
            self._given = [*[None] * changing, *node.inputs[changing:]]
        self._fed = [i for i, tensor in enumerate(self._given) if tensor is None or tensor.value is None]

    def run(self, arrays: list[Array], sizes: SymbolValues, token: Token, call: Call | None) -> list[Array]:
        """Return the layer's outputs."""
        with blaming(self._node):
            if isinstance(self._node.layer, Loop):
                return self._run_loop(self._node.layer, arrays, token, call)
            return self._run_child("then_branch" if is_true(arrays[0]) else "else_branch", arrays[1:], token, call)

    def _run_loop(self, layer: Loop, arrays: list[Array], token: Token, call: Call | None) -> list[Array]:
        totals: Totals | None = None
        steady: SteadyBody | None = None

        def run_body(values: list[Array]) -> list[Array]:
            nonlocal totals, steady
            if call and not totals and call.is_full:
                totals = Totals()
            if steady:
                return steady.run(values[0], token, totals or call)
            results = self._run_child("body", values, token, totals or call)
            if values[0].item() == STEADY_FROM:
                steady = self._steady_body(layer, values, results)
            return results

        try:
            results = iterate(layer, arrays, run_body)
        finally:
            if steady:
                steady.close()
        if call and totals:
            totals.hand_to(call)
        return results

    def _steady_body(self, layer: Loop, values: list[Array], results: list[Array]) -> SteadyBody | None:
        """Return a SteadyBody if the body runs wholly in C and has kept the carried values' shapes, and else None."""
        before, after = values[2 : 2 + layer.carried], results[1 : 1 + layer.carried]
        if [x.shape for x in before] != [x.shape for x in after]:
            return None
        region = self._children["body"].plan(tuple(values[position].shape for position in self._fed)).native_region()
        return SteadyBody(region, values, results, layer.carried, self._fed) if region else None

    def _run_child(self, field: str, values: list[Array], token: Token, call: Call | None) -> list[Array]:
        if field not in self._children:
            start = lib.armnb_now()
            self._children[field] = self._compile_child(child_network(self._node, field, self._given), self._node.name)
            if call:
                call.plan_ns += lib.armnb_now() - start
        return self._children[field].call([values[position] for position in self._fed], token, call)
