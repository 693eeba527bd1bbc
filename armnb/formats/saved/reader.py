"""This module builds a Network from a saved file. Each layer goes through the same checks as a user's layer."""

import math
import reprlib
from typing import Any

from armnb.errors import Error, FileError, UnsupportedError, blaming
from armnb.formats.saved import container
from armnb.formats.saved.classes import UnknownLayer, find_class
from armnb.formats.saved.typed import construct, expect
from armnb.graph import (
    Array,
    Layer,
    Layout,
    Network,
    Node,
    Origin,
    Output,
    Quantization,
    Tensor,
    TensorInfo,
    dtypes,
    shapes,
)
from armnb.graph.limits import require_count
from armnb.layers import StandIn

DEEPEST_VALUE = 48


def read_saved(content: Array, strict: bool) -> Network:
    description, data = container.read(content)
    reader = _Reader(description, data)
    net = reader.network(description)
    if strict and reader.unknown:
        raise UnsupportedError(
            f"it has layers of classes that are not defined here: {', '.join(sorted(reader.unknown))}. Define or "
            "import them first if they are yours, upgrade armnb if they are armnb's, or load the file with "
            "strict=False"
        )
    return net


def _get(entry: Any, key: str, hint: Any, default: Any = ...) -> Any:
    if type(entry) is not dict or (key not in entry and default is ...):
        raise FileError(f"{key!r} is missing from {reprlib.repr(entry)}")
    return expect(entry[key], hint, repr(key)) if key in entry else default


def _at(table: list[Any], position: Any, what: str) -> Any:
    if type(position) is not int or not 0 <= position < len(table):
        raise FileError(f"there is no {what} {reprlib.repr(position)}; the file has {len(table)}")
    return table[position]


def _shape(entry: Any) -> shapes.Shape:
    return shapes.as_shape(_get(entry, "shape", list))


def _dtype(name: Any) -> dtypes.DType:
    if name not in dtypes.NAMES:
        raise FileError(f"{reprlib.repr(name)} is not a data type")
    return dtypes.as_dtype(name)


def _arrays(entries: list[Any], data: Array) -> list[Array]:
    """Return the file's arrays. They are stored one after another, so they cannot overlap."""
    arrays, start = [], 0
    for number, entry in enumerate(entries):
        with blaming(f"array {number}"):
            shape, dtype = shapes.sizes(_shape(entry)), _dtype(_get(entry, "dtype", str))
            stored = data[start : start + (size := math.prod(shape) * dtype.itemsize)]
            if len(stored) != size:
                raise FileError(f"{dtype} {list(shape)} is {size:,} bytes, but only {len(stored):,} are left")
            try:
                arrays.append(stored.view(dtype).reshape(shape))
            except ValueError:
                raise FileError(f"no array can have the shape {reprlib.repr(shape)}") from None
        start += size + container.padding(size)
    if start != len(data):
        raise FileError(f"its arrays are {start:,} bytes, but its data is {len(data):,}")
    return arrays


def _check_layout(node: Node) -> None:
    if node.layout:
        axes = sorted(node.layout.permutation)
        if len(node.layout.names) != len(node.outputs) or any(axes != [*range(t.rank)] for t in node.outputs):
            raise FileError(f"{node}: its layout does not fit its outputs")


