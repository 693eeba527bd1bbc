"""The kinds of tensor that only TFLite has."""

from dataclasses import dataclass

from armnb.graph import Tensor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Handle(Tensor):
    """It stands for a resource variable."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OwnState(Tensor):
    """An operator reads it and writes it, and LiteRT keeps it from run to run."""
