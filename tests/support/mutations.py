"""Seeded damage to model files: to their bytes, and to the values in their structure."""

import math
import struct
import zlib
from contextlib import suppress
from copy import deepcopy

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

import armnb
from armnb.formats.onnx.context import CONVERTERS
from armnb.graph import dtypes
from support.saved_files import HEADER, put_together, taken_apart

ATTEMPTS = 20  # at a change of structure that the format's writer takes
INTEGERS = [0, 0, 1, 1, -1, -1, 2, 3, -2, 4, 7, 8, 9, 16, 17, 64, 127, 128, -128, 255, 256, 1000, 4097, 65535, 65536]
INTEGERS += [10**6, 2**24 - 1, 2**24, 2**24 + 1, 2**30, 2**31 - 1, -(2**31), 2**31, 2**32, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    3.0,
    1e-45,
    1e-38,
    1e-20,
    1e-7,
    1e4,
    1e9,
    1e20,
    3e38,
    math.inf,
    -math.inf,
    math.nan,
]
STRANGE = [
    None,
    True,
    "",
    "x",
    2**70,
    10**400,
    1e300,
    -1.5,
    [],
    [[]],
    [None],
    [1, 2, 3],
    {},
    {"array": 0},
    {"float": "nan"},
]


def mutated(content, suffix, random, other):
    """`other` is another file of the format, from which parts may be taken."""
    for _ in range(ATTEMPTS if random.random() < 0.7 else 0):
        with suppress(TypeError, ValueError, OverflowError, AttributeError, IndexError, struct.error):  # try another
            return STRUCTURED[suffix](content, random, other)
    damaged = _damage_bytes(content, random)
    if suffix == ".armnb" and len(damaged) >= HEADER.size and random.random() < 0.9:  # get past the checksum
        struct.pack_into("<I", damaged, 12, zlib.crc32(damaged[HEADER.size :]))
    return bytes(damaged)


def _times(random):
    return range(random.choice([1, 1, 1, 2, 2, 3, 6]))


def _damage_bytes(content, random):
    damaged = bytearray(content)
    for _ in _times(random):
        at, length = random.randrange(len(damaged) or 1), random.choice([1, 4, 16, 100])
        match random.choice(["bit"] * 6 + ["byte"] * 4 + ["integer"] * 4 + ["float", "digit", "cut", "drop", "copy"]):
            case "bit" if damaged:
                damaged[at] ^= 1 << random.randrange(8)
            case "byte":
                damaged[at : at + 1] = bytes([random.choice([0, 1, 2, 127, 128, 255, random.randrange(256)])])
            case "integer":
                damaged[at - at % 4 : at - at % 4 + 4] = struct.pack("<I", random.choice(INTEGERS) % 2**32)
            case "float":
                damaged[at - at % 4 : at - at % 4 + 4] = struct.pack("<f", random.choice(FLOATS))
            case "digit":
                damaged[at : at + 1] = bytes([random.choice(b"0123456789-")])
            case "cut":
                del damaged[at:]
            case "drop":
                del damaged[at : at + length]
            case "copy":
                damaged[at : at + length] = content[random.randrange(len(content)) :][:length]
    return damaged


def _number(old, random):
    if isinstance(old, bool):
        return not old
    if isinstance(old, float):
        return random.choice([*FLOATS, -old, old * 1000, old / 1000])
    return random.choice(
        [random.choice(INTEGERS), random.choice([old - 1, old + 1, old * 2, -old, random.randrange(20)])]
    )


def _change_list(items, random):
    at = random.randrange(len(items) or 1)
    match random.choice(["drop", "repeat", "swap", "clear"]) if len(items) else "clear":
        case "drop":
            del items[at]
        case "repeat":
            items.insert(at, deepcopy(items[at]))
        case "swap":
            items.insert(0, deepcopy(items[at]))
            del items[at + 1]
        case "clear":
            del items[:]


def _change_element(data, dtype, random):
    """Small constants are shapes, axes and indices."""
    values = np.frombuffer(bytes(data), dtype).copy()
    at = random.randrange(len(values))
    with np.errstate(all="ignore"):
        values[at] = np.array(_number(values[at].item(), random)).astype(dtype)
    return values.tobytes()


def _places(value):
    """Each (container, key) in a tree of lists, dicts and plain objects. Long lists count with their ends only."""
    holder = vars(value) if hasattr(value, "__dict__") else value
    if isinstance(holder, list | dict):
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        for key in keys[-3:] if len(keys) > 8 and isinstance(holder, list) and np.isscalar(holder[0]) else keys:
            if isinstance(holder[key], np.ndarray) and key != "data":
                holder[key] = holder[key].tolist()
            yield holder, key
            yield from _places(holder[key])


