"""Names the layers of each operator, and collects them into a Network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from armnb.errors import FileError, blaming
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import Operator, array_of, text
from armnb.graph import Constant, Input, Layout, Network, Node, Origin, Output, Tensor, TensorInfo
from armnb.graph.limits import require_count
from armnb.graph.names import Names
from armnb.graph.node import infer_outputs
from armnb.layers import Transpose
from armnb.layers.shuffling import inverse
from armnb.optimizer.values import Values

LONGEST_NAME = 100


class Builder:
    """A layer has its node's name. Those that serve it add their kind to that, as in "conv1:transpose"."""

    def __init__(self, graph: onnx.GraphProto, operators: list[Operator], path: Path) -> None:
        self.values, self._path = Values(), path
        self._initializers: dict[str, Any] = {text(tensor.name): tensor for tensor in graph.initializer}
        self._initializers |= {text(tensor.values.name): tensor for tensor in graph.sparse_initializer}
        self._tensors: dict[str, Tensor] = {}
        self._producers: dict[Tensor, Node] = {}
        self._placed: dict[Tensor, Tensor] = {}
        """For each constant that a layer reads: the output of its own layer."""
        self._nodes: list[Node] = []
        self._layer_names, self._output_names = Names(), Names()
        self._names = [self._layer_names.claim(_layer_name(operator, i)) for i, operator in enumerate(operators)]
        written = (name for operator in operators for name in operator.outputs)
        self._tensor_names = Names([*written, *self._initializers, *(text(value.name) for value in graph.input)])

    def has(self, name: str) -> bool:
        return name in self._tensors or name in self._initializers

    def emitter(self) -> OnnxEmitter:
        return OnnxEmitter(self.values, self._producers)

    def tensor(self, name: str, widen: bool = False) -> Tensor:
        """`widen` takes 4-bit integers as 8-bit ones."""
        if name not in self._tensors:
            if name not in self._initializers:
                raise FileError(f"tensor {name!r} is read, but nothing writes it")
            with blaming(f"tensor {name!r}"):
                value = array_of(self._initializers[name], self._path)
                if widen and value.dtype.name.endswith("int4"):
                    return self.emitter().constant(value.astype(value.dtype.name.replace("4", "8")), name=name)
                self._tensors[name] = self.emitter().constant(value, name=name)
        return self._tensors[name]

    def add_input(self, name: str, info: TensorInfo) -> None:
        if not name or name in self._tensors:
            raise FileError("its name is empty or taken")
        infer_outputs(Input(info), ())
        self._tensors[name] = Tensor(info.shape, info.dtype, info.quantization, name=name)
        self._keep(Node(self._layer_names.claim(name), Input(info), (), (self._tensors[name],), Origin((name,))))

    def add_output(self, name: str, layer_name: str) -> None:
        x = self._place(self.tensor(name), "")
        output = Tensor(x.shape, x.dtype, x.quantization, name=self._output_names.claim(name))
        self._nodes.append(Node(self._layer_names.claim(layer_name), Output(), (x,), (output,), Origin((name,))))

    def add_operator(self, index: int, operator: Operator, emit: OnnxEmitter, results: Sequence[Tensor]) -> None:
        named = [(name, tensor) for name, tensor in zip(operator.outputs, results, strict=False) if name]
        if taken := [name for name, _ in named if self.has(name)]:
            raise FileError(f"tensor {taken[0]!r} is written twice")
        file_names = {tensor: name for name, tensor in reversed(named)}
        own, main = self._names[index], emit.main or next(reversed(emit.nodes), None)
        renamed: dict[Tensor, Tensor] = {}
        layouts = _layouts(emit.nodes, file_names)
        for node in emit.nodes:
            name = (
                own
                if node is main
                else self._layer_names.claim(f"{own}:{(node.layer.variant or node.layer.type).lower()}")
            )
            for tensor in node.outputs:
                wish = f"{own}:result" if node is main else name
                renamed[tensor] = replace(tensor, name=file_names.get(tensor) or self._tensor_names.claim(wish))
                del self._producers[tensor]
            inputs = tuple(renamed.get(tensor) or self._place(tensor, own) for tensor in node.inputs)
            origin = Origin(tuple(name for name, _ in named), index) if node is main else Origin((), index, own)
            self._keep(
                Node(name, node.layer, inputs, tuple(renamed[t] for t in node.outputs), origin, layouts.get(node))
            )
        for name, tensor in named:
            is_new_constant = tensor.value is not None and tensor is not self._tensors.get(tensor.name)
            self._tensors[name] = replace(tensor, name=name) if is_new_constant else renamed.get(tensor, tensor)

    def network(self, name: str) -> Network:
        """Without the shape arithmetic and the constants that turned out not to be needed."""
        needed: set[Tensor] = set()
        kept = []
        for node in reversed(self._nodes):
            is_spare = self.values.is_static(node.output) or (node.origin and node.origin.part_of)
            if not is_spare or not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        return Network.of_nodes(name, reversed(kept))

    def _keep(self, node: Node) -> None:
        require_count(len(self._nodes) + 1, "layers")
        self._nodes.append(node)
        self._producers.update(dict.fromkeys(node.outputs, node))
        self.values.note(node)

    def _place(self, tensor: Tensor, reader: str) -> Tensor:
        """A constant gets its layer when it is first read."""
        if tensor.value is None:
            return tensor
        if tensor not in self._placed:
            is_the_files = self._tensors.get(tensor.name) is tensor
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
    """Which of the operator's inner tensors are tensors of the file, only transposed."""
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
