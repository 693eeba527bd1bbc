"""This module reads the fields that were added to LiteRT's schema after the `tflite` package was generated."""

from functools import cache
from importlib import import_module
from typing import Any

from flatbuffers import Builder
from flatbuffers.number_types import Int32Flags, Uint32Flags, Uint64Flags
from flatbuffers.table import Table

from armnb.errors import FileError, UnsupportedError
from armnb.formats.tflite.quick_table import QuickTable

TENSOR_TYPES = {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"}
# The number of each field within its flatbuffer table.
TENSOR_EXTERNAL_BUFFER = 10
MODEL_BUFFER_GROUPS, MODEL_EXTERNAL_BUFFERS = 8, 9
BUFFER_ID, BUFFER_GROUP, BUFFER_OFFSET, BUFFER_LENGTH, BUFFER_PACKING = range(5)
GROUP_NAME = 0
BLOCKWISE = 2  # the DetailsType of a blockwise quantization
BLOCK_SCALES, BLOCK_ZERO_POINTS, BLOCK_SIZE, BLOCK_SHAPE = range(4)
MOST_FIELDS = 32
"""How many fields are checked in an options table. No table in the schema has nearly this many."""


def raw(generated: Any) -> Table:
    """Return the table behind an object of a generated class. Flatbuffers offers no public name for it."""
    return generated._tab


def external_place(model: Any, tensor: Any) -> tuple[str, int, int] | None:
    """Return the file, offset and length of a tensor's data, if that lies outside the model."""
    table, slot = raw(tensor), _slot(TENSOR_EXTERNAL_BUFFER)
    if not (table.Offset(slot) and (wanted := table.GetSlot(slot, 0, Uint32Flags))):
        return None
    for buffer in _tables(raw(model), MODEL_EXTERNAL_BUFFERS):
        if buffer.GetSlot(_slot(BUFFER_ID), 0, Uint32Flags) == wanted:
            if packing := _string(buffer, BUFFER_PACKING):
                raise UnsupportedError(f"its data is packed as {packing!r}, and armnb reads only plain weights")
            group = _tables(raw(model), MODEL_BUFFER_GROUPS)[buffer.GetSlot(_slot(BUFFER_GROUP), 0, Uint32Flags)]
            offset, length = (buffer.GetSlot(_slot(field), 0, Uint64Flags) for field in (BUFFER_OFFSET, BUFFER_LENGTH))
            return _string(group, GROUP_NAME), offset, length
    raise FileError(f"its data is in external buffer {wanted}, which the file does not list")


def block_details(quantization: Any) -> tuple[int, int, int] | None:
    """Return the tensor indices of blockwise weights' scales and zero points, and the block size.

    Return None for other weights.
    """
    if quantization is None or quantization.DetailsType() != BLOCKWISE:
        return None
    details = quantization.Details()
    if details is None or details.Offset(_slot(BLOCK_SHAPE)):
        raise UnsupportedError("its blocks have a shape of their own, and armnb takes only blocks along a row")
    fields = BLOCK_SCALES, BLOCK_ZERO_POINTS, BLOCK_SIZE
    scales, zero_points, size = (details.GetSlot(_slot(field), 0, Int32Flags) for field in fields)
    return scales, zero_points, size


def refuse_unknown_fields(options: QuickTable, kind: str) -> None:
    """Raise if an operator sets an option that is newer than armnb, because ignoring it could change the result."""
    for field in range(_field_count(kind), min(options.field_count, MOST_FIELDS)):
        if options.Offset(_slot(field)):
            name = "quant_spec" if (kind, field) == ("FullyConnectedOptions", 5) else f"number {field}"
            raise UnsupportedError(f"armnb does not know its option {name}")


@cache
def _field_count(kind: str) -> int:
    builder = Builder(0)
    import_module(f"tflite.{kind}").Start(builder)
    return len(builder.current_vtable)


def _slot(field: int) -> int:
    """Return a field's offset in its vtable. A vtable starts with two 16-bit sizes."""
    return 4 + 2 * field


def _tables(owner: Table, field: int) -> list[Table]:
    if not (place := owner.Offset(_slot(field))):
        return []
    start = owner.Vector(place)
    return [Table(owner.Bytes, owner.Indirect(start + 4 * number)) for number in range(owner.VectorLen(place))]


def _string(owner: Table, field: int) -> str:
    place = owner.Offset(_slot(field))
    return owner.String(owner.Pos + place).decode(errors="replace") if place else ""
