"""This module has a flatbuffer table that is several times faster than the library's, because it skips type checks."""

from functools import cache
from struct import Struct
from typing import Any, TypeVar

import numpy as np
from flatbuffers.number_types import to_numpy_type
from flatbuffers.table import Table

Generated = TypeVar("Generated")
signed, unsigned, short = (Struct(code).unpack_from for code in ("<i", "<I", "<H"))


class QuickTable(Table):  # type: ignore[misc]  # the library has no type annotations
    """A QuickTable overrides the methods that the generated classes call for every field, under the library's names."""

    def __init__(self, content: bytes, position: int) -> None:
        self.Bytes, self.Pos = content, position
        self._vtable = position - signed(content, position)[0]
        if self._vtable < 0:
            raise ValueError("a table's list of fields lies before the file")
        self._vtable_size = short(content, self._vtable)[0]

    def Offset(self, slot: int) -> int:
        return short(self.Bytes, self._vtable + slot)[0] if slot < self._vtable_size else 0

    def Get(self, flags: Any, offset: int) -> Any:
        return flags.packer_type.unpack_from(self.Bytes, offset)[0]

    def Indirect(self, offset: int) -> int:
        return offset + unsigned(self.Bytes, offset)[0]

    def Vector(self, offset: int) -> int:
        return self.Indirect(self.Pos + offset) + 4

    def VectorLen(self, offset: int) -> int:
        return unsigned(self.Bytes, self.Indirect(self.Pos + offset))[0]

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> Any:
        start = self.Indirect(self.Pos + offset)
        return np.frombuffer(self.Bytes, _dtype_of(flags), unsigned(self.Bytes, start)[0], start + 4)

    @property
    def field_count(self) -> int:
        """Return the number of fields that the table's vtable lists. Any later field has its default value."""
        return (self._vtable_size - 3) // 2


@cache
def _dtype_of(flags: Any) -> np.dtype[Any]:
    return to_numpy_type(flags)


def quick(generated: Generated) -> Generated:
    """Give an object of a generated class a QuickTable, and return the object. None is returned unchanged."""
    table: Any = generated
    if table is not None:
        table._tab = QuickTable(table._tab.Bytes, table._tab.Pos)
    return generated
