"""Portable passes. Each is a function from Network to Network that keeps names and results."""

from armnb.optimizer.constants import fold_constants
from armnb.optimizer.dead import remove_dead_layers

__all__ = ["fold_constants", "remove_dead_layers"]
