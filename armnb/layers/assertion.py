"""This module defines the layer that checks an importer's assumptions."""

from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import TensorInfo, shapes
from armnb.layers import checks
from armnb.layers.reshaping import ShapeChange


@dataclass(frozen=True)
class Assert(ShapeChange):
    """This layer passes its operand on if `holds` is 1, and else raises an error with `message`.

    Importers wrap it in a Deferred layer, so that a tensor supplies `holds`. If that tensor depends only on the input
    shapes, the check adds no work to a run.
    """

    message: str = "a condition that the model counts on does not hold"
    holds: int = 1

    def __post_init__(self) -> None:
        self._set(holds=checks.integer("holds", self.holds))

    def infer(self, x: TensorInfo) -> TensorInfo:
        if shapes.conflict(self.holds, 1):
            raise GraphError(self.message)
        return x.reshaped(x.shape)
