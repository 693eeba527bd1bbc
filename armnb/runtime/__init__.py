"""From a Network to a running Model: scheduling, the memory plan and execution."""

from armnb.runtime.model import Model, compile

__all__ = ["Model", "compile"]
