"""This module builds the Network for a TFLite file, and maps the file's tensors to the network's tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnb.errors import FileError, UnsupportedError, blaming
from armnb.formats.composed import RUN_COUNTER
from armnb.formats.tflite.schema import File
from armnb.graph import Array, Constant, Input, Layer, Network, Node, Origin, Output, Tensor, TensorInfo, Variable
from armnb.graph.limits import require_memory, require_tensor, spend
from armnb.graph.names import Names
from armnb.graph.node import describe
from armnb.layers import ElementwiseBinary, Reinterpret
from armnb.optimizer.values import Values

LONGEST_NAME = 32


class Target:
    """A Target is a Network under construction. Several subgraphs can add their layers to the same Target."""

    def __init__(self, name: str) -> None:
        self.net, self.values = Network(name), Values()
        self.layer_names, self.tensor_names = Names(), Names()
        self.writers: dict[Tensor, Node] = {}

    def add_input(self, wish: str, info: TensorInfo) -> Tensor:
        """Add an input of a child network. It is called `wish`, with a number added if that name is in use."""
        layer, names = Input(info.reshaped(info.shape)), [self.tensor_names.claim(wish)]
        node = self.net.attach(layer, [], self.layer_names.claim("input"), tensor_names=names)
        self.writers[node.output] = node
        return node.output

    def with_outputs(self, results: Sequence[Tensor]) -> Network:
        """Return the child network, with these tensors as its outputs, and only the layers that they need."""
        needed, kept = set(results), []
        for node in reversed(self.net.nodes):
            if isinstance(node.layer, Input) or not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        child = Network.of_nodes(self.net.name, reversed(kept))
        for number, x in enumerate(results):
            child.attach(Output(), [x], self.layer_names.claim(f"output_{number}"))
        return child


class Builder:
    """A Builder adds one subgraph's layers to `target`.

    For a subgraph that another subgraph calls, `depth` is the nesting level and `prefix` goes before its names.
    """

    def __init__(self, file: File, target: Target, prefix: str = "", depth: int = 0) -> None:
        self.file, self.target, self.prefix, self.depth = file, target, prefix, depth
        self.net, self.values = target.net, target.values
        self.tensors: dict[int, Tensor] = {}
        self.decoded: dict[int, Array] = {}
        """The constants that were dequantized or densified while loading, by tensor index."""
        self.handles: dict[int, str] = {}
        """The name of the resource variable that each handle tensor refers to."""
        self.variables: dict[int | str, Tensor] = {}
        """Each variable's value at the start of a run, by tensor index or resource name."""
        self.assigned: dict[int | str, Tensor] = {}
        self.layer_names, self._tensor_names = target.layer_names, target.tensor_names
        # Files may repeat or omit names. Inputs and outputs are named first, so that they keep their own names.
        self.names = {
            index: self._tensor_names.claim(prefix + (file.tensor_names[index] or f"tensor_{index}"))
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
        """Return the tensor that a variable holds at this point of the run. By default it starts as real zeros."""
        if key not in self.variables:
            self.require_main_graph()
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

    def require_main_graph(self) -> None:
        """Raise an UnsupportedError in a called subgraph, because armnb keeps state only in the main graph."""
        if self.depth:
            raise UnsupportedError("it has state or draws random numbers, which armnb does only in the main graph")

    def random_key(self) -> Tensor:
        """Return the key of the random layers, which is the number of the run."""
        if RUN_COUNTER not in self.variables:
            info = TensorInfo((1,), np.dtype("int64"))
            operands = [self.variable(RUN_COUNTER, info), self.attach(constant(info, np.ones(1)), [], "one", ())]
            self.assigned[RUN_COUNTER] = self.attach(ElementwiseBinary("Add"), operands, f"{RUN_COUNTER}_next", ())
        return self.variables[RUN_COUNTER]

    def labelled(self, x: Tensor, like: TensorInfo) -> Tensor:
        """Return x with the same stored values, but with `like`'s quantization."""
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
        """Return the network's tensor for the file's. A constant is added when it is first read."""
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
        has_more: bool = False,
        has_one_output: bool = False,
        **encoding: Any,
    ) -> tuple[Tensor, ...]:
        """Add a layer whose outputs are the file's tensors `indices`.

        With `has_more`, the layer has further outputs that the file lacks, and they are named after the layer.
        `has_one_output` saves applying the shape rule an extra time, only to count the outputs.
        """
        name, tensor_names = self.layer_names.claim(name), [self.names[index] for index in indices]
        if has_one_output and not indices:
            tensor_names = [self._tensor_names.claim(name)]
        elif has_more or not indices:
            with blaming(describe(name, layer)):
                inferred = layer.infer(*inputs)
            count = len(inferred) if isinstance(inferred, tuple) else 1
            tensor_names += [self._tensor_names.claim(name) for _ in range(count - len(indices))]
        # Profiles take an operator's index to refer to the main graph, so it is left out in a subgraph.
        origin = Origin(tuple(self.file.tensor_names[index] for index in indices), None if self.depth else operator)
        node = self.net.attach(layer, inputs, name, tensor_names=tensor_names, origin=origin, **encoding)
        self.tensors.update(zip(indices, node.outputs, strict=False))
        self.target.writers.update(dict.fromkeys(node.outputs, node))
        self.values.note(node)
        return node.outputs

    def rename_written(self, indices: tuple[int, ...]) -> None:
        """Give new names to the tensors that a failed converter has written, so that a StandIn can write them again."""
        for index in indices:
            if self.tensors.pop(index, None):
                self.names[index] = self._tensor_names.claim(self.names[index])

    def _short_name(self, index: int, otherwise: str) -> str:
        return self.names[index] if len(self.names[index]) <= LONGEST_NAME else otherwise


def constant(info: TensorInfo, value: Array) -> Constant:
    spend(value.size * info.dtype.itemsize, "a constant")
    return Constant(info.reshaped(value.shape), value.astype(info.dtype, copy=False))
