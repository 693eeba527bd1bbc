"""This module presents results under the names, and in the layouts, that the user knows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from armnb.backends import Workload
from armnb.graph import Array, Assign, Node, Tensor
from armnb.graph.substitution import Substitution
from armnb.runtime.frames import as_built
from armnb.runtime.schedule import Schedule


class Arrays(dict[str, Array]):
    """This dict holds arrays by tensor name.

    An alias, such as a signature's name or a layer's, also finds an array, but is not among the keys.
    """

    __slots__ = ("aliases", "hint")
    aliases: Mapping[str, str]
    hint: str
    """If set, this ends the message about a name that is missing."""

    @classmethod
    def of(cls, arrays: Iterable[tuple[str, Array]], aliases: Mapping[str, str], hint: str) -> "Arrays":
        """Return the arrays with these aliases. `hint` ends the message about a name that is missing."""
        results = cls(arrays)
        results.aliases, results.hint = aliases, hint
        return results

    def __missing__(self, name: str) -> Array:
        if name not in self.aliases:
            raise KeyError(f"there is no result {name!r}{getattr(self, 'hint', '')}")
        return self[self.aliases[name]]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.aliases

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def named(arrays: Iterable[tuple[str, Array]], aliases: Mapping[str, str], hint: str = "") -> dict[str, Array]:
    """Return results by name, which can also be looked up by their aliases."""
    return Arrays.of(arrays, aliases, hint) if aliases else dict(arrays)


@dataclass(frozen=True)
class Inner:
    """An Inner is a tensor that a run computed. `name` and `value` are as in the model's file."""

    name: str
    value: Array
    tensor: Tensor
    nodes: tuple[Node, ...]
    """The layers of the workload that wrote it."""
    main: Node
    """The one of `nodes` that the others were fused with."""
    backend: str


def inner_tensors(schedule: Schedule, values: Mapping[Tensor, Array], sized: Substitution) -> Iterator[Inner]:
    """Yield the tensors in running order, and then the outputs."""
    workloads = {tensor: workload for workload in schedule.workloads for tensor in workload.outputs}
    producers = {tensor: node for node in schedule.network.nodes for tensor in node.outputs}
    for tensor, value in values.items():
        node, name = producers[tensor], tensor.name
        if node.layout:
            name, value = node.layout.names[node.outputs.index(tensor)], value.transpose(node.layout.permutation)
        if not isinstance(node.layer, Assign):
            workload = as_built(workloads.get(tensor) or Workload((node,), "", ()))
            nodes = tuple(map(sized.node, workload.nodes))
            yield Inner(name, value, sized.tensor(tensor), nodes, nodes[workload.main_position], workload.backend)
