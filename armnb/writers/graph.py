"""A network in a format's own operators, before it becomes bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from armnb.graph import Tensor, TensorInfo


@dataclass(eq=False)
class Operator:
    """One operator of the file. An operand that is left out is None, and an option may be a child Graph."""

    code: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any]
    name: str = ""
    """The layer for which it was written."""
    layers: tuple[str, ...] = ()
    """The layers, as they were built or loaded, whose work it has a part in."""

    @property
    def children(self) -> dict[str, "Graph"]:
        """The graphs that it calls, by the names of their options."""
        return {name: value for name, value in self.options.items() if isinstance(value, Graph)}

    def reads(self) -> Iterator[Tensor]:
        """Yield its operands, and all that its children read."""
        yield from (tensor for tensor in self.inputs if tensor is not None)
        for child in self.children.values():
            yield from child.outputs.values()
            for operator in child.operators:
                yield from operator.reads()


@dataclass(eq=False)
class Graph:
    """The operators of a model, or of one of its branches or loop bodies, in running order."""

    name: str
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    operators: list[Operator]
    declared: dict[str, TensorInfo] = field(default_factory=dict)
    """What the network knows of each output, for a format that declares that apart from the tensor."""
    usual_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For a format that wants a size for each free dimension too: the shape that each input starts with."""
    state: dict[str, tuple[Tensor, str]] = field(default_factory=dict)
    """For a format without variables: each input that is state, with its first value and the output of its next."""
    aliases: dict[tuple[str, str], str] = field(default_factory=dict)
    """What a signature calls each ("input", name) and ("output", name), if that is not its own name."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each way in which the file differs from the network."""

    def prune(self) -> None:
        """Remove the operators whose results nothing reads. One without outputs is there for its effect."""
        needed, kept = set(self.outputs.values()), []
        for operator in reversed(self.operators):
            if not operator.outputs or not needed.isdisjoint(operator.outputs):
                kept.append(operator)
                needed.update(operator.reads())
        self.operators = kept[::-1]

    def with_children(self) -> Iterator["Graph"]:
        """Yield this graph, and then each one that it calls, directly or through others."""
        yield self
        for operator in self.operators:
            for child in operator.children.values():
                yield from child.with_children()

    @property
    def constant_bytes(self) -> int:
        """The size of all constants, with those of its children."""
        return sum(t.nbytes for t in {t for op in self.operators for t in op.reads() if t.value is not None})
