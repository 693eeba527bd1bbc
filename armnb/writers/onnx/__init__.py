"""This package writes ONNX files."""

from armnb.graph import Network
from armnb.writers.graph import Graph
from armnb.writers.onnx import (  # noqa: F401 (each fills in the table)
    control,
    elementwise,
    movement,
    products,
    recurrent,
    reduction,
    windowed,
)
from armnb.writers.onnx.file import write
from armnb.writers.onnx.writer import OnnxWriter

__all__ = ["translate", "write"]


def translate(net: Network) -> Graph:
    """Return the network in ONNX's operators."""
    return OnnxWriter().model(net)
