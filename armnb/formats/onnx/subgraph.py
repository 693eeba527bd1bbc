"""This module converts the subgraphs that an ONNX If, Loop or Scan holds as attributes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from armnb.errors import FileError, blaming
from armnb.formats.onnx.builder import Builder
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.messages import protos
from armnb.formats.onnx.schema import Operator, array_of, in_running_order, text
from armnb.formats.onnx.scope import Scope
from armnb.formats.onnx.values import Value

Convert = Callable[[Operator, Scope, OnnxEmitter], list[Value]]


class Subgraph:
    """A Subgraph is a graph inside an operator. It can read every value that is visible to that operator."""

    def __init__(self, proto: protos.GraphProto, outer: Scope, path: Path, convert: Convert) -> None:
        self.proto, self._outer, self._path, self._convert = proto, outer, path, convert
        self.operators = [Operator.of(node, outer.opsets).bound(outer.arguments) for node in proto.node]

    def builder(self) -> Builder:
        """Return an empty builder for the graph's child network."""
        return Builder(self.proto, self.operators, self._path, self._outer)

    def add_to(self, builder: Builder, arguments: Sequence[Value]) -> list[Value]:
        """Add the graph's layers to its child network, with these values as its inputs, and return its outputs."""
        if len(arguments) != len(self.proto.input):
            raise FileError(f"its graph takes {len(self.proto.input)} inputs, but is given {len(arguments)}")
        for declared, value in zip(self.proto.input, arguments, strict=True):
            builder.bind(text(declared.name), value)
        scope = replace(self._outer, value=builder.value, random_key=builder.random_key, depth=self._outer.depth + 1)
        for index, operator in in_running_order(self.operators):
            with blaming(operator.place(index)):
                emit = builder.emitter()
                builder.add_operator(index, operator, emit, self._convert(operator, scope, emit))
        return [builder.value(text(output.name)) for output in self.proto.output]

    def inlined(self, emit: OnnxEmitter) -> list[Value]:
        """Add the layers of a subgraph that has no inputs directly to the outer graph, and return its outputs."""
        local: dict[str, Value] = {t.name: emit.constant(array_of(t, self._path)) for t in self.proto.initializer}

        def look_up(name: str, widen: bool) -> Value:
            if (value := local.get(name) or self._outer.value(name, widen)) is None:
                raise FileError(f"tensor {name!r} is read, but nothing writes it")
            return value

        scope = replace(self._outer, value=look_up, depth=self._outer.depth + 1)
        for index, operator in in_running_order(self.operators):
            with blaming(operator.place(index)):
                local.update(zip(operator.outputs, self._convert(operator, scope, emit), strict=False))
        return [look_up(text(output.name), False) for output in self.proto.output]
