"""This module reads and writes the bytes of a saved file: a header, a description in JSON, and the arrays' elements."""

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from armnb.errors import FileError
from armnb.formats import SAVED_MAGIC
from armnb.graph import Array
from armnb.graph.limits import require_memory

VERSION = 1
HEADER = struct.Struct("<8sIIQQ")
"""The header: magic bytes, version, CRC-32 of everything after the header, description size and data size."""
ALIGNMENT = 64
PARSED_SIZE = 32  # the most bytes of Python objects that a byte of JSON becomes


def padding(size: int) -> int:
    return -size % ALIGNMENT


def write(file: BinaryIO, description: dict[str, Any], arrays: Sequence[Array]) -> None:
    text = json.dumps(description, separators=(",", ":"), allow_nan=False).encode("ascii")
    pieces = [memoryview(text + b" " * padding(HEADER.size + len(text)))]
    for array in arrays:
        pieces += [array.ravel().view(np.uint8).data, memoryview(bytes(padding(array.nbytes)))]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    file.write(HEADER.pack(SAVED_MAGIC, VERSION, checksum, len(pieces[0]), sum(map(len, pieces[1:]))))
    file.writelines(pieces)


def read(content: Array) -> tuple[Any, Array]:
    """Return the description, and the bytes of all arrays."""
    if len(content) < HEADER.size:
        raise FileError(f"it is cut short, after {len(content)} bytes; copy it again")
    _, version, checksum, text_size, data_size = HEADER.unpack_from(content.data)
    if version > VERSION:
        raise FileError(
            f"it has format version {version}, and this armnb reads up to version {VERSION}; upgrade armnb to load it"
        )
    if len(content) != (size := HEADER.size + text_size + data_size):
        fault = "cut short" if len(content) < size else "damaged"
        raise FileError(f"it is {fault}: it has {len(content):,} bytes, and its header says {size:,}; copy it again")
    body = content[HEADER.size :]
    if not version or zlib.crc32(body.data) != checksum:
        raise FileError("it is damaged: its header does not match its content; copy it again")
    require_memory(PARSED_SIZE * text_size, "its description")
    try:
        return json.loads(body[:text_size].tobytes()), body[text_size:]
    except (ValueError, RecursionError) as error:
        raise FileError(f"its description is not JSON: {error}") from None
