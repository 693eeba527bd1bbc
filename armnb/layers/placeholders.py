"""This module has placeholder layers, for operators that cannot yet be ordinary layers. No backend runs them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace

from armnb.errors import GraphError
from armnb.graph import Array, Input, Layer, Output, TensorInfo
from armnb.layers import checks

ANY_OPERAND = tuple(range(64))


@dataclass(frozen=True)
class StandIn(Layer):
    """This layer stands for an operator that armnb lacks.

    The network can still be drawn, summarized and cut with `extract`, but this layer cannot run.
    """

    takes_complex = True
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
    """This layer wraps a `layer` whose parameters are computed by other layers, such as the shape of a Reshape.

    `fields` names those parameters, and the last operands supply their values. If the values depend only on the input
    shapes, compiling replaces the wrapper with the plain layer. If they depend on the inputs' values, it is replaced
    during each run.
    """

    takes_complex = True
    per_channel_operands = ANY_OPERAND

    layer: Layer
    fields: tuple[str, ...]
    outputs: tuple[TensorInfo, ...]
    """What is known about the outputs before the parameters have been computed."""

    def __post_init__(self) -> None:
        given = {field.name: getattr(self.layer, field.name) for field in dataclasses.fields(self.layer) if field.init}
        numeric = [name for name, value in given.items() if value is None or type(value) in (int, float, tuple)]
        if isinstance(self.layer, Input | Output | StandIn | Deferred) or not {*self.fields} <= {*numeric}:
            raise GraphError(f"{self.layer.type} cannot wait for {list(self.fields)}; only numbers can be deferred")

    @property
    def type(self) -> str:
        return self.layer.type

    @property
    def variant(self) -> str:
        return self.layer.variant

    def infer(self, *operands: TensorInfo) -> tuple[TensorInfo, ...]:
        if not 0 < len(self.fields) <= len(operands):
            raise GraphError(
                f"it needs at least one deferred field, and an operand for each of its fields {list(self.fields)}"
            )
        return self.outputs

    def settled(self, values: Sequence[Array]) -> Layer:
        """Return the plain layer, with these values in its `fields`."""
        return replace(self.layer, **dict(zip(self.fields, map(checks.listed, values), strict=True)))


@dataclass(frozen=True, eq=False)
class Dynamic(Layer):
    """This layer wraps a `layer` whose output shapes are known only after it has run. Compiling adds the wrapper.

    The `outputs` have a new symbol for each unknown size. Optimizer passes do not change the wrapped layer.
    """

    takes_complex = True
    per_channel_operands = ANY_OPERAND
    runs_every_time = True

    layer: Layer
    outputs: tuple[TensorInfo, ...] = dataclasses.field(repr=False)

    @property
    def type(self) -> str:
        return self.layer.type

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        return False

    def infer(self, *operands: TensorInfo) -> tuple[TensorInfo, ...]:
        return self.outputs
