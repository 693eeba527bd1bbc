"""This module checks the caller's data, so that a plan gets exactly the expected types, shapes and layout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armnb.errors import InputError, blaming
from armnb.graph import Array, Input, Network, Tensor, dtypes
from armnb.graph.limits import require_tensor

Inputs = Mapping[str, Any] | Sequence[Any] | Any
"""Inputs are a mapping by name, a list in the order of `net.inputs`, or a single array."""


class InputReader:
    """This class checks the values that a caller gives as a network's inputs, and converts them to arrays."""

    def __init__(self, net: Network) -> None:
        self.tensors = net.inputs
        self._names = [tensor.name for tensor in self.tensors]
        self._positions = {
            alias: self._names.index(node.output.name)
            for node in net.nodes
            if isinstance(node.layer, Input) and node.layer.alias
            for alias in (node.layer.alias, *node.layer.more_aliases)
        } | {name: position for position, name in enumerate(self._names)}

    def read(self, inputs: Inputs) -> list[Array]:
        """Return contiguous arrays of the right types, in order. An array that needs no conversion is not copied."""
        return list(map(_convert, self.tensors, self._in_order(inputs)))

    def _in_order(self, inputs: Inputs) -> list[Any]:
        if isinstance(inputs, Mapping):
            positions = [self._positions.get(name) for name in inputs]
            if set(positions) != set(range(len(self.tensors))):
                raise InputError(f"the model takes {self._described()}, but was given {list(inputs)}")
            by_position: dict[Any, Any] = {}
            for position, (name, value) in zip(positions, inputs.items(), strict=True):
                if by_position.setdefault(position, value) is not value:
                    raise InputError(f"{name!r} is another name of an input that was already given; pass it once")
            return [by_position[position] for position in range(len(self.tensors))]
        values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(self.tensors):
            raise InputError(f"the model takes {self._described()}, but was given {len(values)} values")
        return values

    def _described(self) -> str:
        return " and ".join(f"{tensor.name!r} ({tensor})" for tensor in self.tensors) or "no inputs"


def _convert(tensor: Tensor, value: Any) -> Array:
    if type(value) is np.ndarray and value.dtype == tensor.dtype and value.flags.c_contiguous and value.flags.aligned:
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"input {tensor.name!r} is not an array: {error}") from None
    if problem := _type_problem(tensor, array, has_own_type=hasattr(value, "dtype")):
        raise InputError(f"input {tensor.name!r} is {tensor}, but was given {array.dtype}{problem}")
    with blaming(f"input {tensor.name!r}"), np.errstate(all="ignore"):
        require_tensor(tensor.reshaped(array.shape))  # a broadcast array can be of any size
        return np.require(array, tensor.dtype, ["C", "A"])


def _type_problem(tensor: Tensor, array: Array, has_own_type: bool) -> str | None:
    wanted, given = tensor.dtype, array.dtype
    if wanted.kind == "c" and given.kind in "cf":
        return None
    if not dtypes.is_float(given) and given.kind not in "iub":
        return "; pass a numpy array of numbers"
    if given.name == wanted.name:
        return None
    if tensor.quantization and (dtypes.is_float(given) or given.itemsize == 1):
        return f", and it is quantized ({tensor.quantization}); pass net.inputs[i].quantize(real_values)"
    if dtypes.is_float(wanted):
        # Integer arrays are mostly pixels, which every float model wants scaled in its own way.
        is_fine = dtypes.is_float(given) or not has_own_type
        return None if is_fine else f"; scale the values as the model expects, and use .astype('{wanted}')"
    if given.kind in "iu" and wanted.kind in "iu":
        return None if np.array_equal(array.astype(wanted), array) else f" values that {wanted} cannot hold"
    return f"; convert it with .astype('{wanted}')"
