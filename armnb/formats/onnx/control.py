"""This module converts ONNX's If, Loop and Scan.

Each subgraph becomes a child network. Every outer tensor that the subgraph reads becomes an extra input.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import FileError, GraphError, UnsupportedError, blaming
from armnb.formats import composed
from armnb.formats.onnx.builder import Builder
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.subgraph import Subgraph
from armnb.formats.onnx.values import Value, ValueType, as_tensors, from_tensors, mapped, type_of
from armnb.graph import Network, Tensor, TensorInfo, shapes

BRANCHES = ("then_branch", "else_branch")


@dataclass
class _Child:
    """A _Child is a child network that has all its layers, but no outputs yet."""

    builder: Builder
    inputs: list[Tensor]
    """The subgraph's declared inputs. The outer tensors that it reads are passed in after them."""
    results: list[Value]

    def network(self, name: str, captured: Sequence[Tensor]) -> Network:
        emit = self.builder.emitter()
        for number, tensor in enumerate(self.builder.add_layers("result", emit, as_tensors(emit, self.results))):
            self.builder.add_output(tensor, f"output_{number}", f"output_{number}")
        return self.builder.network(name, [*self.inputs, *map(self.builder.capture, captured)])


def _outputs(result: Any) -> list[Tensor]:
    return list(result) if isinstance(result, tuple) else [result]


# ---- If ----


@converts("If")
def branch(op: OperatorContext, emit: OnnxEmitter) -> list[Value]:
    condition, graphs = op.operand(0), {name: op.subgraph(name) for name in BRANCHES}
    if condition.value is not None:
        return graphs["then_branch" if condition.value.item() else "else_branch"].inlined(emit)

    children, misfits = {}, []
    for name, graph in graphs.items():
        try:
            with blaming(name):
                children[name] = _Child(builder := graph.builder(), [], graph.add_to(builder, []))
        except GraphError as error:  # exporters also write a branch for shapes that the model cannot have
            misfits.append(error)
    if not children:
        raise misfits[0]
    if misfits:
        return _only_branch(
            emit, condition, next(iter(children)), graphs, f"that branch does not fit its operands: {misfits[0]}"
        )

    types = {name: list(map(type_of, child.results)) for name, child in children.items()}
    if len(types["then_branch"]) != len(types["else_branch"]):
        raise FileError("its branches have different numbers of outputs")
    if not all(map(ValueType.agrees_with, *types.values())) and (squeezing := _squeezing_branch(graphs, types)):
        return _only_branch(
            emit,
            condition,
            squeezing,
            graphs,
            "that branch gives a tensor of another rank, and armnb needs each tensor's rank to be fixed",
        )

    merged = list(map(ValueType.either, *types.values()))
    captured = list(dict.fromkeys(tensor for child in children.values() for tensor in child.builder.captured))
    layer = layers.If(*(child.network(name, captured) for name, child in children.items()))
    return from_tensors(merged, iter(_outputs(emit.add(layer, condition, *captured, is_main=True))))


def _squeezing_branch(graphs: dict[str, Subgraph], types: dict[str, list[ValueType]]) -> str | None:
    """Return the name of the branch that squeezes an axis, if an If's branches differ in rank for that reason.

    PyTorch exports `squeeze(axis)` as an If that tests whether the size is 1. The rest of the model assumes that it is.
    """
    lower = min(types, key=lambda name: sum(len(kind.shape or ()) for kind in types[name]))
    return lower if any(operator.code == "Squeeze" for operator in graphs[lower].operators) else None


def _only_branch(emit: OnnxEmitter, condition: Tensor, name: str, graphs: dict[str, Subgraph], why: str) -> list[Value]:
    """Return one branch's outputs, with a check that the condition chooses that branch."""
    is_chosen = condition if name == "then_branch" else emit.unary("LogicalNot", condition)
    message = f"armnb loaded only the {name} of this If, but these inputs choose the other branch; {why}"

    def checked(tensor: Tensor) -> Tensor:
        return composed.asserted(emit, tensor, is_chosen, message)

    return [mapped(value, checked) for value in graphs[name].inlined(emit)]


# ---- Loop and Scan ----


