"""Model files: from a path to a Network."""

import os
from pathlib import Path

from armnb.errors import FileError, blaming
from armnb.graph import Network


def load(path: str | os.PathLike[str]) -> Network:
    """Read a TFLite model. Its content tells the format, not its extension."""
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"load takes the path of a model file, not {type(path).__name__}")
    file = Path(path).expanduser()
    try:
        content = file.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {file}: {error.strerror}") from None
    if content[4:8] != b"TFL3":
        raise FileError(f"{file} is not a TFLite model: {_looks_like(file, content)}")

    from armnb.formats.tflite import read_tflite

    with blaming(file):
        return read_tflite(content, file.stem)


def _looks_like(file: Path, content: bytes) -> str:
    if not content:
        return "it is empty"
    if content.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the model itself with `git lfs pull`"
    if content[:64].lstrip().startswith(b"<"):
        return "it is a web page; download the raw file instead"
    if file.suffix.lower() == ".onnx":
        return "armnb does not read ONNX; export the model as .tflite"
    return "it lacks the identifier TFL3"
