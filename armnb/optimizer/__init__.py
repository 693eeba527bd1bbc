"""This package has portable passes, one to a file.

Each keeps the network's inputs, outputs and results, and records what it did.
"""

from armnb.optimizer.editor import Change
from armnb.optimizer.pipeline import PASSES, Optimization, optimize

__all__ = ["PASSES", "Change", "Optimization", "optimize"]
