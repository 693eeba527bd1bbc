"""Reads weights that a model keeps in other files."""

from pathlib import Path

import numpy as np

from armnb.errors import FileError
from armnb.graph import Array
from armnb.graph.limits import require_memory

IN_MEMORY = Path("model")
"""This very object stands for the path of a model that was given as bytes."""


def read_external(model: Path, location: str, offset: int, length: int) -> Array:
    """Return `length` bytes of the file that the model at this path calls `location`."""
    if model is IN_MEMORY:
        raise FileError(f"its data is in the file {location!r}; load the model by its path, so that this is found")
    try:
        file = _find(model, location)
        if offset < 0 or offset + length > (size := file.stat().st_size):
            raise FileError(f"its data is in {location!r}, which is cut short at {size:,} bytes; fetch it again")
        require_memory(length, "its data")
        return np.fromfile(file, np.uint8, length, offset=offset)
    except (OSError, ValueError, RuntimeError) as error:
        raise FileError(f"its data is in {location!r}, which cannot be read: {error}") from None


def _find(model: Path, location: str) -> Path:
    """Return the data's real path, which has to be in the model's folder, or in the one that its link leads to.

    A download cache keeps both files as links into one store. Any other way out of the folder is refused, so that
    a model cannot read a user's other files.
    """
    file = (model.parent / location).resolve()
    folders = model.parent.resolve(), model.resolve().parent
    if not any(map(file.is_relative_to, folders)):
        raise FileError(f"its data is in {location!r}, which is outside the model's folder; copy it there")
    if not file.is_file():
        raise FileError(f"its data is in {location!r}, which is missing; put that file in the model's folder")
    return file
