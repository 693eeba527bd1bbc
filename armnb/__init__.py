"""Arm NN's inference runtime, rebuilt for the notebook."""

from importlib.util import find_spec

if find_spec("armnb._native") is None:
    raise ImportError(
        f"{__path__[0]} is armnb's source, without its compiled extension. If armnb is installed, start Python in "
        "another folder; to work in the checkout, use `pip install -e .`"
    )

from armnb import examples, layers
from armnb.backends.native.cpu import cpu
from armnb.errors import Cancelled, Error, FileError, GraphError, InputError, UnsupportedError
from armnb.formats import load
from armnb.graph import Network, Quantization, Tensor
from armnb.runtime import Model, compile

__version__ = "0.1.0"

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
