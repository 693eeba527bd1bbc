"""From a Network to a running Model: a Program that is made once, and a Plan for the sizes of each call."""

from armnb.runtime.engine import Engine
from armnb.runtime.model import Model, compile
from armnb.runtime.plan import Plan
from armnb.runtime.program import Program

__all__ = ["Engine", "Model", "Plan", "Program", "compile"]
