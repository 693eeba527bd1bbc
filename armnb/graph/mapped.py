"""Large constants that lie in a temporary file, and take up memory only while they are in use.

A backend packs weights into a form of its own, and the Network keeps the original ones, which no run reads. For a
large model that would double the memory. So the original weights are mapped from a file, and released once they are
packed. The system reads them in again if something needs them, such as `net.save`.

The file is a private copy. If the user's own file were mapped, then exporting over it would crash the process.
"""

import mmap
import shutil
import tempfile
from pathlib import Path

import numpy as np

from armnb.graph.tensor import Array


class PrivateCopy(mmap.mmap):
    """A read-only mapping of a copy of a file. The copy has no name, and disappears with the mapping."""

    @classmethod
    def of(cls, file: Path) -> "PrivateCopy":
        """Copy a file into the folder for temporary files, and map the copy."""
        with file.open("rb") as original, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            return cls(copy.fileno(), 0, access=mmap.ACCESS_READ)


def release(array: Array) -> None:
    """If the array lies in a PrivateCopy, give that copy's memory back to the system. The values stay readable."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, PrivateCopy):
        owner.madvise(mmap.MADV_DONTNEED)
