"""This module builds a Network from an ONNX file, one operator at a time."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from armnb.errors import Error, FileError, GraphError, UnsupportedError, blaming
from armnb.formats.missing import Shortfalls, as_refusal
from armnb.formats.onnx.builder import Builder
from armnb.formats.onnx.convert import Conversion
from armnb.formats.onnx.messages import protos
from armnb.formats.onnx.quantized import quantization_of
from armnb.formats.onnx.quantized_weights import with_dynamic_products_joined
from armnb.formats.onnx.schema import Operator, declared, in_running_order, opsets_of, text
from armnb.formats.onnx.scope import Scope
from armnb.graph import Network, Tensor, TensorInfo
from armnb.graph.limits import require_count
from armnb.layers import StandIn

STATE_KEY = "armnb.state"
"""The metadata key under which armnb lists variables. It maps each state input to the output with its next value."""

READING_QUANTIZED = ("DequantizeLinear", "QLinearConv", "QLinearMatMul")


def read_onnx(model: protos.ModelProto, file: Path, strict: bool) -> Network:
    """Return a model's Network. Unless `strict`, an operator that cannot be converted becomes a StandIn."""
    return _Reader(model, file, strict).network()


class _Reader:
    """A _Reader builds the Network of one ONNX model.

    Even in strict mode it adds StandIn layers and continues, so that the final error can list everything unsupported.
    """

    def __init__(self, model: protos.ModelProto, file: Path, strict: bool) -> None:
        require_count(len(model.graph.node), "operators")
        self.graph, self.name, self.strict, self.opsets = model.graph, file.stem, strict, opsets_of(model)
        self.operators = [Operator.of(node, self.opsets) for node in model.graph.node]
        constants = {text(tensor.name): tuple(tensor.dims) for tensor in model.graph.initializer}
        outputs = [text(value.name) for value in model.graph.output]
        joined = with_dynamic_products_joined(self.operators, outputs, constants.get)
        self.left_out = {index for index, operator in joined.items() if operator is None}
        for index, operator in joined.items():
            self.operators[index] = operator or replace(self.operators[index], inputs=(), outputs=())
        self.builder, self.conversion = Builder(model.graph, self.operators, file), Conversion(model, file)
        self.stand_ins, self.shortfalls = _StandIns(model), Shortfalls("ONNX Runtime")
        self.state = _state_pairs(model)

    def network(self) -> Network:
        for value in self.graph.input:
            # Before IR version 4, every initializer is listed as an input too.
            if not self.builder.has(name := text(value.name)):
                self._add_input(name, value.type)
            elif name in self.state:
                self.builder.add_variable(name)
        for index, operator in in_running_order(self.operators):
            if index not in self.left_out:
                self._add_operator(index, operator)
        outputs = [name for value in self.graph.output if (name := text(value.name)) not in self.state.values()]
        for number, name in enumerate(outputs):
            self._add_output(name, "output" if len(outputs) == 1 else f"output_{number}")
        for name, following in self.state.items():
            self.builder.add_assignment(self.builder.tensor(name), self.builder.tensor(following))
        if self.strict:
            self.shortfalls.refuse_if_any()
        return self.builder.network(self.name)

    def _add_input(self, name: str, kind: protos.TypeProto) -> None:
        with blaming(place := f"input {name!r}"):
            try:
                info = declared(kind)
            except UnsupportedError as error:
                self.shortfalls.add_reason(place, error)
                info = self.stand_ins.info(name, None)
            self.builder.add_input(name, _with_quantization(name, info, self.operators, self.builder))

    def _add_operator(self, index: int, operator: Operator) -> None:
        guessed = self.stand_ins.guessed
        if reads_a_guess := bool(guessed) and not guessed.isdisjoint(operator.reads()):
            guessed.update(operator.outputs)
        try:
            with _converting():
                scope, emit = Scope(self.builder.value, self.builder.random_key, self.opsets), self.builder.emitter()
                self.builder.add_operator(index, operator, emit, self.conversion.convert(operator, scope, emit))
        except Error as error:
            is_lacking = isinstance(error, UnsupportedError)
            if not (is_lacking or self.shortfalls or (isinstance(error, GraphError) and not self.strict)):
                raise as_refusal(error, operator.place(index)) from None
            if names := list(self.conversion.missing(operator, self.opsets)):
                self.shortfalls.add_operators(names)
            elif (is_lacking and not reads_a_guess) or not self.shortfalls:
                self.shortfalls.add_reason(operator.place(index), error)
            self.stand_ins.add(self.builder, index, operator, str(error))

    def _add_output(self, name: str, layer_name: str) -> None:
        try:
            self.builder.add_output(self.builder.tensor(name), name, layer_name)
        except UnsupportedError as error:
            self.shortfalls.add_reason(f"output {name!r}", error)


