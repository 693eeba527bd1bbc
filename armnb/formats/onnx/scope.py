"""This module defines Scope, which holds the names and settings that are visible to an ONNX operator."""

from collections.abc import Callable
from dataclasses import dataclass, field

from armnb.formats.onnx.messages import protos
from armnb.formats.onnx.values import Value
from armnb.graph import Tensor


@dataclass(frozen=True)
class Scope:
    """A Scope is the context that an operator is in: the main graph, a subgraph, or the body of a function."""

    value: Callable[[str, bool], Value | None]
    """A function that looks up a name. Its second argument says whether to convert 4-bit integers to 8 bits."""
    random_key: Callable[[], Tensor]
    """A function that returns the key for a random layer. The key differs in each run and each iteration."""
    opsets: dict[str, int]
    arguments: dict[str, protos.AttributeProto] = field(default_factory=dict)
    """The attributes with which the surrounding function was called."""
    depth: int = 0
