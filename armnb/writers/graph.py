"""This module represents a network as a format's own operators, before it is written as bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from armnb.graph import Tensor, TensorInfo


@dataclass(eq=False)
class Operator:
    """An Operator is one operator of the file. An omitted operand is None, and an option may be a child Graph."""

    code: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any]
    name: str = ""
    """The name of the layer that the operator was written for."""
    layers: tuple[str, ...] = ()
    """The names of the original layers whose work the operator helps to do."""

    @property
    def children(self) -> dict[str, "Graph"]:
        """Return the graphs that the operator calls, by the names of their options."""
        return {name: value for name, value in self.options.items() if isinstance(value, Graph)}

    def reads(self) -> Iterator[Tensor]:
        """Yield the operator's operands, and every tensor that its child graphs read."""
        yield from (tensor for tensor in self.inputs if tensor is not None)
        for child in self.children.values():
            yield from child.outputs.values()
            for operator in child.operators:
                yield from operator.reads()


@dataclass(eq=False)
class Graph:
    """A Graph holds the operators of a model, or of one of its branches or loop bodies, in running order."""

    name: str
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    operators: list[Operator]
    declared: dict[str, TensorInfo] = field(default_factory=dict)
    """Each output's type and shape in the network, for a format that declares these separately from the tensor."""
    usual_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """An example shape for each input, for a format that needs a size even for a free dimension."""
    state: dict[str, tuple[Tensor, str]] = field(default_factory=dict)
    """For a format without variables: maps each state input to its initial value and the output with its next value."""
    aliases: dict[tuple[str, str], str] = field(default_factory=dict)
    """The signature's name for each ("input", name) and ("output", name), if it differs from the tensor's name."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each way in which the file differs from the network."""

    def prune(self) -> None:
        """Remove the operators whose results nothing reads. An operator without outputs is kept for its side effect."""
        needed, kept = set(self.outputs.values()), []
        for operator in reversed(self.operators):
            if not operator.outputs or not needed.isdisjoint(operator.outputs):
                kept.append(operator)
                needed.update(operator.reads())
        self.operators = kept[::-1]

    def with_children(self) -> Iterator["Graph"]:
        """Yield this graph, and then every graph that it calls, directly or indirectly."""
        yield self
        for operator in self.operators:
            for child in operator.children.values():
                yield from child.with_children()

    @property
    def constant_bytes(self) -> int:
        """Return the size of all constants in bytes, including those of the child graphs."""
        return sum(t.nbytes for t in {t for op in self.operators for t in op.reads() if t.value is not None})
