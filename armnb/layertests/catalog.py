"""This module keeps the layer tests by name: the built-in cases, and the cases that a user registers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from armnb.errors import Error, InputError, blaming, did_you_mean
from armnb.graph import Array, Constant, Input, Network, Node, Output
from armnb.runtime import compile
from armnb.runtime.inputs import InputReader, Inputs
from armnb.runtime.samples import sample_inputs


@dataclass(frozen=True, repr=False)
class Case:
    """A Case is one layer test.

    It holds a `network`, its `inputs` and its `expected` outputs. Both are dicts of stored values, by tensor name.
    """

    name: str
    network: Network
    inputs: dict[str, Array]
    expected: dict[str, Array]
    dtype: str
    """The data type that the case tests."""
    tolerance: float | None = None
    """The error allowed, in steps for a quantized output. None means the default for the output's type."""

    @property
    def nodes(self) -> list[Node]:
        """Return the layers under test."""
        return [node for node in self.network.nodes if not isinstance(node.layer, Input | Constant | Output)]

    @property
    def layer(self) -> str:
        """Return the types of the layers under test, joined by "+"."""
        return "+".join(dict.fromkeys(node.layer.type for node in self.nodes))

    def __repr__(self) -> str:
        return f"<Case {self.name}: {self.layer} in {self.dtype}>"


class Maker(NamedTuple):
    """A Maker makes one case when it is needed.

    Making every case would take seconds, so the layer type and data type that a listing shows are stored here.
    """

    layer: str
    dtype: str
    make: Callable[[], Case]


BUILT_IN: dict[str, Maker] = {}
_registered: dict[str, Case] = {}


@cache
def _built_in() -> dict[str, Maker]:
    import_module("armnb.layertests.cases")
    return BUILT_IN


def names(pattern: str = "*") -> list[str]:
    """Return the names of the cases that match a pattern such as "Less*Uint8*", in any letter case.

    Braces give choices, as in "Div*{Int8,Uint8}Test". If nothing matches, the result is the names that contain the
    pattern as plain text.
    """
    every, wanted = [*_built_in(), *_registered], str(pattern).lower()
    parts = [part.split(",") if place % 2 else [part] for place, part in enumerate(re.split(r"{([^{}]*)}", wanted))]
    patterns = list(map("".join, product(*parts)))
    if found := [n for n in every if n.lower() == wanted or any(fnmatchcase(n.lower(), each) for each in patterns)]:
        return found
    return [name for name in every if wanted in name.lower()]


def listing() -> list[tuple[str, str, str]]:
    """Return each case's name, layer and type."""
    entries: dict[str, Maker | Case] = {**_built_in(), **_registered}
    return [(name, entry.layer, entry.dtype) for name, entry in entries.items()]


def case(name: str) -> Case:
    """Return the case of this name. Its arrays are copies, which you may change."""
    if name in _built_in():
        return _built_in()[name].make()
    if found := _registered.get(name):
        inputs, expected = (
            {key: array.copy() for key, array in side.items()} for side in (found.inputs, found.expected)
        )
        return Case(name, found.network, inputs, expected, found.dtype, found.tolerance)
    raise no_such_case(name)


def no_such_case(name: str) -> Error:
    hint = did_you_mean(name, names(), "armnb.layertests.names() lists them")
    return Error(f"no layer test matches {name!r}; {hint}")


def register(name: str, network: Network, inputs: Inputs, expected: Any = None, tolerance: float | None = None) -> Case:
    """Add a case of your own, or replace a case that you added. Give `inputs` and `expected` as for `Model.run`.

    Without `expected`, CpuRef's results count as right. Such a case can test any backend except CpuRef itself.
    """
    if not isinstance(name, str) or not name or name in _built_in():
        raise Error(f"a case needs a name that no built-in one has, not {name!r}")
    if not isinstance(network, Network) or not network.outputs:
        raise Error("a case needs a Network with an output")
    with blaming(f"case {name}"):
        arrays = {
            t.name: array.copy() for t, array in zip(network.inputs, InputReader(network).read(inputs), strict=True)
        }
        network = Network.of_nodes(network.name, network.specialized({k: v.shape for k, v in arrays.items()}).nodes)
        expected = compile(network, "CpuRef", optimize=False).run(arrays) if expected is None else expected
        results = _expected_arrays(network, expected)
    _registered[name] = Case(
        name, network, arrays, results, (network.inputs or network.outputs)[0].dtype.name, tolerance
    )
    return case(name)


def register_layer(
    net: Network, first: str, last: str | None = None, inputs: Inputs | None = None, name: str | None = None
) -> Case:
    """Add a case made of `net.extract(first, last)`, and return it.

    The case's inputs are the values that reach those layers when the whole network runs on `inputs`, which default to
    random data. CpuRef gives the expected results.
    """
    part = net.extract(first, last)
    before = Network.of_nodes(net.name, (node for node in net.nodes if not isinstance(node.layer, Output)))
    tensors = {tensor.name: tensor for node in before.nodes for tensor in node.outputs}
    for tensor in part.inputs:
        before.output(tensors[tensor.name])
    operands = compile(before).run(sample_inputs(net) if inputs is None else inputs) if part.inputs else {}
    return register(name or part.name, part, operands)


def _expected_arrays(network: Network, expected: Any) -> dict[str, Array]:
    outputs = {tensor.name: tensor for tensor in network.outputs}
    if not isinstance(expected, Mapping):
        is_list = isinstance(expected, list | tuple) and (
            len(outputs) > 1 or np.shape(expected) != network.outputs[0].shape
        )
        values = list(expected) if is_list else [expected]
        expected = dict(zip(outputs, values, strict=True)) if len(values) == len(outputs) else {}
    if set(expected) != set(outputs):
        raise InputError(f"expected needs an array for each of the outputs {list(outputs)}")
    arrays = {name: np.asarray(expected[name]) for name in outputs}
    for name, tensor in outputs.items():
        if arrays[name].shape != tensor.shape or arrays[name].dtype.kind in "OSU":
            raise InputError(
                f"output {name!r} is {tensor}, but expected= gives {arrays[name].dtype} {list(arrays[name].shape)}"
            )
    return {
        name: outputs[name].quantize(a) if a.dtype.kind == "f" else a.astype(outputs[name].dtype)
        for name, a in arrays.items()
    }
