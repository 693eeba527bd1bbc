"""This package edits a graph that may be unfinished or wrong, and writes a graph as Python.

The GraphBuilder widget is its user interface.
"""

from armnb.editing.code import as_python
from armnb.editing.sketch import Sketch

__all__ = ["Sketch", "as_python"]
