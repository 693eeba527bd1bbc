"""This module names the layers of each ONNX operator, and collects them into a Network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from armnb.errors import FileError, UnsupportedError, blaming
from armnb.formats.composed import RUN_COUNTER
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.messages import protos
from armnb.formats.onnx.narrow_floats import with_float32_between_layers
from armnb.formats.onnx.schema import Operator, array_of, text
from armnb.formats.onnx.scope import Scope
from armnb.formats.onnx.values import Value, mapped
from armnb.graph import (
    Assign,
    Constant,
    Input,
    Layout,
    Network,
    Node,
    Origin,
    Output,
    Tensor,
    TensorInfo,
    Variable,
    shapes,
)
from armnb.graph.limits import require_count
from armnb.graph.names import Names
from armnb.graph.node import infer_outputs
from armnb.layers import Transpose
from armnb.layers.shuffling import inverse
from armnb.optimizer.values import Values

LONGEST_NAME = 100


class Builder:
    """A Builder collects the layers of the main graph, or of a subgraph inside the scope `outer`.

    An operator's main layer gets the ONNX node's name. Helper layers add their kind to it, as in "conv1:transpose".
    """

    def __init__(
        self, graph: protos.GraphProto, operators: list[Operator], path: Path, outer: Scope | None = None
    ) -> None:
        self.values, self._path, self._outer = Values(), path, outer
        self.captured: dict[Tensor, Tensor] = {}
        """Maps each outer tensor that a subgraph reads to the subgraph input that passes it in."""
        self.iteration: Tensor | None = None
        """The input that counts the iterations, if this is the body of a loop."""
        self._initializers: dict[str, Any] = {text(tensor.name): tensor for tensor in graph.initializer}
        self._initializers |= {text(tensor.values.name): tensor for tensor in graph.sparse_initializer}
        self._named: dict[str, Value] = {}
        self._from_outside: dict[str, Value] = {}
        self._producers: dict[Tensor, Node] = {}
        self._placed: dict[Tensor, Tensor] = {}
        """Maps each constant that has been read to the output of its Constant layer."""
        self._nodes: list[Node] = []
        self._random_key: Tensor | None = None
        self._layer_names, self._output_names = Names(), Names()
        self._names = [self._layer_names.claim(_layer_name(operator, i)) for i, operator in enumerate(operators)]
        written = (name for operator in operators for name in operator.outputs)
        self._tensor_names = Names([*written, *self._initializers, *(text(value.name) for value in graph.input)])

    def has(self, name: str) -> bool:
        """Return whether the graph itself has a value of this name so far."""
        return name in self._named or name in self._initializers

    def emitter(self) -> OnnxEmitter:
        """Return an emitter for the layers of one operator."""
        return OnnxEmitter(self.values, self._producers)

    def value(self, name: str, widen: bool = False) -> Value:
        """Return the tensor or sequence of this name. With `widen`, 4-bit integers are converted to 8 bits."""
        if not self.has(name):
            return self._value_from_outside(name, widen)
        if name not in self._named:
            with blaming(f"tensor {name!r}"):
                value = array_of(self._initializers[name], self._path)
                if widen and value.dtype.name.endswith("int4"):
                    return self.emitter().constant(value.astype(value.dtype.name.replace("4", "8")), name=name)
                self._named[name] = self.emitter().constant(value, name=name)
        return self._named[name]

    def tensor(self, name: str) -> Tensor:
        """Return the tensor of this name."""
        if not isinstance(value := self.value(name), Tensor):
            raise UnsupportedError("it is a sequence, and armnb can only return tensors")
        return value

    def bind(self, name: str, value: Value) -> None:
        """Give a value this name in the graph."""
        self._named[name] = value

    def capture(self, outside: Tensor) -> Tensor:
        """Return the subgraph input that passes in an outer tensor.

        A constant needs no input, and is returned as is.
        """
        if outside.value is not None:
            return outside
        if outside not in self.captured:
            self.captured[outside] = self.add_child_input(outside.name or "captured", outside.reshaped(outside.shape))
        return self.captured[outside]

    def add_input(self, name: str, info: TensorInfo) -> None:
        """Add an input of the main graph."""
        if not name or name in self._named:
            raise FileError("its name is empty or already in use")
        self._named[name] = self._add_source(name, Input(info), Origin((name,)))

    def add_variable(self, name: str) -> None:
        """Turn an initializer of the main graph into a variable, with the initializer as its initial value."""
        initial = self.tensor(name)
        layer = Variable(initial.reshaped(initial.shape), initial=np.asarray(initial.value))
        self._named[name] = self._add_source(name, layer, Origin((name,)))

    def add_assignment(self, variable: Tensor, value: Tensor) -> None:
        """Store `value` in a variable for the next run."""
        if value.dtype != variable.dtype or not shapes.fits(value.shape, variable.sizes):
            raise FileError(f"its state {variable.name!r} is {variable}, but its next value is {value}")
        if value.quantization:
            emit = self.emitter()
            (value,) = self.add_layers(f"{variable.name}:stored", emit, [emit.plain(value)])
        name = self._layer_names.claim(f"{variable.name}:assign")
        output = Tensor(value.shape, value.dtype, name=self._output_names.claim(name))
        self._nodes.append(Node(name, Assign(variable=variable.name), (self._place(value, name),), (output,)))

    def add_child_input(self, wish: str, info: TensorInfo) -> Tensor:
        """Add an input of a subgraph. It is called `wish`, with a number added if that name is in use."""
        return self._add_source(self._tensor_names.claim(wish), Input(info))

    def add_output(self, x: Tensor, name: str, layer_name: str) -> None:
        """Make x an output called `name`."""
        x = self._place(x, "")
        output = Tensor(x.shape, x.dtype, x.quantization, name=self._output_names.claim(name))
        self._nodes.append(Node(self._layer_names.claim(layer_name), Output(), (x,), (output,), Origin((name,))))

    def random_key(self) -> Tensor:
        """Return the key for the random layers, which holds the run's number and each enclosing loop's iteration."""
        if self._random_key is None:
            self._random_key = self.capture(self._outer.random_key()) if self._outer else self._add_run_counter()
            if self.iteration:
                emit = self.emitter()
                key = emit.vector(self._random_key, emit.reshape(self.iteration, 1))
                (self._random_key,) = self.add_layers("random_key", emit, [key])
        return self._random_key

    def add_operator(self, index: int, operator: Operator, emit: OnnxEmitter, results: Sequence[Value]) -> None:
        """Name an operator's layers and add them to the graph. `results` are the operator's outputs."""
        named = [(name, value) for name, value in zip(operator.outputs, results, strict=False) if name]
        if taken := [name for name, _ in named if self.has(name)]:
            raise FileError(f"tensor {taken[0]!r} is written twice")
        file_names = {value: name for name, value in reversed(named) if isinstance(value, Tensor)}
        origin = Origin(tuple(name for name, _ in named), index, module=operator.module())
        renamed = self._add_nodes(self._names[index], emit, origin, file_names)
        for name, value in named:
            if isinstance(value, Tensor) and value.value is not None and value is not self._named.get(value.name):
                self._named[name] = replace(value, name=name)
            else:
                self._named[name] = mapped(value, lambda tensor: renamed.get(tensor, tensor))

    def add_layers(self, wish: str, emit: OnnxEmitter, results: Sequence[Tensor]) -> list[Tensor]:
        """Name and add layers that belong to no operator. Return `results` under their new names."""
        renamed = self._add_nodes(self._layer_names.claim(wish), emit, Origin(()), {})
        return [renamed.get(tensor, tensor) for tensor in results]

    def network(self, name: str, inputs: Sequence[Tensor] = ()) -> Network:
        """Return the network, without unused constants and shape arithmetic. `inputs` orders a subgraph's inputs."""
        needed: set[Tensor] = set()
        first, kept = [self._producers[tensor] for tensor in inputs], []
        for node in reversed(self._nodes):
            is_spare = self.values.is_static(node.output) or (node.origin and node.origin.part_of)
            if not is_spare or not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        nodes = dict.fromkeys([*first, *reversed(kept)])
        return with_float32_between_layers(Network.of_nodes(name, nodes))

    def _value_from_outside(self, name: str, widen: bool) -> Value:
        if name not in self._from_outside:
            if self._outer is None or (value := self._outer.value(name, widen)) is None:
                raise FileError(f"tensor {name!r} is read, but nothing writes it")
            self._from_outside[name] = mapped(value, self.capture)
        return self._from_outside[name]

    def _add_source(self, name: str, layer: Input, origin: Origin | None = None) -> Tensor:
        (info,) = infer_outputs(layer, ())
        tensor = Tensor(info.shape, info.dtype, info.quantization, name=name)
        self._keep(Node(self._layer_names.claim(name), layer, (), (tensor,), origin))
        return tensor

    def _add_run_counter(self) -> Tensor:
        start, emit = np.zeros(1, np.int64), self.emitter()
        variable = Variable(TensorInfo(start.shape, start.dtype), initial=start)
        runs = self._add_source(self._tensor_names.claim(RUN_COUNTER), variable)
        (following,) = self.add_layers(f"{runs.name}:next", emit, [emit.binary("Add", runs, 1)])
        self.add_assignment(runs, following)
        return runs

    def _add_nodes(
        self, own: str, emit: OnnxEmitter, origin: Origin, file_names: dict[Tensor, str]
    ) -> dict[Tensor, Tensor]:
        """Name and add an emitter's layers, calling the main layer `own`. Return a map from old to renamed outputs."""
        main, layouts = emit.main or next(reversed(emit.nodes), None), _layouts(emit.nodes, file_names)
        renamed: dict[Tensor, Tensor] = {}
        for node in emit.nodes:
            kind = (node.layer.variant or node.layer.type).lower()
            name = own if node is main else self._layer_names.claim(f"{own}:{kind}")
            for tensor in node.outputs:
                wish = f"{own}:result" if node is main else name
                renamed[tensor] = replace(tensor, name=file_names.get(tensor) or self._tensor_names.claim(wish))
                del self._producers[tensor]
            inputs = tuple(renamed.get(tensor) or self._place(tensor, own) for tensor in node.inputs)
            outputs = tuple(renamed[tensor] for tensor in node.outputs)
            source = origin if node is main else Origin((), origin.operator, own, origin.module)
            self._keep(Node(name, node.layer, inputs, outputs, source, layouts.get(node)))
        return renamed

    def _keep(self, node: Node) -> None:
        require_count(len(self._nodes) + 1, "layers")
        self._nodes.append(node)
        self._producers.update(dict.fromkeys(node.outputs, node))
        self.values.note(node)

    def _place(self, tensor: Tensor, reader: str) -> Tensor:
        """Return the tensor that a layer should read. For a constant, this adds its Constant layer on first use."""
        if tensor.value is None:
            return tensor
        if tensor not in self._placed:
            is_the_files = self._named.get(tensor.name) is tensor
            name = tensor.name if is_the_files else self._tensor_names.claim(f"{tensor.name or reader}:constant")
            layer = Constant(tensor.reshaped(tensor.shape), tensor.value)
            self._placed[tensor] = replace(tensor, name=name, value=layer.value)
            origin = Origin((tensor.name,) if tensor.name else ())
            self._keep(Node(self._layer_names.claim(name), layer, (), (self._placed[tensor],), origin))
        return self._placed[tensor]


def _layer_name(operator: Operator, index: int) -> str:
    name = text(operator.proto.name)
    return name if 0 < len(name) <= LONGEST_NAME else f"{text(operator.proto.op_type).lower()}_{index}"


def _layouts(nodes: list[Node], file_names: dict[Tensor, str]) -> dict[Node, Layout]:
    """Return a Layout for each node whose output is a transposed form of one of the file's tensors."""
    writers = {node.output: node for node in nodes if len(node.outputs) == 1}
    layouts = {}
    for node in nodes:
        if isinstance(node.layer, Transpose):
            (x,), order = node.inputs, node.layer.order(node.output.rank)
            if node.output in file_names and x in writers and x not in file_names:
                layouts[writers[x]] = Layout((file_names[node.output],), order)
            elif node.output not in file_names and x.name:
                layouts[node] = Layout((x.name,), inverse(order))
    return layouts