def _state_pairs(model: protos.ModelProto) -> dict[str, str]:
    """Find the inputs and outputs that stand for variables.

    Another tool may have edited the graph and kept the metadata, so only pairs that are still there count.
    """
    graph = model.graph
    inputs = {value.name for value in graph.input} & {tensor.name for tensor in graph.initializer}
    outputs = [value.name for value in graph.output]
    for entry in model.metadata_props:
        if entry.key == STATE_KEY:
            with suppress(ValueError, AttributeError, RecursionError):
                return {old: new for old, new in json.loads(entry.value).items() if old in inputs and new in outputs}
    return {}


@contextmanager
def _converting() -> Iterator[None]:
    """Turn the errors of a malformed operator into armnb's own.

    In a malformed file an attribute can have any type and a list any length, so converters can fail in many ways.
    """
    try:
        yield
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError) as error:
        raise FileError(f"its attributes and operands do not fit the operator ({error})") from None


def _with_quantization(name: str, info: TensorInfo, operators: list[Operator], builder: Builder) -> TensorInfo:
    """Return an input's type with its quantization.

    An integer input gets the scale and zero point that the model reads it with, so that `Tensor.quantize` works on it.
    """
    readers = [operator for operator in operators if name in operator.inputs] if info.dtype.itemsize == 1 else []
    if readers and all(reader.code in READING_QUANTIZED and reader.inputs[0] == name for reader in readers):
        with suppress(Error):
            scale, *zero_point = (builder.tensor(operand) for operand in readers[0].inputs[1:3] if operand)
            if (quantization := quantization_of(scale, next(iter(zero_point), None), 0)) and quantization.axis is None:
                quantization.check(info.shape, info.dtype)
                return TensorInfo(info.shape, info.dtype, quantization)
    return info


class _StandIns:
    """_StandIns adds StandIn layers, and guesses the types and shapes of their outputs.

    A later operator that does not fit a guessed shape becomes a StandIn too.
    """

    def __init__(self, model: protos.ModelProto) -> None:
        self._model, self._has_inferred = model, False
        self.guessed: set[str] = set()
        """The names of the tensors whose type is a guess, and of all tensors computed from them."""
        self._types = {text(value.name): value.type for value in model.graph.input}

    def info(self, name: str, operand: Tensor | None) -> TensorInfo:
        with suppress(Error, KeyError):
            return declared(self._types[name])
        self.guessed.add(name)
        return (
            TensorInfo((None,) * operand.rank, operand.dtype) if operand else TensorInfo((None,), np.dtype("float32"))
        )

    def add(self, builder: Builder, index: int, operator: Operator, reason: str) -> None:
        if not self._has_inferred:
            import onnx

            graph, self._has_inferred = self._model.graph, True
            with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
                graph = onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph
            self._types |= {text(value.name): value.type for value in (*graph.output, *graph.value_info)}
        operands = []
        for name in dict.fromkeys(operator.reads()):
            with suppress(Error):
                operands.append(builder.tensor(name))
        outputs = tuple(self.info(name, next(iter(operands), None)) for name in operator.outputs or ("",))
        emit = builder.emitter()
        emit.add(StandIn(operator.code, outputs, reason), *operands)
        builder.add_operator(index, operator, emit, emit.nodes[0].outputs)
