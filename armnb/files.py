"""This module writes files atomically, so that a failure never leaves a half-written file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from armnb.errors import FileError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise FileError(f"expected the path of a file, not {path!r:.80}")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` when the block ends. If the block fails, `path` is unchanged."""
    target = Path(os.path.realpath(as_path(path)))
    draft = target.parent / f".armnb-{os.urandom(6).hex()}.tmp"
    if os.path.exists(target) and not os.path.isfile(target):
        raise FileError(f"cannot write {path}: it is a folder or a device; give the name of a file")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
