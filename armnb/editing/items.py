"""This module defines Item, a layer in the editor. It holds the typed text, valid or not, and its own constants."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from armnb.editing.forms import QUANTIZATION, Field, Role, as_text, fields_of, is_source, make_layer, roles_of
from armnb.graph import Constant, Layer, Network, Node, Output, Tensor


@dataclass(frozen=True)
class Link:
    """A Link is a connection to another layer's output."""

    layer: str
    output: int = 0


@dataclass(frozen=True)
class Seeded:
    """A Seeded is an operand that is a random constant. A size of None is chosen to fit the layer's input."""

    seed: int
    sizes: tuple[int | None, ...] | None = None


Operand = Link | Seeded | Node | None
"""An operand of an Item. A Node is a constant with given values, and None means that it is not connected."""


@dataclass(frozen=True, eq=False)
class Item:
    name: str
    kind: type[Layer]
    texts: Mapping[str, str] = field(default_factory=dict)
    """The text of each field that the user has typed in."""
    operands: tuple[Operand, ...] = ()
    node: Node | None = None
    """The item's node in the network that was opened, if it came from there."""
    seed: int = 0
    """The seed of its values, if it is a random Constant."""

    @cached_property
    def links(self) -> list[Link]:
        return [operand for operand in self.operands if isinstance(operand, Link)]

    @property
    def layer(self) -> Layer:
        """Return the item's layer, or raise an error if its fields are wrong.

        Inputs, constants and variables also need data, so `Build` makes their layers instead.
        """
        return make_layer(self.kind, self.node.layer if self.node else None, self.texts)

    @cached_property
    def roles(self) -> list[Role]:
        layer = None
        with suppress(Exception):  # `Build` reports the error
            layer = None if is_source(self.kind) else self.layer
        filled = max((place + 1 for place, operand in enumerate(self.operands) if operand is not None), default=0)
        return roles_of(self.kind, layer, filled)

    def operand(self, place: int) -> Operand:
        return self.operands[place] if place < len(self.operands) else None

    def fields(self, is_quantized: bool = True) -> tuple[Field, ...]:
        """Return the fields of the item's form. If `is_quantized`, they include the output's quantization."""
        own = fields_of(self.kind)
        has_none = all(each.name != QUANTIZATION.name for each in own) and not issubclass(self.kind, Output)
        return (*own, QUANTIZATION) if is_quantized and has_none else own

    def text(self, of: Field) -> str:
        if of.name in self.texts or self.node is None:
            return self.texts.get(of.name, of.default)
        is_own = not is_source(self.kind) and of is not QUANTIZATION
        value = getattr(self.node.layer if is_own else self.node.output, of.name)
        return str(value) if of.name == "dtype" else as_text(value)


def items_of(net: Network) -> dict[str, Item]:
    """Return a network's layers as items. A constant is a separate item only if nothing reads it."""
    read = {tensor for node in net.nodes for tensor in node.inputs}
    operands: dict[Tensor, Operand] = {}
    items = {}
    for node in net.nodes:
        if isinstance(node.layer, Constant) and node.output in read:
            operands[node.output] = node
            continue
        items[node.name] = Item(node.name, type(node.layer), {}, tuple(map(operands.get, node.inputs)), node)
        operands.update((tensor, Link(node.name, place)) for place, tensor in enumerate(node.outputs))
    return items