def _tflite(content, random, other):
    model = schema.ModelT.InitFromPackedBuf(content)
    donors = list(_places(schema.ModelT.InitFromPackedBuf(other)))
    for _ in _times(random):
        tensor = random.choice(model.subgraphs[0].tensors) if model.subgraphs and model.subgraphs[0].tensors else None
        if random.random() < 0.3 and tensor and tensor.buffer in range(len(model.buffers)):
            dtype = {0: "f4", 2: "i4", 4: "i8"}.get(tensor.type, "u1")
            buffer = model.buffers[tensor.buffer]
            buffer.data = np.frombuffer(_change_element(buffer.data, dtype, random), np.uint8)
            continue
        holder, key = random.choice(list(_places(model)))
        if isinstance(key, str) and random.random() < 0.2:
            holder[key] = deepcopy(random.choice([None, *(h[k] for h, k in donors if k == key)]))
        elif isinstance(holder[key], list):
            _change_list(holder[key], random)
        elif key in ("builtinCode", "deprecatedBuiltinCode"):
            holder["builtinCode"], holder["deprecatedBuiltinCode"] = random.randrange(165), 0
        elif key == "shapeSignature":
            holder[key] = [random.choice([-1, size]) for size in holder["shape"]]
        else:
            holder[key] = _number(holder[key], random)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _fields(message):
    """Each (message, field) that is set, in a tree of protobuf messages."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _fields(inner)


def _onnx(content, random, other):
    model, donors = onnx.ModelProto.FromString(content), list(_fields(onnx.ModelProto.FromString(other)))
    for _ in _times(random):
        places = list(_fields(model))
        message, field = random.choice(places)
        if random.random() < 0.1:
            field = random.choice(message.DESCRIPTOR.fields)
        old = getattr(message, field.name)

        def changed(value, field=field, places=places):
            if isinstance(value, int | float):
                return _number(value, random)
            if field.name == "op_type":
                return random.choice(sorted(CONVERTERS))
            names = [name for m, f in places if f.name in ("input", "output") for name in getattr(m, f.name)]
            text = random.choice(["", "n", *(name for name in names if isinstance(name, str))])
            return text.encode() if isinstance(value, bytes) else text

        if field.name == "raw_data":
            message.raw_data = _change_element(old, {1: "f4", 6: "i4", 7: "i8"}.get(message.data_type, "u1"), random)
        elif field.is_repeated and field.message_type and random.random() < 0.4:
            old.append(
                random.choice([*old, *(item for m, f in donors if f == field for item in getattr(m, f.name))] or [0])
            )
        elif field.is_repeated and len(old) and not field.message_type and random.random() < 0.7:
            old[at] = changed(old[at := random.randrange(len(old))])
        elif field.is_repeated:
            _change_list(old, random)
        elif field.message_type or random.random() < 0.1:
            message.ClearField(field.name)
        else:
            setattr(message, field.name, changed(old))
    return model.SerializeToString()


def _saved(content, random, other):
    (description, data), donors = taken_apart(content), list(_places(taken_apart(other)[0]))
    for _ in _times(random):
        places = list(_places(description))
        numbers = [(h, k) for h, k in places if isinstance(h[k], int | float)]
        parameters = [place for h, k in places if k == "fields" for place in _places(h[k])]
        holder, key = random.choice(random.choice([places, numbers, parameters]) or places)
        old, chance = holder[key], random.random()
        if chance < 0.1:
            holder[key] = deepcopy(random.choice(STRANGE))
        elif chance < 0.15:
            del holder[key]
        elif chance < 0.25 and data:
            data = _change_element(data, random.choice(["f4", "i4"]), random)
        elif isinstance(old, int | float) and abs(old) < 2**64:
            holder[key] = _number(old, random)
        elif isinstance(old, list) and chance < 0.8:
            _change_list(old, random)
        elif choices := {"type": armnb.layers.__all__, "dtype": dtypes.NAMES}.get(key):
            holder[key] = random.choice(choices)
        else:
            holder[key] = deepcopy(random.choice([1, *(h[k] for h, k in donors + places if k == key)]))
    return put_together(description, data)


STRUCTURED = {".tflite": _tflite, ".onnx": _onnx, ".armnb": _saved}
