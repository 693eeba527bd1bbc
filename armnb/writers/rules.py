"""A layer as the writers' rules see it, and the tables of those rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from armnb import layers
from armnb.backends.base import entry_for
from armnb.errors import UnsupportedError
from armnb.graph import Array, Layer, Node, Tensor
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import ShuffleLayer
from armnb.layers.slicing import SlicingLayer

MOVING = (
    ShapeChange | ShuffleLayer | SlicingLayer | layers.Concat | layers.Stack | layers.Splitter | layers.Pad
    | layers.Tile | layers.BroadcastTo | layers.Gather | layers.GatherNd | layers.GatherElements | layers.Select
    | layers.SpaceToBatchNd | layers.BatchToSpaceNd | layers.UpdateSlice
)  # fmt: skip
"""The layers whose output holds only elements of their operands."""


@dataclass(frozen=True)
class ChannelsFirst(Layer):
    """An image `layer` whose first operand and whose output have their channels on axis 1."""

    layer: Layer


@dataclass(frozen=True)
class Step:
    """One layer that is being written, with its operands and a description of its outputs."""

    node: Node
    layer: Any
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    waiting: dict[str, Tensor] = field(default_factory=dict)
    """The layer's parameters that other layers compute, by the names of their fields."""
    is_channels_first: bool = False
    clamp: layers.Activation | None = None
    """The clamp that alone reads the output. A rule may apply it too, through `Writer.take_clamp`."""

    @classmethod
    def of(cls, node: Node, clamp: layers.Activation | None = None) -> "Step":
        """Return the step for a node, whose layer may be wrapped in ChannelsFirst and in Deferred."""
        layer, inputs, waiting = node.layer, node.inputs, {}
        if isinstance(layer, ChannelsFirst):
            layer = layer.layer
        if isinstance(layer, layers.Deferred):
            count = len(inputs) - len(layer.fields)
            waiting = dict(zip(layer.fields, inputs[count:], strict=True))
            layer, inputs = layer.layer, inputs[:count]
        return cls(node, layer, inputs, node.outputs, waiting, isinstance(node.layer, ChannelsFirst), clamp)

    @property
    def x(self) -> Tensor:
        """The first operand."""
        return self.inputs[0]

    @property
    def y(self) -> Tensor:
        """The first output."""
        return self.outputs[0]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The operands and the outputs."""
        return *self.inputs, *self.outputs


Results = Tensor | Sequence[Tensor | None] | None
"""A layer's outputs. One that a rule cannot give is None, which is an error only if something reads it."""

Rule = Callable[[Any, Step], Results]
"""`rule(out, step)` writes a layer and returns its outputs, or returns None if it does not suit this form."""


class Rules:
    """A rule for each of some layer classes and their subclasses."""

    def __init__(self) -> None:
        self._table: dict[type[Layer], tuple[Rule, frozenset[str]]] = {}

    def register(self, *kinds: type[Layer], waits_for: Sequence[str] = ()) -> Callable[[Rule], Rule]:
        """Decorate a rule. `waits_for` names the parameters that it can also take from tensors."""

        def decorate(rule: Rule) -> Rule:
            self._table.update(dict.fromkeys(kinds, (rule, frozenset(waits_for))))
            return rule

        return decorate

    def apply(self, out: Any, step: Step) -> Results:
        """Return what the layer's rule gives, or None if it has none that suits."""
        found = entry_for(step.layer, self._table)
        return found[0](out, step) if found and step.waiting.keys() <= found[1] else None


LOWERINGS = Rules()
lowers = LOWERINGS.register
"""Registers a rule that states a layer by simpler layers. Each format falls back on these."""


def constant_value(tensor: Tensor, what: str) -> Array:
    """Return the values of an operand that has to be constant."""
    if tensor.value is None:
        raise UnsupportedError(f"its {what} must be constant")
    return tensor.value


def fixed_size(x: Tensor, axis: int) -> int:
    """Return the size of an axis that must not be free."""
    if not isinstance(size := x.shape[axis], int):
        raise UnsupportedError(f"axis {axis} of {x} must have a fixed size; net.specialized(shapes) gives it one")
    return size
