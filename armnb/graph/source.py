"""This module has the model file that a network was read from."""

from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class SourceFile:
    """A SourceFile is an ONNX or TFLite model.

    Another runtime can run it for as long as the network is as it was loaded.
    """

    format: str
    """Either "onnx" or "tflite"."""
    layers: int
    """How many layers it became. Layers are only ever added to a Network, so the count tells if that has changed."""
    path: Path | None = None
    stamp: tuple[int, int] | None = None
    content: bytes | None = field(default=None, repr=False)
    """The model itself, if it has no path."""
    has_external_data: bool = False

    @property
    def is_intact(self) -> bool:
        """Return whether the model can still be read here, as it was."""
        return self.path is None or stamp_of(self.path) == self.stamp

    def read(self) -> bytes:
        """Return the model."""
        return self.path.read_bytes() if self.path else self.content or b""

    def portable(self) -> "SourceFile":
        """Return a form that another machine can use too, if the model is a single file."""
        return self if self.has_external_data else replace(self, path=None, stamp=None, content=self.read())


def stamp_of(path: Path) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
