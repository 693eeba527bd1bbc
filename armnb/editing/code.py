"""This module writes a Network as readable Python. Users' text appears only inside string literals."""

import builtins
import dataclasses
import hashlib
import keyword
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from armnb.editing.seeding import Recipe
from armnb.errors import GraphError
from armnb.files import PathLike, as_path, replacing
from armnb.graph import (
    Array,
    Assign,
    Constant,
    Input,
    Layer,
    Network,
    Node,
    Output,
    Quantization,
    Tensor,
    TensorInfo,
    Variable,
)
from armnb.graph.names import Names
from armnb.graph.node import infer_outputs

MOST_INDICES = 8
RESERVED = ("armnb", "layers", "np", "net", "arrays", *dir(builtins), *keyword.kwlist)


def as_python(net: Network, folder: PathLike = ".", recipes: Mapping[str, Recipe] | None = None) -> str:
    """Return Python code that rebuilds `net` in the variable `net`. Weights go to an .npz file in `folder`."""
    writer = _Writer(net, recipes or {}, {})
    body = writer.lines()
    if writer.arrays:
        # The file is named after its content, so that it never replaces the weights of a script that was copied
        # earlier.
        digest = hashlib.sha256(repr([(key, x.shape, x.dtype) for key, x in writer.arrays.items()]).encode())
        for array in writer.arrays.values():
            digest.update(array.tobytes())
        path = as_path(folder) / f"{_identifier(net.name)}-{digest.hexdigest()[:8]}.npz"
        with replacing(path) as file:
            np.savez(file, **writer.arrays)  # type: ignore[arg-type]
        body.insert(0, f"arrays = np.load({str(path)!r})")
    return "\n".join(["import numpy as np", "", "import armnb", "from armnb import layers", "", *body, ""])


def _identifier(name: str) -> str:
    words = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[-40:].lstrip("_")
    return words if words[:1].isalpha() else f"t{words}"


