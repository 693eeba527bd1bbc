"""This module reads weights that a model keeps in separate files."""

from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from armnb.errors import FileError
from armnb.graph import Array
from armnb.graph.limits import require_memory
from armnb.graph.mapped import PrivateCopy
from armnb.graph.source import stamp_of

IN_MEMORY = Path("model")
"""The placeholder path of a model that was given as bytes. Compare with it by `is`."""

LEAST_MAPPED = 16 * 2**20  # bytes; a smaller file is simply read

_copies: WeakValueDictionary[tuple[Path, object], PrivateCopy] = WeakValueDictionary()
"""The copies of data files that some tensor still uses, by each file's path and stamp."""


def read_external(model: Path, location: str, offset: int, length: int) -> Array:
    """Return `length` bytes from `offset` in the file `location`, which is named relative to the model's path."""
    if model is IN_MEMORY:
        raise FileError(
            f"its data is in the file {location!r}; load the model by its path, so that armnb can find that file"
        )
    try:
        file = _find(model, location)
        if offset < 0 or offset + length > (size := file.stat().st_size):
            raise FileError(f"its data is in {location!r}, which is cut short at {size:,} bytes; fetch it again")
        require_memory(length, "its data")
        if size < LEAST_MAPPED:
            return np.fromfile(file, np.uint8, length, offset=offset)
        return np.frombuffer(_private_copy(file), np.uint8, length, offset)
    except (OSError, ValueError, RuntimeError) as error:
        raise FileError(f"its data is in {location!r}, which cannot be read: {error}") from None


def _private_copy(file: Path) -> PrivateCopy:
    """Return the one copy of a large data file that all its tensors share."""
    if (copy := _copies.get(key := (file, stamp_of(file)))) is None:
        require_memory(file.stat().st_size, "its data file")
        try:
            copy = _copies[key] = PrivateCopy.of(file)
        except OSError as error:
            raise FileError(
                f"its data is in {file.name!r}, which could not be copied to a temporary file: {error.strerror}; "
                "check that the file is readable, and that the folder in TMPDIR has room for it"
            ) from None
    return copy


def _find(model: Path, location: str) -> Path:
    """Return the real path of a data file, which must be inside the model's folder.

    If the model is a symbolic link, the folder of its target is allowed too, because download caches store both files
    as links. Any other path is refused, so that a model cannot read a user's other files.
    """
    file = (model.parent / location).resolve()
    folders = model.parent.resolve(), model.resolve().parent
    if not any(map(file.is_relative_to, folders)):
        raise FileError(f"its data is in {location!r}, which is outside the model's folder; copy it there")
    if not file.is_file():
        raise FileError(f"its data is in {location!r}, which is missing; put that file in the model's folder")
    return file
