"""Model files: from a path to a Network."""

import os
import stat
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from armnb.errors import FileError, GraphError, blaming
from armnb.files import PathLike, as_path
from armnb.graph import Array, Network
from armnb.graph.limits import budget, require_memory

LOOKED_AT = 64
SAVED_MAGIC = b"\x89armnb\r\n"


@budget()
def load(path: PathLike, strict: bool = True, signature: str | None = None) -> Network:
    """Read a TFLite or ONNX model, or one from `net.save`. Its content tells the format, not its extension.

    With `strict=False`, operators that armnb lacks become `StandIn` layers, so that the model can still be drawn,
    counted and cut. `signature` picks one of the several functions that a TFLite file can hold.
    """
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"load takes the path of a model file, not {type(path).__name__}")
    file = as_path(path)
    start = _read(file, LOOKED_AT).tobytes()
    if start[4:8] != b"TFL3" and (mistake := _common_mistake(start)):
        raise FileError(f"{file} is not a model: {mistake}")
    try:
        return _import(file, start, strict, signature)
    except GraphError as error:  # it is the file that is at fault, and not the caller
        raise FileError(str(error)) from None


def _import(file: Path, start: bytes, strict: bool, signature: str | None) -> Network:
    if start[4:8] == b"TFL3":
        from armnb.formats.tflite import read_tflite

        content = _read(file).tobytes()
        with blaming(file):
            return read_tflite(content, file, strict, signature)
    if signature is not None:
        raise FileError(f"{file}: signature= is for TFLite files")
    if SAVED_MAGIC.startswith(start[: len(SAVED_MAGIC)]):
        from armnb.formats.saved import read_saved

        saved = _read(file)
        saved.flags.writeable = False
        with blaming(file):
            return read_saved(saved, strict)

    from armnb.formats.onnx import parse, read_onnx

    message = _read(file).data
    with blaming(file):
        model = parse(message)
        message.release()  # the parsed model is a copy
        return read_onnx(model, file, strict)


def _read(file: Path, size: int = -1) -> Array:
    """Return a file's bytes as an array, since numpy asks for huge pages, which halves the time for a large file."""
    try:
        if not stat.S_ISREG((status := file.stat()).st_mode):
            raise FileError(f"cannot read {file}: it is a folder, a pipe or a device; give the name of a file")
        with blaming(file):
            if size < 0:  # parsing makes a second copy
                require_memory(2 * status.st_size, "reading it")
            return np.fromfile(file, np.uint8, size)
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
