"""This module remembers the model file that a network was read from."""

from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class SourceFile:
    """A SourceFile is the ONNX or TFLite model from which a network was loaded.

    Another runtime can run this file in place of the network, as long as the network has not changed.
    """

    format: str
    """Either "onnx" or "tflite"."""
    layers: int
    """The number of layers that the network had when loaded. Layers can only be added, so a change alters the count."""
    path: Path | None = None
    stamp: tuple[int, int] | None = None
    content: bytes | None = field(default=None, repr=False)
    """The model's bytes, if it has no path."""
    has_external_data: bool = False

    @property
    def is_intact(self) -> bool:
        """Return whether the model can still be read, and has not changed since it was loaded."""
        return self.path is None or stamp_of(self.path) == self.stamp

    def read(self) -> bytes:
        """Return the model's bytes."""
        return self.path.read_bytes() if self.path else self.content or b""

    def portable(self) -> "SourceFile":
        """Return a SourceFile that holds the model's bytes, for use on another machine.

        A model whose weights are in external files is returned unchanged.
        """
        return self if self.has_external_data else replace(self, path=None, stamp=None, content=self.read())


def stamp_of(path: Path) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
