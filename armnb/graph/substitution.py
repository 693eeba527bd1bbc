"""This module finds and replaces the symbolic sizes in shapes, layers and nodes."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass, replace
from typing import Any

from armnb.graph.node import Node
from armnb.graph.sizes import Size, Symbol
from armnb.graph.tensor import Tensor

SymbolValues = Mapping[Symbol, int]


def sizes_in(value: Any) -> Iterator[Size]:
    """Yield the symbolic sizes in a value, looking inside tuples and dataclasses."""
    if isinstance(value, Size):
        yield value
    elif isinstance(value, tuple) or is_dataclass(value):
        for part in value if isinstance(value, tuple) else vars(value).values():
            if type(part) not in (int, float, str):
                yield from sizes_in(part)


def symbols_of(node: Node) -> list[Symbol]:
    """Return the symbols on which a node's parameters, operands or outputs depend."""
    parts = node.layer, *(tensor.shape for tensor in (*node.inputs, *node.outputs))
    return list(dict.fromkeys(symbol for size in sizes_in(parts) for symbol in size.symbols()))


def substitute(value: Any, values: SymbolValues) -> Any:
    """Return `value` with its symbols replaced by numbers. A value without symbols is returned as the same object."""
    if isinstance(value, Size):
        return value.at(values)
    if next(sizes_in(value), None) is None:
        return value
    if isinstance(value, tuple):
        return tuple(substitute(part, values) for part in value)
    changed = copy.copy(value)  # this skips the constructor's checks, which the guards now cover
    vars(changed).update({name: substitute(part, values) for name, part in vars(value).items()})
    return changed


class Substitution:
    """A Substitution replaces symbols by numbers in nodes. Nodes that shared a tensor still share one afterwards."""

    def __init__(self, values: SymbolValues) -> None:
        self.values = values
        self._tensors: dict[Tensor, Tensor] = {}
        self._shapes: dict[Any, Any] = {}

    def tensor(self, tensor: Tensor) -> Tensor:
        """Return the tensor with the symbols in its shape replaced by numbers."""
        if tensor not in self._tensors:
            if tensor.shape not in self._shapes:
                self._shapes[tensor.shape] = substitute(tensor.shape, self.values)
            shape = self._shapes[tensor.shape]
            self._tensors[tensor] = tensor if shape == tensor.shape else replace(tensor, shape=shape)
        return self._tensors[tensor]

    def node(self, node: Node) -> Node:
        """Return the node with the symbols in its parameters and tensors replaced by numbers."""
        inputs, outputs = (tuple(map(self.tensor, side)) for side in (node.inputs, node.outputs))
        return replace(node, layer=substitute(node.layer, self.values), inputs=inputs, outputs=outputs)
