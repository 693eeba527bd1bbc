"""This module gives a network's free dimensions symbols, and derives every other size from those.

Where two sizes must be equal, as for a Concat, one symbol is solved for: `total = past + sequence`. A layer whose
outputs cannot be sized in advance is wrapped in `Dynamic`, and its outputs get new symbols.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnb.errors import GraphError, LimitError
from armnb.graph import Constant, Input, Network, Node, Output, Tensor, TensorInfo, guards, shapes
from armnb.graph.guards import Guard, NeedsSizes
from armnb.graph.network import EXAMPLE_BATCH, EXAMPLE_SIZE
from armnb.graph.node import infer_outputs
from armnb.graph.sizes import Size, Symbol, never_negative
from armnb.graph.substitution import Substitution, sizes_in, substitute
from armnb.layers import Deferred, If
from armnb.layers.control import ControlLayer
from armnb.layers.placeholders import Dynamic
from armnb.layers.sources import Sizes
from armnb.optimizer.children import child_network
from armnb.optimizer.editor import Change
from armnb.optimizer.specialize import Sizer

MOST_ROUNDS = 4
# The most characters in a size's key. A longer size gets a new symbol, so that formulas cannot grow without end.
LONGEST_FORMULA = 2000


@dataclass(frozen=True)
class Symbolic:
    """This class holds a `network` in which every size is known, as a number or symbolically, provided that the
    `guards` hold.
    """

    network: Network
    guards: tuple[Guard, ...] = ()
    changes: tuple[Change, ...] = ()


def has_open_sizes(net: Network) -> bool:
    """Return whether the network has a free dimension, a deferred layer, an If or a Loop."""
    return any(
        isinstance(node.layer, Deferred | ControlLayer) or not all(shapes.is_fixed(t.shape) for t in node.outputs)
        for node in net.nodes
    )


def with_symbolic_sizes(
    net: Network, fixed: Mapping[str, shapes.Shape] | None = None, is_cautious: bool = False, may_inline: bool = True
) -> Symbolic:
    """Return the network with symbolic sizes. `fixed` maps inputs to shapes, whose numbers replace free dimensions.

    If `is_cautious`, no layer is sized symbolically, so that there is no guard to fail. If `may_inline`, an If whose
    condition follows from constants and shapes is replaced by its branch.
    """
    symbols = _Symbols()
    for _ in range(MOST_ROUNDS):
        with guards.recording() as assumed:
            sizer = _SymbolicSizer(net.name, symbols.start_round(net, fixed or {}), symbols, is_cautious, may_inline)
            sized = sizer.sized(net)
        if is_cautious or not symbols.solve([guard.value for guard in assumed if guard.relation == "=="]):
            break
    return Symbolic(sized, tuple(assumed), tuple(sizer.changes))


def without_symbols(net: Network, sized: Substitution) -> Network:
    """Return a symbolic network as a plain one, with the sizes of one call. A size that is still open is free."""
    tensors: dict[Tensor, Tensor] = {}
    nodes = []
    for node in map(sized.node, net.nodes):
        layer = node.layer.layer if isinstance(node.layer, Dynamic) else node.layer
        outputs = tuple(replace(t, shape=tuple(d if type(d) is int else None for d in t.shape)) for t in node.outputs)
        if isinstance(layer, Sizes) and shapes.is_fixed(layer.values):
            layer = Constant(
                node.output.reshaped(layer.shape), np.array(layer.values, layer.dtype).reshape(layer.shape)
            )
            outputs = (replace(node.output, value=layer.value),)
        tensors.update(zip(node.outputs, outputs, strict=True))
        nodes.append(
            replace(node, layer=layer, inputs=tuple(tensors[tensor] for tensor in node.inputs), outputs=outputs)
        )
    return Network.of_nodes(net.name, nodes)


class _Symbols:
    """This class holds the symbols of one network, in the order in which a run learns their values."""

    def __init__(self) -> None:
        self._by_name: dict[str, Symbol] = {}
        self._solutions: dict[Symbol, Any] = {}
        self._born: dict[Symbol, int] = {}
        """The order in which a run learns each symbol of this round: 0 for the inputs' symbols, and then higher."""

    def start_round(self, net: Network, fixed: Mapping[str, shapes.Shape]) -> dict[str, shapes.Shape]:
        """Return the inputs' symbolic shapes."""
        self._born, examples, wanted = {}, net.example_shapes(), {}
        for tensor in net.inputs:
            given = zip(fixed.get(tensor.name, tensor.shape), tensor.size_names, examples[tensor.name], strict=True)
            wanted[tensor.name] = [
                self._symbol(name, typical) if name is not None and not isinstance(dim, int) else dim
                for dim, name, typical in given
            ]
        return dict(zip(wanted, self._as_shapes(list(wanted.values()), order=0), strict=True))

    def for_outputs(self, tensors: Sequence[Tensor], known: Sequence[TensorInfo]) -> list[shapes.Shape]:
        """Return the shapes of a Dynamic layer's outputs: what is `known` of them, and new symbols for the rest."""

        def dim(tensor: Tensor, axis: int, size: shapes.Dim) -> Any:
            typical = EXAMPLE_BATCH if axis == 0 and tensor.rank > 1 else EXAMPLE_SIZE
            return size if _is_usable(size) else self._symbol(f"{tensor.name}.shape[{axis}]", typical)

        wanted = [
            [dim(tensor, axis, size) for axis, size in enumerate(info.shape)]
            for tensor, info in zip(tensors, known, strict=True)
        ]
        return self._as_shapes(wanted, order=1 + len(self._born))

    def solve(self, zeros: Sequence[Size]) -> bool:
        """Solve each equation `size == 0` for a symbol, where that is simple. Return whether any was solved."""
        before = len(self._solutions)
        for zero in zeros:
            if options := list(self._ways_to_solve(substitute(zero, self._solutions))):
                # Solve for the symbol that a run learns last. If several tie, prefer a sum to a difference.
                symbol, solution = max(reversed(options), key=lambda way: (self._born[way[0]], never_negative(way[1])))
                self._solutions = {old: substitute(size, {symbol: solution}) for old, size in self._solutions.items()}
                self._solutions[symbol] = solution
        return len(self._solutions) > before

    def _ways_to_solve(self, zero: Any) -> Iterator[tuple[Symbol, Any]]:
        for symbol in self._born if isinstance(zero, Size) else ():
            if (times := zero.terms.get((symbol,))) and (rest := zero - times * symbol.size) % times == 0:
                solution = -rest // times
                if not isinstance(solution, Size) or symbol not in solution.symbols():
                    yield symbol, solution

    def _symbol(self, name: str, typical: int) -> Symbol:
        return self._by_name.get(name) or self._by_name.setdefault(name, Symbol(name, typical))

    def _as_shapes(self, wanted: list[list[Any]], order: int) -> list[shapes.Shape]:
        new = [dim for shape in wanted for dim in shape if isinstance(dim, Symbol)]
        self._born |= {symbol: order for symbol in new if symbol not in self._solutions}
        dims = {}
        for symbol in new:
            dims[symbol] = self._solutions.get(symbol, symbol.size)
            if isinstance(dims[symbol], Size) and not all(other in self._born for other in dims[symbol].symbols()):
                dims[symbol], self._born[symbol] = symbol.size, order  # a run would not know the solution in time
        return [tuple(dims[dim] if isinstance(dim, Symbol) else dim for dim in shape) for shape in wanted]


