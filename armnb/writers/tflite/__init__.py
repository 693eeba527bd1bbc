"""This package writes TFLite files."""

from armnb.graph import Network
from armnb.writers.graph import Graph
from armnb.writers.tflite import (  # noqa: F401 (each fills in the table)
    control,
    elementwise,
    movement,
    recurrent,
    reduction,
    windowed,
)
from armnb.writers.tflite.file import write
from armnb.writers.tflite.writer import TfliteWriter

__all__ = ["translate", "write"]


def translate(net: Network) -> Graph:
    """Return the network in TFLite's operators."""
    return TfliteWriter().model(net)
