"""This module writes a Network in armnb's own format."""

import math
from dataclasses import asdict, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from armnb.errors import UnsupportedError, blaming
from armnb.files import PathLike, replacing
from armnb.formats.saved import container
from armnb.formats.saved.typed import parameters
from armnb.graph import Array, Layer, Network, Node, Quantization, TensorInfo, dtypes

SAVABLE = (
    "None, numbers, strings, arrays, dtypes, Quantization, TensorInfo, layers, Networks, "
    "and tuples, lists or dicts of them"
)


def save(net: Network, path: PathLike) -> None:
    writer = _Writer()
    layers = [writer.node(node) for node in net.nodes]
    description = {
        "name": net.name,
        "arrays": [{"dtype": array.dtype.name, "shape": array.shape} for array in writer.arrays],
        "quantizations": [[each.scale, each.zero_point, each.axis] for each in writer.quantizations],
        "layers": layers,
    }
    with replacing(path) as file:
        container.write(file, description, writer.arrays)


class _Writer:
    """A _Writer converts values to JSON. Each array and quantization is stored once in a table, and cited by index."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.quantizations: dict[Quantization, int] = {}
        self._array_positions: dict[int, int] = {}

    def node(self, node: Node) -> dict[str, Any]:
        with blaming(f"cannot save {node}"):
            entry = {
                "name": node.name,
                "layer": self._layer(node.layer),
                "inputs": [tensor.name for tensor in node.inputs],
                "outputs": [{"name": tensor.name, **self._info(tensor)} for tensor in node.outputs],
            }
        history = {
            "origin": node.origin and asdict(node.origin),
            "layout": node.layout and asdict(node.layout),
            "merged": node.merged,
        }
        return entry | {key: value for key, value in history.items() if value}

    def _layer(self, layer: Layer) -> dict[str, Any]:
        kind: type = type(layer)
        values = {field.name: getattr(layer, field.name) for field in fields(layer) if field.init}
        if layer.is_built_in:
            hints = parameters(kind)
            values = {name: bool(value) if hints[name] is bool else _plain(value) for name, value in values.items()}
        elif "__dataclass_fields__" not in vars(kind) and (lost := vars(layer).keys() - {f.name for f in fields(kind)}):
            raise UnsupportedError(
                f"only dataclass fields are saved, and {min(lost)} is not one; make the class a frozen dataclass"
            )
        entry: dict[str, Any] = {"type": kind.__name__, "fields": {}}
        for name, value in values.items():
            with blaming(f"its field {name}"):
                entry["fields"][name] = self._value(value)
        return entry if layer.is_built_in else entry | {"module": kind.__module__}

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is tuple:
            return [self._value(item) for item in value]
        if kind is list:
            return {"list": self._value(tuple(value))}
        if kind is dict:
            return {"dict": self._value(tuple(value.items()))}
        if kind is np.ndarray or isinstance(value, np.generic):
            return {"array" if kind is np.ndarray else "scalar": self._array(np.asarray(value))}
        if isinstance(value, np.dtype):
            return {"dtype": dtypes.as_dtype(value).name}
        if isinstance(value, Quantization):
            return {"quantization": self._quantization(value)}
        if isinstance(value, TensorInfo):
            return {"tensor": self._info(value)}
        if isinstance(value, Layer):
            return {"layer": self._layer(value)}
        if isinstance(value, Network):
            return {"network": {"name": value.name, "layers": [self.node(node) for node in value.nodes]}}
        raise UnsupportedError(f"it holds a {kind.__name__}, and a file can hold only {SAVABLE}")

    def _info(self, info: TensorInfo) -> dict[str, Any]:
        entry = {"dtype": info.dtype.name, "shape": info.shape}
        return entry | {"quantization": self._quantization(info.quantization)} if info.quantization else entry

    def _quantization(self, quantization: Quantization) -> int:
        return self.quantizations.setdefault(quantization, len(self.quantizations))

    def _array(self, array: Array) -> int:
        array = array.astype(dtypes.as_dtype(array.dtype), copy=False)
        if id(array) not in self._array_positions:
            self._array_positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._array_positions[id(array)]


def _plain(value: Any) -> Any:
    """Return a layer's parameter in Python's own types.

    The built-in layers also accept numpy numbers, and treat them like Python numbers.
    """
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value) if isinstance(value, str) else value
    return int(value) if isinstance(value, Integral) else float(value)
