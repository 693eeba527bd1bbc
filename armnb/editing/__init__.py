"""This package edits a graph that may be unfinished or wrong, and writes a graph as Python.

GraphBuilder is a view of it.
"""

from armnb.editing.code import as_python
from armnb.editing.sketch import Sketch

__all__ = ["Sketch", "as_python"]
