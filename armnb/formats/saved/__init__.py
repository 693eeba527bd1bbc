"""This package reads and writes armnb's own file format.

A file holds only data. Reading one never imports a module or runs code from the file.
"""

from armnb.formats.saved.reader import read_saved
from armnb.formats.saved.writer import save

__all__ = ["read_saved", "save"]
