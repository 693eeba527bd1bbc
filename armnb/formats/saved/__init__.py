"""armnb's own format. A file holds only data: reading it imports nothing, and runs no code that it names."""

from armnb.formats.saved.reader import read_saved
from armnb.formats.saved.writer import save

__all__ = ["read_saved", "save"]
