"""Layers that importers put where a plain one cannot stand. No backend runs them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from armnb.graph import Array, Layer, TensorInfo

ANY_OPERAND = tuple(range(64))


@dataclass(frozen=True)
class StandIn(Layer):
    """An operator that armnb lacks. The network can still be drawn, counted and cut, but this layer cannot run."""

    per_channel_operands = ANY_OPERAND

    operator: str
    outputs: tuple[TensorInfo, ...]
    reason: str = "armnb lacks this operator"

    @property
    def variant(self) -> str:
        return self.operator

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        return False

    def infer(self, *operands: TensorInfo) -> tuple[TensorInfo, ...]:
        return self.outputs


@dataclass(frozen=True)
class Deferred(Layer):
    """`layer`, waiting for parameters that follow from free dimensions, such as the shape of a Reshape.

    Its last operands compute those `fields`. Once the input shapes are known, the plain layer takes its place.
    """

    per_channel_operands = ANY_OPERAND

    layer: Layer
    fields: tuple[str, ...]
    outputs: tuple[TensorInfo, ...]
    """What is known of the outputs until then."""

    @property
    def type(self) -> str:
        return self.layer.type

    @property
    def variant(self) -> str:
        return self.layer.variant

    def infer(self, *operands: TensorInfo) -> tuple[TensorInfo, ...]:
        return self.outputs

    def settled(self, values: Sequence[Array]) -> Layer:
        return replace(self.layer, **{name: value.tolist() for name, value in zip(self.fields, values, strict=True)})
