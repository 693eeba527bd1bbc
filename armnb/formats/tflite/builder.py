"""The growing Network, and which of its tensors stand for the file's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from armnb.errors import FileError
from armnb.formats.tflite.schema import File
from armnb.graph import Array, Constant, Input, Layer, Network, Origin, Output, Tensor, TensorInfo, Variable
from armnb.graph.limits import require_memory, require_tensor, spend
from armnb.graph.names import Names
from armnb.layers import Reinterpret
from armnb.optimizer.values import Values

LONGEST_NAME = 32


class Builder:
    def __init__(self, file: File, net: Network) -> None:
        self.file, self.net = file, net
        self.tensors: dict[int, Tensor] = {}
        self.decoded: dict[int, Array] = {}
        """Constants that the file stores in a smaller type and converts when it runs."""
        self.values = Values()
        self.handles: dict[int, str] = {}
        """The resource variable that each handle stands for."""
        self.variables: dict[int | str, Tensor] = {}
        """By tensor index or resource name: the state at the start of a run."""
        self.assigned: dict[int | str, Tensor] = {}
        self.layer_names, self._tensor_names = Names(), Names()
        # Files may repeat or omit names. Inputs and outputs get the first claim on theirs.
        self.names = {
            index: self._tensor_names.claim(file.tensor_names[index] or f"tensor_{index}")
            for index in dict.fromkeys([*file.inputs, *file.outputs, *range(len(file.tensor_names))])
        }

    def add_inputs(self, describe: Callable[[int], TensorInfo]) -> None:
        aliases = self.file.signature_names("Inputs")
        for index in dict.fromkeys(self.file.inputs):
            first, *others = aliases.get(index, [None])
            layer = Input(describe(index), first, self.file.saved_shape(index), more_aliases=tuple(others))
            self.attach(layer, [], self._short_name(index, "input"), (index,))

    def add_outputs(self) -> None:
        aliases, names = self.file.signature_names("Outputs"), Names()
        for number, index in enumerate(self.file.outputs):
            tensor = self.tensor(index, f"constant_{index}")
            name = self.layer_names.claim("output" if len(self.file.outputs) == 1 else f"output_{number}")
            origin, tensor_names = Origin((self.file.tensor_names[index],)), [names.claim(self.names[index])]
            first, *others = aliases.pop(index, [None])
            layer = Output(first, more_aliases=tuple(others))
            self.net.attach(layer, [tensor], name, tensor_names=tensor_names, origin=origin)
        for key, variable in self.variables.items():
            if value := self.assigned.get(key):
                self.net.assign(variable, self.labelled(value, variable))

    def variable(self, key: int | str, info: TensorInfo, initial: Array | None = None) -> Tensor:
        """What a variable holds at this point of the run. Unless told otherwise, it starts as real zeros."""
        if key not in self.variables:
            require_tensor(info)
            require_memory(info.nbytes, "its state")
            initial = np.full(info.sizes, info.quantize(0)) if initial is None else initial
            name = self._short_name(key, "state") if isinstance(key, int) else key or "state"
            layer, indices = (
                Variable(info, initial=constant(info, initial).value),
                (key,) if isinstance(key, int) else (),
            )
            self.variables[key] = self.attach(layer, [], name, indices)
        return self.assigned.get(key, self.variables[key])

    def labelled(self, x: Tensor, like: TensorInfo) -> Tensor:
        """The same stored values, with `like`'s quantization."""
        return (
            x
            if x.quantization == like.quantization
            else self.attach(Reinterpret(like.quantization), [x], "relabel", ())
        )

    def value(self, index: int) -> Array | None:
        if index in self.tensors:
            return self.values.value(self.tensors[index])
        return self.decoded[index] if index in self.decoded else self.file.value(index)

    def tensor(self, index: int, name_if_constant: str) -> Tensor:
        """The network's tensor for the file's. A constant is added when it is first read."""
        if self.file.is_variable(index) and (index in self.variables or index not in self.tensors):
            return self.variable(index, self.file.info(index).reshaped(self.file.saved_shape(index)))
        if index not in self.tensors:
            if (value := self.value(index)) is None:
                raise FileError(f"tensor {self.names[index]!r} is read before anything writes it")
            self.attach(constant(self.file.info(index), value), [], name_if_constant, (index,))
        return self.tensors[index]

    def attach(
        self,
        layer: Layer,
        inputs: list[Tensor],
        name: str,
        indices: tuple[int, ...],
        operator: int | None = None,
        **encoding: Any,
    ) -> Tensor:
        return self.attach_all(layer, inputs, name, indices, operator, **encoding)[0]

    def attach_all(
        self,
        layer: Layer,
        inputs: list[Tensor],
        name: str,
        indices: tuple[int, ...],
        operator: int | None,
        own: int = 0,
        **encoding: Any,
    ) -> tuple[Tensor, ...]:
        """Add a layer whose outputs are the file's tensors `indices`, then `own` of ours; one at least."""
        name = self.layer_names.claim(name)
        tensor_names = [self.names[index] for index in indices]
        tensor_names += [self._tensor_names.claim(name) for _ in range(own or not indices)]
        origin = Origin(tuple(self.file.tensor_names[index] for index in indices), operator)
        node = self.net.attach(layer, inputs, name, tensor_names=tensor_names, origin=origin, **encoding)
        self.tensors.update(zip(indices, node.outputs, strict=False))
        self.values.note(node)
        return node.outputs

    def rename_written(self, indices: tuple[int, ...]) -> None:
        """Free the file's tensors that a converter wrote before it gave up, so that a StandIn can write them."""
        for index in indices:
            if self.tensors.pop(index, None):
                self.names[index] = self._tensor_names.claim(self.names[index])

    def _short_name(self, index: int, otherwise: str) -> str:
        return self.names[index] if len(self.names[index]) <= LONGEST_NAME else otherwise


def constant(info: TensorInfo, value: Array) -> Constant:
    spend(value.size * info.dtype.itemsize, "a constant")
    return Constant(info.reshaped(value.shape), value.astype(info.dtype, copy=False))
