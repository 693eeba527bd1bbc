"""This module defines Step, which is a layer as the writers' rules see it, and the tables of rules."""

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
    """This layer wraps an image `layer`, so that its first operand and its output have their channels on axis 1."""

    layer: Layer


@dataclass(frozen=True)
class Step:
    """A Step is one layer that is being written, with its operands and a description of its outputs."""

    node: Node
    layer: Any
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    waiting: dict[str, Tensor] = field(default_factory=dict)
    """The layer's parameters that other layers compute, by the names of their fields."""
    is_channels_first: bool = False
    clamp: layers.Activation | None = None
    """The clamp, such as a ReLu, that is the output's only reader. A rule may apply it with `Writer.take_clamp`."""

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
        """Return the first operand."""
        return self.inputs[0]

    @property
    def y(self) -> Tensor:
        """Return the first output."""
        return self.outputs[0]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Return the operands and the outputs."""
        return *self.inputs, *self.outputs


Results = Tensor | Sequence[Tensor | None] | None
"""A layer's outputs. An output that a rule cannot give is None, which is an error only if something reads it."""

Rule = Callable[[Any, Step], Results]
"""`rule(out, step)` writes a layer and returns its outputs, or returns None if it cannot handle this form."""


class Rules:
    """Rules is a table that maps a layer class, and its subclasses, to a rule."""

    def __init__(self) -> None:
        self._table: dict[type[Layer], tuple[Rule, frozenset[str]]] = {}

    def register(self, *kinds: type[Layer], waits_for: Sequence[str] = ()) -> Callable[[Rule], Rule]:
        """Return a decorator that registers a rule.

        `waits_for` names the parameters that it also accepts as tensors.
        """

        def decorate(rule: Rule) -> Rule:
            self._table.update(dict.fromkeys(kinds, (rule, frozenset(waits_for))))
            return rule

        return decorate

    def apply(self, out: Any, step: Step) -> Results:
        """Return the result of the layer's rule, or None if no rule applies."""
        found = entry_for(step.layer, self._table)
        return found[0](out, step) if found and step.waiting.keys() <= found[1] else None


LOWERINGS = Rules()
lowers = LOWERINGS.register
"""The decorator for a rule that expresses a layer as simpler layers. Both formats fall back on these rules."""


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
