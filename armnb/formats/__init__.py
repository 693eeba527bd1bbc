"""This package reads model files into Networks."""

import os
import stat
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from armnb.errors import FileError, GraphError, blaming
from armnb.files import as_path
from armnb.formats import pytorch
from armnb.formats.external import IN_MEMORY
from armnb.graph import Array, Network
from armnb.graph.limits import budget, require_memory
from armnb.graph.source import SourceFile, stamp_of

HEADER_BYTES = 64
SAVED_MAGIC = b"\x89armnb\r\n"


@budget()
def load(path: Any, strict: bool = True, signature: str | None = None, inputs: Any = None) -> Network:
    """Read a TFLite model, an ONNX model or a file written by `net.save`, and return its Network.

    The format is detected from the file's content, not its extension. Instead of a path, you can pass a file's bytes,
    an `onnx.ModelProto`, or a `torch.nn.Module` with example `inputs`.

    With `strict=False`, operators that armnb lacks become `StandIn` layers, so that the network can still be drawn,
    summarized and cut with `extract`. `signature` picks one of the several functions that a TFLite file can hold.
    """
    if pytorch.is_module(path):
        return _load_module(path, strict, signature, inputs)
    if inputs is not None:
        raise FileError(
            "inputs= is only for a torch module; leave it out, as a model file already gives the shapes of its inputs"
        )
    if "onnx" in sys.modules and isinstance(path, sys.modules["onnx"].ModelProto):
        path = _serialized(path)
    if isinstance(path, bytes | bytearray | memoryview):
        file, content = IN_MEMORY, bytes(path)
    elif isinstance(path, str | os.PathLike):
        file, content = as_path(path), None
    else:
        kinds = "the path of a model file, its bytes, an onnx.ModelProto or a torch.nn.Module"
        raise FileError(f"load takes {kinds}, not {type(path).__name__}")
    place = file if content is None else "the data"
    start = _read(file, HEADER_BYTES).tobytes() if content is None else content[:HEADER_BYTES]
    if start[4:8] != b"TFL3" and (mistake := _common_mistake(start)):
        raise FileError(f"{place} is not a model: {mistake}")
    source = (
        SourceFile("", 0, file.absolute(), stamp_of(file)) if content is None else SourceFile("", 0, content=content)
    )
    try:
        return _import(file, source, start, strict, signature)
    except GraphError as error:  # the file is at fault, not the caller's code
        raise FileError(str(error)) from None


def _serialized(model: Any) -> bytes:
    if model.ByteSize() >= 2**31:
        raise FileError("a model of over 2 GiB must be loaded from a file; write one with onnx.save and external data")
    return model.SerializeToString()


def _load_module(module: Any, strict: bool, signature: str | None, inputs: Any) -> Network:
    with TemporaryDirectory() as folder:
        pytorch.export(module, inputs, file := Path(folder, "module.onnx"))
        net = load(file, strict, signature)
    return Network.of_nodes(type(module).__name__, net.nodes)


def _import(file: Path, source: SourceFile, start: bytes, strict: bool, signature: str | None) -> Network:
    place = file if source.path else "the data"

    def whole() -> Array:
        return _read(file) if source.content is None else np.frombuffer(source.content, np.uint8)

    if start[4:8] == b"TFL3":
        from armnb.formats.tflite import read_tflite

        content = source.content or _read_bytes(file)
        with blaming(place):
            net = read_tflite(content, file, strict, signature)
        if signature is None:
            net.source_file = replace(source, format="tflite", layers=len(net.nodes))
        return net
    if signature is not None:
        raise FileError(f"{place}: signature= is for TFLite files")
    if SAVED_MAGIC.startswith(start[: len(SAVED_MAGIC)]):
        from armnb.formats.saved import read_saved

        saved = whole()
        saved.flags.writeable = False
        with blaming(place):
            return read_saved(saved, strict)
    from armnb.formats.onnx import parse, read_onnx

    message = whole().data
    with blaming(place):
        model = parse(message)
        message.release()  # the parsed model is a copy
        net = read_onnx(model, file, strict)
    is_split = any(tensor.external_data for tensor in model.graph.initializer)
    net.source_file = replace(source, format="onnx", layers=len(net.nodes), has_external_data=is_split)
    return net


def _read(file: Path, size: int = -1) -> Array:
    """Return a file's bytes as an array. numpy uses huge memory pages, which halves the time to read a large file."""
    with _reading(file, is_whole=size < 0):
        return np.fromfile(file, np.uint8, size)


def _read_bytes(file: Path) -> bytes:
    with _reading(file, is_whole=True):
        return file.read_bytes()


@contextmanager
def _reading(file: Path, is_whole: bool) -> Iterator[None]:
    """Check that a file is an ordinary one that fits in memory, and turn the errors of reading it into FileError."""
    try:
        if not stat.S_ISREG((status := file.stat()).st_mode):
            raise FileError(f"cannot read {file}: it is a folder, a pipe or a device; give the name of a file")
        with blaming(file):
            if is_whole:  # parsing makes a second copy
                require_memory(2 * status.st_size, "reading it")
            yield
    except OSError as error:
        raise FileError(f"cannot read {file}: {error.strerror}") from None


def _common_mistake(content: bytes) -> str | None:
    if not content:
        return "it is empty"
    if content.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the model itself with `git lfs pull`"
    if content.removeprefix(BOM_UTF8).lstrip().startswith(b"<"):
        return "it is a web page; download the raw file instead"
    if content.startswith((b'{"', b"{\n")):
        return "it is JSON, such as a server's error or a model's settings; download the .tflite or .onnx file"
    if content.startswith(b"\x1f\x8b"):
        return "it is compressed; unpack it with tar or gunzip"
    if content.startswith(b"\x89HDF"):
        return "it is a Keras file; export it as .tflite or .onnx"
    if content.startswith(b"PK\x03\x04"):
        return "it is a zip archive; unpack the .tflite or .onnx file in it, or export one from PyTorch or Keras"
    return None