class _LoopConversion:
    """A _LoopConversion converts the body of an ONNX Loop or Scan, and adds the Loop layer."""

    def __init__(self, graph: Subgraph, initial: Sequence[Value]) -> None:
        self.graph, self.initial = graph, initial

    def results(self, builder: Builder, iteration: Tensor, condition: Tensor, carried: list[Value]) -> list[Value]:
        """Add the body's layers. Return the next condition, the next carried values, and the scanned values."""
        raise NotImplementedError

    def add(self, emit: OnnxEmitter, trip_count: Tensor, condition: Tensor) -> tuple[list[Value], list[Tensor]]:
        """Add the Loop layer. Return the last carried values, and the stacked scanned values."""
        with blaming("body"):
            types = list(map(type_of, self.initial))
            try:
                body, types = self._stable_body(types)
            # a layer that the first iteration skips need not fit its sizes, so retry with free sizes
            except GraphError:
                free = [replace(kind, shape=kind.shape and (None,) * len(kind.shape)) for kind in types]
                body, types = self._stable_body(free)
        if not all(isinstance(value, Tensor) for value in body.results[1 + len(types) :]):
            raise FileError("its body gives a sequence as a scanned value")
        initial, captured = as_tensors(emit, self.initial), list(body.builder.captured)
        layer = layers.Loop(body.network("body", captured), len(initial))
        outputs = iter(_outputs(emit.add(layer, trip_count, condition, *initial, *captured, is_main=True)))
        return from_tensors(types, outputs), list(outputs)

    def _stable_body(self, types: list[ValueType]) -> tuple[_Child, list[ValueType]]:
        """Build a loop's body.

        A carried value may change size between iterations. Each dimension that changes is made free, and the body is
        rebuilt until its outputs have the same shapes as its inputs.
        """
        while True:
            body = self._body(types)
            if len(carried := body.results[1 : 1 + len(types)]) < len(types):
                raise FileError(f"it gives fewer values than the {len(types)} that it carries")
            if (wider := list(map(ValueType.either, types, map(type_of, carried)))) == types:
                return body, types
            types = wider

    def _body(self, types: list[ValueType]) -> _Child:
        builder = self.graph.builder()
        builder.iteration = iteration = builder.add_child_input("iteration", TensorInfo((), np.dtype("int64")))
        condition = builder.add_child_input("condition", TensorInfo((), np.dtype(bool)))
        inputs = [
            builder.add_child_input(f"carried_{i}", info) for i, kind in enumerate(types) for info in kind.infos()
        ]
        results = self.results(builder, iteration, condition, from_tensors(types, iter(inputs)))
        return _Child(builder, [iteration, condition, *inputs], results)


class _PlainLoop(_LoopConversion):
    def __init__(self, graph: Subgraph, initial: Sequence[Value], has_condition: bool) -> None:
        super().__init__(graph, initial)
        self.has_condition = has_condition

    def results(self, builder: Builder, iteration: Tensor, condition: Tensor, carried: list[Value]) -> list[Value]:
        emit, counters = builder.emitter(), []
        for scalar, declared in zip((iteration, condition), self.graph.proto.input, strict=False):
            is_vector = len(declared.type.tensor_type.shape.dim) == 1
            counters.append(emit.reshape(scalar, 1) if is_vector else scalar)
        next_condition, *values = self.graph.add_to(builder, [*builder.add_layers("start", emit, counters), *carried])
        return [next_condition if self.has_condition else condition, *values]


@converts("Loop")
def loop(op: OperatorContext, emit: OnnxEmitter) -> list[Value]:
    trip_count = op.operand(0) if op.has(0) else emit.constant(composed.ENDLESS, "int64")
    condition = op.operand(1) if op.has(1) else emit.constant(True)
    initial = [op.tensor_or_sequence(position) for position in range(2, op.count)]
    carried, scanned = _PlainLoop(op.subgraph("body"), initial, op.has(1)).add(emit, trip_count, condition)
    return [*carried, *scanned]


class _Scan(_LoopConversion):
    def __init__(self, graph: Subgraph, initial: Sequence[Value], scanned: list[tuple[Tensor, int]]) -> None:
        super().__init__(graph, initial)
        self.scanned = scanned
        """The inputs that are sliced for each iteration, each with the axis to slice."""

    def results(self, builder: Builder, iteration: Tensor, condition: Tensor, carried: list[Value]) -> list[Value]:
        emit = builder.emitter()
        slices = [emit.add(layers.Gather(axis), builder.capture(x), iteration) for x, axis in self.scanned]
        return [condition, *self.graph.add_to(builder, [*carried, *builder.add_layers("slice", emit, slices)])]


@converts("Scan")
def scan(op: OperatorContext, emit: OnnxEmitter) -> list[Value]:
    if op.opset < 9:
        raise UnsupportedError("armnb reads Scan from opset 9 on; convert the model with onnx.version_converter")
    operands, count = op.operands(), op.attribute("num_scan_inputs")
    if not 1 <= count <= len(operands):
        raise FileError(f"it cannot scan {count} of its {len(operands)} operands")

    def settings(side: str, tensors: list[Tensor]) -> list[tuple[Tensor, int, int]]:
        axes, directions = (op.attribute(f"scan_{side}_{name}", [0] * len(tensors)) for name in ("axes", "directions"))
        return list(zip(tensors, axes, directions, strict=True))

    inputs = [
        (emit.add(layers.ReverseV2(axis), x) if is_backwards else x, axis)
        for x, axis, is_backwards in settings("input", operands[-count:])
    ]
    length = emit.size(*inputs[0])
    conversion = _Scan(op.subgraph("body"), operands[:-count], inputs)
    outputs, stacks = conversion.add(emit, emit.scalar(length), emit.constant(True))
    for y, axis, is_backwards in settings("output", stacks):
        y = emit.reshape(y, length, *[0] * (y.rank - 1))  # restore the length, which the Loop layer leaves free
        y, axis = emit.add(layers.ReverseV2(0), y) if is_backwards else y, shapes.resolve_axis(axis, y.rank)
        outputs.append(emit.transpose(y, (*range(1, axis + 1), 0, *range(axis + 1, y.rank))) if axis else y)
    return outputs
