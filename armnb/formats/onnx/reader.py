"""Builds a Network from a file, an operator at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from armnb.errors import Error, FileError, GraphError, UnsupportedError, blaming
from armnb.formats.missing import as_refusal, refuse_missing
from armnb.formats.onnx.builder import Builder
from armnb.formats.onnx.convert import Conversion, Scope
from armnb.formats.onnx.narrow_floats import with_float32_between_layers
from armnb.formats.onnx.quantized import quantization_of
from armnb.formats.onnx.schema import Operator, declared, in_running_order, opsets_of, text
from armnb.graph import Network, Tensor, TensorInfo
from armnb.graph.limits import require_count
from armnb.layers import StandIn

READING_QUANTIZED = ("DequantizeLinear", "QLinearConv", "QLinearMatMul")


def read_onnx(model: onnx.ModelProto, file: Path, strict: bool) -> Network:
    require_count(len(model.graph.node), "operators")
    opsets = opsets_of(model)
    operators = [Operator.of(node, opsets) for node in model.graph.node]
    builder, conversion = Builder(model.graph, operators, file), Conversion(model, operators, file)
    if strict:
        refuse_missing(name for operator in operators for name in conversion.missing(operator))
    stand_ins = None if strict else _StandIns(model)

    for value in model.graph.input:
        # Before IR version 4, every initializer is listed as an input too.
        if not builder.has(name := text(value.name)):
            with blaming(f"input {name!r}"):
                info = stand_ins.info(name, None) if stand_ins else declared(value.type)
                builder.add_input(name, _with_quantization(name, info, operators, builder))
    for index, operator in in_running_order(operators):
        try:
            with _converting():
                scope, emit = (
                    Scope(partial(builder.tensor, widen=operator.code == "DequantizeLinear"), opsets),
                    builder.emitter(),
                )
                builder.add_operator(index, operator, emit, conversion.convert(operator, scope, emit))
        except Error as error:
            if stand_ins is None or not (isinstance(error, UnsupportedError | GraphError) or stand_ins.used):
                raise as_refusal(error, f"node {text(operator.proto.name) or index!r} ({operator.code})") from None
            stand_ins.add(builder, index, operator, str(error))
    for number, value in enumerate(model.graph.output):
        builder.add_output(text(value.name), "output" if len(model.graph.output) == 1 else f"output_{number}")
    return with_float32_between_layers(builder.network(file.stem))


@contextmanager
def _converting() -> Iterator[None]:
    """An attribute can hold any type, and a list any length."""
    try:
        yield
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError) as error:
        raise FileError(f"its attributes and operands do not fit the operator ({error})") from None


def _with_quantization(name: str, info: TensorInfo, operators: list[Operator], builder: Builder) -> TensorInfo:
    """An integer input gets the scale with which the model reads it, so that `quantize` works on it."""
    readers = [operator for operator in operators if name in operator.inputs] if info.dtype.itemsize == 1 else []
    if readers and all(reader.code in READING_QUANTIZED and reader.inputs[0] == name for reader in readers):
        with suppress(Error):
            scale, *zero_point = (builder.tensor(operand) for operand in readers[0].inputs[1:3] if operand)
            if (quantization := quantization_of(scale, next(iter(zero_point), None), 0)) and quantization.axis is None:
                quantization.check(info.shape, info.dtype)
                return TensorInfo(info.shape, info.dtype, quantization)
    return info


class _StandIns:
    """What follows a StandIn may not fit the shapes that were guessed for it, and then becomes one too."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.used, self._model = False, model
        self._types = {text(value.name): value.type for value in model.graph.input}

    def info(self, name: str, operand: Tensor | None) -> TensorInfo:
        with suppress(Error, KeyError):
            return declared(self._types[name])
        return (
            TensorInfo((None,) * operand.rank, operand.dtype) if operand else TensorInfo((None,), np.dtype("float32"))
        )

    def add(self, builder: Builder, index: int, operator: Operator, reason: str) -> None:
        if not self.used:
            graph, self.used = self._model.graph, True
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
