"""This module gives the protobuf classes of the `onnx` package, without importing the rest of that package.

`import onnx` also imports `ml_dtypes`, which takes longer than loading most models. The generated module with the
classes needs only protobuf, so it is run by itself here. Protobuf keeps one class for each type of message, so these
are the same classes as `onnx.ModelProto` and the others. The code for rarer cases imports `onnx` when it needs to.
"""

from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["protos"]


def _generated_module() -> ModuleType:
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("reading an ONNX file needs the package onnx; run `pip install onnx`", name="onnx")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as protos
else:
    protos = _generated_module()
