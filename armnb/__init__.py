"""Arm NN's inference runtime, rebuilt for the notebook."""

from armnb import examples, layers
from armnb.backends.native.cpu import cpu
from armnb.errors import Cancelled, Error, FileError, GraphError, InputError, UnsupportedError
from armnb.formats import load
from armnb.graph import Network, Quantization, Tensor
from armnb.runtime import Model, compile

__all__ = [
    "Cancelled",
    "Error",
    "FileError",
    "GraphError",
    "InputError",
    "Model",
    "Network",
    "Quantization",
    "Tensor",
    "UnsupportedError",
    "compile",
    "cpu",
    "examples",
    "layers",
    "load",
]
