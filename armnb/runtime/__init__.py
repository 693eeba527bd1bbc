"""This package turns a Network into a Model that runs.

A model has a Program, which is made once, and a Plan for the input sizes of each call.
"""

from armnb.runtime.engine import Engine
from armnb.runtime.model import Model, compile
from armnb.runtime.plan import Plan
from armnb.runtime.program import Program

__all__ = ["Engine", "Model", "Plan", "Program", "compile"]
