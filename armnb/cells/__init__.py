"""This package runs C kernels from a notebook cell, and shows the built-in kernels' source."""

from armnb.cells.backend import CellKernel
from armnb.cells.sources import kernel_source

__all__ = ["CellKernel", "kernel_source"]
