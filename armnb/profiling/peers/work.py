"""This module describes another runtime's workloads in terms of the layers whose work they do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from armnb.backends import Workload
from armnb.errors import Error
from armnb.graph import Constant, Input, Network, Node, Output, shapes
from armnb.graph.names import Names
from armnb.graph.sizes import Size, Symbol, typical
from armnb.graph.substitution import Substitution, substitute
from armnb.layers import Transpose
from armnb.layers.control import ControlLayer
from armnb.layers.placeholders import Dynamic
from armnb.optimizer.children import child_network
from armnb.optimizer.symbolic import has_open_sizes, with_symbolic_sizes
from armnb.profiling.workloads import Work, workload_row

InputShapes = Sequence[tuple[int, ...]]

CONVERTING = re.compile("Reorder|Transpose|Convert|Cast|QuantizeLinear|DequantizeLinear")


@dataclass(frozen=True)
class Timed:
    """A Timed is something that another runtime times: one of its kernels, at one place in the model."""

    name: str
    kernel: str
    backend: str
    layers: tuple[str, ...] = ()
    dtype: str | None = None
    """The type in which the kernel computes, if that may differ from its layer's type."""


def with_children(net: Network) -> Iterator[Node]:
    """Yield the layers of a network, and those of its branches and loop bodies under the names that profiles use."""
    for node in net.nodes:
        yield node
        layer = node.layer.layer if isinstance(node.layer, Dynamic) else node.layer
        for name, child in layer.children.items() if isinstance(layer, ControlLayer) else ():
            parent = Node(node.name, layer, node.inputs, node.outputs)
            yield from with_children(child_network(parent, name, [None] * len(child.inputs)))


class Layers:
    """Layers holds a network's layers with symbolic sizes, which are worked out once for any number of profiles."""

    def __init__(self, net: Network) -> None:
        self._sized = with_symbolic_sizes(net, may_inline=False).network if has_open_sizes(net) else net
        self._original = {node.name: node for node in with_children(net)}
        self._nodes = {
            node.name: node
            for node in with_children(self._sized)
            if not isinstance(node.layer, Input | Constant | Output)
        }
        self._order = {name: position for position, name in enumerate(self._nodes)}
        self._helpers: dict[str, list[str]] = defaultdict(list)
        for name, node in self._nodes.items():
            if node.origin and node.origin.part_of and isinstance(node.layer, Transpose):
                self._helpers[name.rpartition(":")[0]].append(name)  # inside a branch, `part_of` lacks the prefix

    @property
    def names(self) -> list[str]:
        """Return the names of all layers except inputs, constants and outputs, in running order."""
        return list(self._nodes)

    def symbols(self, input_shapes: InputShapes) -> dict[Symbol, int]:
        """Return the value that each free dimension has for these inputs."""
        pairs = (
            pair
            for x, shape in zip(self._sized.inputs, input_shapes, strict=True)
            for pair in zip(x.shape, shape, strict=True)
        )
        factors = ((getattr(dim, "factor", None), size) for dim, size in pairs)
        return {factor: size for factor, size in factors if isinstance(factor, Symbol)}

    def rows(
        self, timed: Sequence[Timed], durations: Sequence[float], symbols: dict[Symbol, int]
    ) -> tuple[list[dict[str, Any]], list[Work]]:
        """Return a row of the workloads table for each of `timed`, and the Work of each with symbolic sizes.

        If a layer became several kernels, its work is assigned to the slowest kernel that is not just a conversion.
        """
        groups = [self._known(each.layers) for each in timed]
        slowest_last = sorted(range(len(timed)), key=lambda n: (not CONVERTING.match(timed[n].kernel), durations[n]))
        owners = {name: position for position in slowest_last for name in groups[position]}
        rows, works, names, sized = [], [], Names(), Substitution(symbols)
        for position, (each, group) in enumerate(zip(timed, groups, strict=True)):
            row: dict[str, Any] = {
                "workload": each.name,
                "type": each.kernel,
                "fused": (),
                "sources": (),
                "dtype": "float32",
            }
            work = Work()
            if group:
                row = workload_row(self._workload(group), sized, sized, self._original)
                if own := [name for name in group if owners[name] == position]:
                    with suppress(Error):  # inside a branch or a loop, a size may stay free
                        work = Work.of(self._workload(own, with_helpers=True))
                if owners[row["layer"]] != position:
                    row["workload"] += f" ({each.kernel})"
            row |= {"workload": names.claim(row["workload"]), "kernel": each.kernel, "backend": each.backend}
            rows.append(row | {"reason": "", "dtype": each.dtype or row["dtype"]} | in_numbers(work, symbols))
            works.append(work)
        return rows, works

    def _known(self, names: Sequence[str]) -> list[str]:
        """Return the known layers among `names` in running order, without their helper Transposes."""
        known = sorted({name for name in names if name in self._nodes}, key=self._order.__getitem__)
        helpers = {helper for name in known for helper in self._helpers.get(name, ())}
        return [name for name in known if name not in helpers]

    def _workload(self, names: list[str], with_helpers: bool = False) -> Workload:
        helpers = [helper for name in names for helper in self._helpers.get(name, ())] if with_helpers else []
        nodes = tuple(self._nodes[name] for name in sorted({*names, *helpers}, key=self._order.__getitem__))
        counts = list(map(_typical_operations, nodes))
        return Workload(nodes, "", (), main_position=counts.index(max(counts)))


def _typical_operations(node: Node) -> int:
    if not all(shapes.all_known(tensor.shape) for tensor in (*node.inputs, *node.outputs)):
        return int(any(tensor.value is not None and tensor.rank > 1 for tensor in node.inputs))
    return typical(node.operations)


def in_numbers(work: Work, symbols: dict[Symbol, int]) -> dict[str, int]:
    """Return the work at these sizes. A figure that depends on the inputs' values counts as 0."""
    counts = {field.name: substitute(getattr(work, field.name), symbols) for field in fields(Work)}
    return {name: 0 if isinstance(count, Size) else count for name, count in counts.items()}