class _Reader:
    def __init__(self, description: Any, data: Array) -> None:
        self.unknown: set[str] = set()
        self._layer_count = 0
        self._arrays = _arrays(_get(description, "arrays", list), data)
        self._quantizations: list[Quantization] = []
        for entry in _get(description, "quantizations", list):
            hint = tuple[float | tuple[float, ...], int | tuple[int, ...], int | None]
            self._quantizations.append(Quantization(*expect(self._value(entry), hint, "a quantization")))

    def network(self, description: Any, depth: int = 0) -> Network:
        """Return the file's network, or the child network of an If or a Loop."""
        net, entries = Network(_get(description, "name", str)), _get(description, "layers", list)
        self._layer_count += len(entries)
        require_count(self._layer_count, "layers")
        tensors: dict[str, Tensor] = {}
        for entry in entries:
            name = _get(entry, "name", str)
            with blaming(f"layer {name!r}"):
                layer, inputs, details = self._node(entry, tensors, depth)
            node = net.attach(layer, inputs, name, **details)
            _check_layout(node)
            if not isinstance(layer, Output):
                tensors.update((tensor.name, tensor) for tensor in node.outputs)
        return net

    def _node(self, entry: Any, tensors: dict[str, Tensor], depth: int) -> tuple[Layer, list[Tensor], dict[str, Any]]:
        """Return a layer, its operands, and the other arguments of `Network.attach`."""
        names = expect(tuple(_get(entry, "inputs", list)), tuple[str, ...], "its inputs")
        if missing := [name for name in names if name not in tensors]:
            raise FileError(f"it reads the tensor {missing[0]!r}, which no layer before it writes")
        outputs = _get(entry, "outputs", list)
        if not (infos := tuple(map(self._info, outputs))):
            raise FileError("it has no output")
        try:
            layer = self._layer(_get(entry, "layer", dict), depth)
        except UnknownLayer as error:
            self.unknown.add(str(error))
            layer = StandIn(str(error), infos, "its class was not defined when the file was loaded")
        details = {
            "like": infos,
            "tensor_names": [_get(output, "name", str) for output in outputs],
            "merged": expect(tuple(_get(entry, "merged", list, ())), tuple[str, ...], "'merged'"),
        }
        for key, kind in ("origin", Origin), ("layout", Layout):
            if key in entry:
                details[key] = construct(kind, self._fields(_get(entry, key, dict)))
        return layer, [tensors[name] for name in names], details

    def _layer(self, entry: Any, depth: int = 0) -> Layer:
        module = _get(entry, "module", str, None)
        kind = find_class(_get(entry, "type", str), module)
        values = self._fields(_get(entry, "fields", dict), depth)
        if module is None:
            return construct(kind, values)
        try:
            return kind(**values)
        except Error:
            raise
        except Exception as error:
            raise FileError(f"the class {kind.__name__} does not take the saved fields: {error}") from error

    def _fields(self, entry: dict[str, Any], depth: int = 0) -> dict[str, Any]:
        return {name: self._value(value, depth + 1) for name, value in entry.items()}

    def _value(self, value: Any, depth: int = 0) -> Any:
        if depth > DEEPEST_VALUE:
            raise FileError(f"a value is nested more than {DEEPEST_VALUE} deep")
        match value:
            case list():
                return tuple(self._value(item, depth + 1) for item in value)
            case {"float": "inf" | "-inf" | "nan" as word}:
                return float(word)
            case {"list": list(items)}:
                return list(self._value(items, depth))
            case {"dict": list(items)}:
                try:
                    return dict(self._value(items, depth))
                except (TypeError, ValueError):
                    raise FileError(f"{reprlib.repr(items)} are not the items of a dict") from None
            case {"array": position}:
                return _at(self._arrays, position, "array")
            case {"scalar": position}:
                return _at(self._arrays, position, "array")[()]
            case {"dtype": str(name)}:
                return _dtype(name)
            case {"quantization": position}:
                return _at(self._quantizations, position, "quantization")
            case {"tensor": entry}:
                return self._info(entry)
            case {"layer": entry}:
                return self._layer(entry, depth)
            case {"network": entry}:
                return self.network(entry, depth)
            case dict():
                raise FileError(f"{reprlib.repr(value)} is not a kind of value that armnb saves")
        return value

    def _info(self, entry: Any) -> TensorInfo:
        position = _get(entry, "quantization", int, None)
        quantization = None if position is None else _at(self._quantizations, position, "quantization")
        return TensorInfo(_shape(entry), _dtype(_get(entry, "dtype", str)), quantization)
