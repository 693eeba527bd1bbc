"""This package has kernels written in a notebook cell, and the source of the built-in ones."""

from armnb.cells.backend import CellKernel
from armnb.cells.sources import kernel_source

__all__ = ["CellKernel", "kernel_source"]