class _Writer:
    def __init__(self, net: Network, recipes: Mapping[str, Recipe], arrays: dict[str, Array]) -> None:
        self.arrays, self._net = arrays, net
        self._lines: list[str] = []
        self._recipes, self._variables = recipes, dict[Tensor, str]()
        own_classes = (type(node.layer).__name__ for node in net.nodes)
        self._identifiers = Names([*RESERVED, *own_classes])
        self._by_name = {tensor.name: tensor for tensor in net.variables}
        self._names = Names(tensor.name for tensor in (*net.inputs, *net.variables))

    def lines(self) -> list[str]:
        self._lines.append(f"net = armnb.Network({self._net.name!r})")
        for node in self._net.nodes:
            line = self._line(node)  # this may first add the functions that the line calls
            self._lines.append(line)
        return self._lines

    def _function(self, child: Network) -> str:
        """Write a function that builds a network inside a layer such as If, and return the call."""
        name = self._identifiers.claim(f"make_{_identifier(child.name)}")
        body = [*_Writer(child, {}, self.arrays).lines(), "return net"]
        self._lines += [f"def {name}():", *(f"    {line}" for line in body)]
        return f"{name}()"

    def _line(self, node: Node) -> str:
        layer, tensor, operands = node.layer, node.output, [self._variables[each] for each in node.inputs]
        if isinstance(layer, Assign):
            return f"net.assign({self._variables[self._by_name[layer.variable]]}, {operands[0]})"
        if isinstance(layer, Output):
            self._names.claim(tensor.name)  # the Output layer takes this name, if it is free
            return f"net.output({operands[0]}, {tensor.name!r})"
        name = tensor.name if isinstance(layer, Input) else self._names.claim(node.name)
        stems = [name] if len(node.outputs) == 1 else [f"{name}_{place}" for place in range(len(node.outputs))]
        results = [self._identifiers.claim(_identifier(stem)) for stem in stems]
        self._variables.update(zip(node.outputs, results, strict=True))
        return f"{', '.join(results)} = {self._call(node, name, operands)}"

    def _call(self, node: Node, name: str, operands: list[str]) -> str:
        layer, tensor = node.layer, node.output
        encoding = self._keywords(
            dtype=None if tensor.dtype == "float32" else tensor.dtype.name, quantization=tensor.quantization
        )
        if isinstance(layer, Variable):
            return f"net.variable({self._array(layer.initial, name)}, {name!r}{encoding})"
        if isinstance(layer, Input):
            return f"net.input({name!r}, {tensor.shape!r}{encoding})"
        if isinstance(layer, Constant):
            values = self._recipes[node.name].code if node.name in self._recipes else self._array(layer.value, name)
            return f"net.constant({values}, {name!r}{encoding})"
        options: dict[str, Any]
        for options in (
            {},
            {"quantization": tensor.quantization},
            {"quantization": tensor.quantization, "dtype": tensor.dtype},
        ):
            if _gives_its_outputs(node, options):
                return (
                    f"net.add({', '.join([self._value(layer), *operands])}, name={name!r}{self._keywords(**options)})"
                )
        like, which = self._value(node.outputs), "outputs" if len(node.outputs) > 1 else "output"
        return f"net.attach({self._value(layer)}, [{', '.join(operands)}], {name!r}, like={like}).{which}"

    def _keywords(self, **values: Any) -> str:
        return "".join(f", {key}={self._value(value)}" for key, value in values.items() if value is not None)

    def _array(self, array: Array, name: str) -> str:
        stored = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        if 0 < array.size <= (MOST_INDICES if array.dtype.name in ("int32", "int64", "bool") else 1):
            return f"np.array({self._value(stored.tolist())}, {stored.dtype.name!r})"
        self.arrays[key := f"{_identifier(name)}_{len(self.arrays)}"] = np.require(stored, requirements="C")
        return f"arrays[{key!r}]"

    def _value(self, value: Any) -> str:
        if isinstance(value, Layer):
            return self._layer(value)
        if isinstance(value, Network):
            return self._function(value)
        if isinstance(value, TensorInfo):
            dtype = f"armnb.graph.dtypes.as_dtype({value.dtype.name!r})"
            return f"armnb.TensorInfo({value.shape!r}, {dtype}{self._keywords(quantization=value.quantization)})"
        if isinstance(value, Quantization):
            if value.axis is None:
                return f"armnb.Quantization({value.scales()!s}, {value.zero_point})"
            zero_points = self._array(value.zero_points(), "zero_points") if value.zero_points().any() else "0"
            return f"armnb.Quantization({self._array(value.scales(), 'scales')}, {zero_points}, axis={value.axis})"
        if isinstance(value, list):
            return f"[{', '.join(map(self._value, value))}]"
        if isinstance(value, tuple):
            return f"({', '.join(map(self._value, value))}{',' * (len(value) == 1)})"
        if isinstance(value, np.ndarray):
            return self._array(value, "parameter")
        if isinstance(value, np.dtype | np.generic):
            return self._value(value.name if isinstance(value, np.dtype) else value.item())
        return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)

    def _layer(self, layer: Layer) -> str:
        """Return a layer as code, with only the parameters that are not at their defaults.

        A user's own class has to be defined already.
        """
        arguments: list[str] = []
        for field in dataclasses.fields(layer):
            value = getattr(layer, field.name)
            is_repeated = isinstance(value, tuple) and field.name in ("stride", "dilation") and field.default == 1
            repeats = (1,) * len(value) if is_repeated else field.default
            if field.init and (isinstance(value, np.ndarray) or value not in (field.default, repeats)):
                is_leading = not arguments and field is dataclasses.fields(layer)[0] and value == layer.variant != ""
                keyword = "" if is_leading and not field.kw_only else f"{field.name}="
                arguments.append(keyword + self._value(value))
        return f"{'layers.' * layer.is_built_in}{type(layer).__name__}({', '.join(arguments)})"


def _gives_its_outputs(node: Node, options: Mapping[str, Any]) -> bool:
    try:
        inferred = infer_outputs(node.layer, node.inputs, **options)
    except GraphError:
        return False
    return all(map(TensorInfo.same_encoding, inferred, node.outputs))
