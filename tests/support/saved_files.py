"""`.armnb` files taken apart and put together, by the layout that docs/files.md gives."""

import json
import struct
import zlib
from dataclasses import fields, is_dataclass

import numpy as np

import armnb

HEADER = struct.Struct("<8sIIQQ")


def taken_apart(content):
    """The description and the data."""
    size = HEADER.unpack_from(content)[3]
    return json.loads(content[HEADER.size :][:size]), content[HEADER.size + size :]


def put_together(description, data, version=1):
    text = description if isinstance(description, bytes) else json.dumps(description).encode()
    text += b" " * (-(HEADER.size + len(text)) % 64)
    return HEADER.pack(b"\x89armnb\r\n", version, zlib.crc32(text + data), len(text), len(data)) + text + data


def contents(value):
    """All that a network holds, in a form that == compares."""
    if isinstance(value, armnb.Network):
        return value.name, contents(value.nodes)
    if is_dataclass(value):
        return type(value), {field.name: contents(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return type(value)(map(contents, value)) if isinstance(value, tuple | list) else value
