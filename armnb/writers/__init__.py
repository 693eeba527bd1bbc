"""This package writes a Network as an ONNX or a TFLite file."""

import warnings
from importlib import import_module
from types import ModuleType

from armnb.errors import blaming
from armnb.files import PathLike, as_path
from armnb.graph import Network
from armnb.writers import lowerings  # noqa: F401 (it fills in the table)
from armnb.writers.graph import Graph

FORMATS = ("onnx", "tflite")


def format_of(path: PathLike) -> str | None:
    """Return the format that a file's name asks for, or None if that is neither ONNX nor TFLite."""
    suffix = as_path(path).suffix.lower().removeprefix(".")
    return suffix if suffix in FORMATS else None


def translate(net: Network, format_name: str) -> Graph:
    """Return the network as a Graph of the operators of "onnx" or "tflite"."""
    return _package(format_name).translate(net)


def write(graph: Graph, format_name: str, path: PathLike) -> None:
    """Write a Graph from `translate` to a file."""
    _package(format_name).write(graph, as_path(path))


def export(net: Network, format_name: str, path: PathLike) -> None:
    """Write a network as "onnx" or "tflite", and warn about each way in which the file differs from the network."""
    with blaming(f"cannot write {path}"):
        graph = translate(net, format_name)
    write(graph, format_name, path)
    for note in graph.notes:
        warnings.warn(f"{path}: {note}", stacklevel=3)


def _package(format_name: str) -> ModuleType:
    """Import a format's writer when it is first needed. Each format's own library is slow to import."""
    return import_module(f"armnb.writers.{format_name}")
