"""What an operator can see from its place in the file."""

from collections.abc import Callable
from dataclasses import dataclass, field

import onnx

from armnb.formats.onnx.values import Value
from armnb.graph import Tensor


@dataclass(frozen=True)
class Scope:
    """The surroundings of an operator: the main graph, a subgraph, or the body of a function."""

    value: Callable[[str, bool], Value | None]
    """Looks up a name. Its second argument says whether 4-bit integers may be taken as 8-bit ones."""
    random_key: Callable[[], Tensor]
    """Gives the key for a random layer, which differs in each run and each iteration."""
    opsets: dict[str, int]
    arguments: dict[str, onnx.AttributeProto] = field(default_factory=dict)
    """The attributes with which the surrounding function was called."""
    depth: int = 0
