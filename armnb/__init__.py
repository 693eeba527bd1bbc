"""Arm NN's inference runtime, rebuilt for the notebook."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("armnb._native") is None:
    raise ImportError(
        f"{__path__[0]} is armnb's source, without its compiled extension. If armnb is installed, start Python in "
        "another folder; to work in the checkout, use `pip install -e .`"
    )

import_module("armnb._native")  # import it now, so that a broken build fails here and not at the first run

from armnb.errors import Cancelled, Error, FileError, GraphError, InputError, LimitError, UnsupportedError
from armnb.formats import load
from armnb.graph import Layer, Network, Quantization, Tensor, TensorInfo
from armnb.graph.limits import limits

if TYPE_CHECKING:
    from armnb import examples, layers, layertests, widgets
    from armnb.backends import Backend
    from armnb.backends.native.cpu import cpu
    from armnb.backends.reference import computes
    from armnb.cells import kernel_source
    from armnb.layertests.diff import diff
    from armnb.optimizer import optimize
    from armnb.profiling import Profile, compare, load_profile, sweep
    from armnb.quantizing import quantization_report, quantize
    from armnb.runtime import Model, compile

# Defining the layers' dataclasses takes longer than importing numpy, so modules that need them are imported on first
# use.
_PACKAGES = (
    "backends",
    "examples",
    "layers",
    "layertests",
    "optimizer",
    "profiling",
    "runtime",
    "engines",
    "editing",
    "widgets",
    "cells",
    "course",
)
_HOMES = {
    "Backend": "backends",
    "Model": "runtime",
    "compile": "runtime",
    "computes": "backends.reference",
    "kernel_source": "cells",
    "cpu": "backends.native.cpu",
    "diff": "layertests.diff",
    "optimize": "optimizer",
    "Profile": "profiling",
    "compare": "profiling",
    "load_profile": "profiling",
    "sweep": "profiling",
    "quantization_report": "quantizing",
    "quantize": "quantizing",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"armnb.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'armnb' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"armnb.{_HOMES[name]}"), name))


def load_ipython_extension(shell: Any) -> None:
    """Add the cell magic `%%kernel`. IPython calls this for `%load_ext armnb`."""
    import_module("armnb.cells.magic").register(shell)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "backends", "optimizer"]


__version__ = "0.1.0"

__all__ = [
    "Backend",
    "Cancelled",
    "Error",
    "FileError",
    "GraphError",
    "InputError",
    "Layer",
    "LimitError",
    "Model",
    "Network",
    "Profile",
    "Quantization",
    "Tensor",
    "TensorInfo",
    "UnsupportedError",
    "compare",
    "compile",
    "computes",
    "cpu",
    "diff",
    "examples",
    "kernel_source",
    "layers",
    "layertests",
    "limits",
    "load",
    "load_profile",
    "optimize",
    "quantization_report",
    "quantize",
    "sweep",
    "widgets",
]
