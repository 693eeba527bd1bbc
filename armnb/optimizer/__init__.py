"""This package has the passes, which rewrite a network in ways that suit every backend.

Each pass keeps the network's inputs, outputs and results, and records what it did.
"""

from armnb.optimizer.editor import Change
from armnb.optimizer.pipeline import PASSES, Optimization, optimize

__all__ = ["PASSES", "Change", "Optimization", "optimize"]