def _is_usable(dim: Any) -> bool:
    return isinstance(dim, int) or (isinstance(dim, Size) and len(dim.key) <= LONGEST_FORMULA)


class _SymbolicSizer(Sizer):
    def __init__(
        self, name: str, inputs: Mapping[str, shapes.Shape], symbols: _Symbols, is_cautious: bool, may_inline: bool
    ) -> None:
        super().__init__(name, inputs)
        self.symbols, self.is_cautious, self.may_inline = symbols, is_cautious, may_inline
        self.changes: list[Change] = []

    def add(self, node: Node, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        if isinstance(node.layer, If) and self.may_inline and (condition := self.values.value(inputs[0])) is not None:
            return self._add_branch(node, inputs, "then_branch" if condition.all() else "else_branch")
        try:
            with guards.attempt():
                added = self._sized_node(node, inputs)
                self.values.note(added)
        except (TypeError, GraphError, LimitError):  # numpy turns NeedsSizes into a TypeError of its own
            added = self._dynamic_node(node, inputs, node.outputs)
        return self.result.attach_node(added).outputs

    def _sized_node(self, node: Node, inputs: list[Tensor]) -> Node:
        # A user's shape rule was not written for symbolic sizes.
        is_trusted = isinstance(node.layer, Output) or (node.layer.is_built_in and not self.is_cautious)
        if not is_trusted and any(isinstance(dim, Size) for tensor in inputs for dim in tensor.shape):
            raise NeedsSizes(f"{node} is sized when it runs")
        layer, operands = self.settled(node, inputs)
        is_waiting = isinstance(layer, Deferred | ControlLayer)
        if layer is node.layer and tuple(operands) == node.inputs and not is_waiting and _are_usable(node.outputs):
            return node
        if not is_trusted and not isinstance(layer, Input) and next(sizes_in(layer), None) is not None:
            raise NeedsSizes(f"{node} is sized when it runs")
        infos = infer_outputs(layer, operands, like=node.outputs)
        if is_waiting or not _are_usable(infos):
            return self._dynamic_node(node, inputs, infos)
        outputs = tuple(replace(old, shape=info.shape) for old, info in zip(node.outputs, infos, strict=True))
        return replace(node, layer=layer, inputs=tuple(operands), outputs=outputs)

    def _dynamic_node(self, node: Node, inputs: list[Tensor], known: Sequence[TensorInfo]) -> Node:
        sized = zip(node.outputs, self.symbols.for_outputs(node.outputs, known), strict=True)
        outputs = tuple(replace(old, shape=shape) for old, shape in sized)
        layer = Dynamic(node.layer, tuple(tensor.reshaped(tensor.shape) for tensor in outputs))
        return replace(node, layer=layer, inputs=tuple(inputs), outputs=outputs)

    def _add_branch(self, node: Node, inputs: list[Tensor], field: str) -> tuple[Tensor, ...]:
        branch = child_network(node, field, [None] * (len(inputs) - 1))
        tensors = dict(zip(branch.inputs, inputs[1:], strict=True))
        self.add_all((inner for inner in branch.nodes if not isinstance(inner.layer, Input | Output)), tensors)
        self.changes.append(Change("fold_constants", node.members, f"its condition is known, so it became its {field}"))
        return tuple(tensors[inner.inputs[0]] for inner in branch.nodes if isinstance(inner.layer, Output))


def _are_usable(infos: Sequence[TensorInfo]) -> bool:
    return all(_is_usable(dim) for info in infos for dim in info.shape)
