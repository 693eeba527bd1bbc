"""This module defines the kinds of tensor that only TFLite has."""

from dataclasses import dataclass

from armnb.graph import Tensor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Handle(Tensor):
    """A Handle is a tensor that refers to a resource variable."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OwnState(Tensor):
    """An OwnState is a tensor that one operator both reads and writes, and that LiteRT keeps from run to run."""
