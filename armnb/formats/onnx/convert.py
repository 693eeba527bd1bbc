"""Finds the way to convert an operator: its converter, or else its definition as a function of other operators."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from armnb.errors import FileError, UnsupportedError
from armnb.formats.onnx import (  # noqa: F401 (each fills in the table)
    arithmetic,
    indexing,
    movement,
    normalization,
    products,
    quantized,
    recurrent,
    reduction,
    resampling,
    signal,
    windowed,
)
from armnb.formats.onnx.context import CONVERTERS, OperatorContext
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import Operator, array_of, domain_of, opsets_of, type_proto
from armnb.graph import Tensor
from armnb.graph.limits import require_count

DEEPEST_CALL = 32
REFUSED = {
    "control flow": ("If", "Loop", "Scan"),
    "strings": ("StringConcat", "StringNormalizer", "StringSplit", "RegexFullMatch", "TfIdfVectorizer"),
    "sequences": (
        "ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert",
        "SequenceLength", "SequenceMap", "SplitToSequence", "Optional", "OptionalGetElement", "OptionalHasElement",
    ),
    "training": (
        "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss",
        *(f"ai.onnx.preview.training.{name}" for name in ("Adagrad", "Adam", "Gradient", "Momentum")),
    ),
    "random numbers": (
        "Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike",
    ),
    "a shape that depends on values": ("Compress", "NonMaxSuppression", "NonZero", "Unique"),
}  # fmt: skip
KINDS = {code: kind for kind, codes in REFUSED.items() for code in codes}


@dataclass(frozen=True)
class Scope:
    """Where an operator stands: in the graph, or in the body of a function or branch."""

    tensor: Callable[[str], Tensor | None]
    opsets: dict[str, int]
    arguments: dict[str, onnx.AttributeProto] = field(default_factory=dict)
    depth: int = 0


class Conversion:
    def __init__(self, model: onnx.ModelProto, operators: list[Operator], path: Path) -> None:
        self._path = path
        self._functions = {(domain_of(f), f.name, f.overload): f for f in model.functions}
        self._from_shapes: set[str] = set()
        self._lacking: dict[int, list[str]] = {}
        self._converted = 0
        for operator in operators:
            if operator.code in ("Shape", "Size") or not self._from_shapes.isdisjoint(operator.inputs):
                self._from_shapes.update(operator.outputs)

    def missing(self, operator: Operator, depth: int = 0) -> Iterator[str]:
        """The names of the operators that armnb lacks for this one.

        An If that tests a shape, as PyTorch writes for `squeeze`, is no control flow if loading can decide it.
        """
        if function := self._own_function(operator):
            if id(function) not in self._lacking and depth < DEEPEST_CALL:
                self._lacking[id(function)] = []  # it may call itself
                inner = (Operator.of(node, opsets_of(function)) for node in function.node)
                self._lacking[id(function)] = sorted({name for each in inner for name in self.missing(each, depth + 1)})
            yield from self._lacking.get(id(function), ())
        elif operator.code == "If" and (depth or not self._from_shapes.isdisjoint(operator.inputs)):
            return
        elif operator.code in KINDS:
            yield f"{operator.code} [{KINDS[operator.code]}]"
        elif operator.code not in CONVERTERS and not _defined_by_function(operator):
            yield operator.code

    def convert(self, operator: Operator, scope: Scope, emit: OnnxEmitter) -> list[Tensor]:
        if scope.depth > DEEPEST_CALL:
            raise FileError("its functions call each other without end")
        self._converted += 1  # functions that each call the next one twice make a short file endless
        require_count(self._converted, "operators, with those of its functions")
        if lacking := next(self.missing(operator, scope.depth), None):
            raise UnsupportedError(f"armnb lacks the operator {lacking}")
        operands = [scope.tensor(name) if name else None for name in operator.inputs]
        if operator.code == "If":
            results = self._branch(operator, operands[0], scope, emit)
        elif self._own_function(operator) or operator.code not in CONVERTERS:
            results = self._call(operator, operands, scope, emit)
        else:
            op = OperatorContext(operator, operands, emit, self._path)
            result = CONVERTERS[operator.code](op, emit)
            if op.unread:
                raise UnsupportedError(f"armnb does not know its attribute {min(op.unread)!r}")
            results = [result] if isinstance(result, Tensor) else list(result)
        if any(operator.outputs[len(results) :]):
            raise UnsupportedError(f"armnb gives only {len(results)} of its {len(operator.outputs)} outputs")
        return results

    def _own_function(self, operator: Operator) -> onnx.FunctionProto | None:
        return self._functions.get((domain_of(operator.proto), operator.proto.op_type, operator.proto.overload))

    def _call(
        self, operator: Operator, operands: Sequence[Tensor | None], outer: Scope, emit: OnnxEmitter
    ) -> list[Tensor]:
        function = self._own_function(operator) or _standard_function(operator, operands)
        arguments = {attribute.name: attribute for attribute in function.attribute_proto} | operator.attributes
        local = dict(zip(function.input, operands, strict=False))
        self._run(
            function.node,
            local,
            Scope(local.get, outer.opsets | opsets_of(function), arguments, outer.depth + 1),
            emit,
        )
        emit.main = None
        outputs = [local.get(name) for name in function.output]
        if any(name and tensor is None for name, tensor in zip(operator.outputs, outputs, strict=False)):
            raise FileError("its function does not write all of its outputs")
        return [tensor or emit.constant(0) for tensor in outputs]

    def _branch(self, operator: Operator, condition: Tensor | None, outer: Scope, emit: OnnxEmitter) -> list[Tensor]:
        if condition is None or condition.value is None:
            raise UnsupportedError("armnb lacks control flow, and the file's fixed sizes do not decide this If")
        graph = operator.attributes["then_branch" if condition.value.item() else "else_branch"].g
        local: dict[str, Tensor | None] = {t.name: emit.constant(array_of(t, self._path)) for t in graph.initializer}
        scope = replace(outer, tensor=lambda name: local.get(name) or outer.tensor(name), depth=outer.depth + 1)
        self._run(graph.node, local, scope, emit)
        return [tensor for value in graph.output if (tensor := scope.tensor(value.name))]

    def _run(
        self, nodes: Iterable[onnx.NodeProto], local: dict[str, Tensor | None], scope: Scope, emit: OnnxEmitter
    ) -> None:
        for node in nodes:
            inner = Operator.of(node, scope.opsets)
            bound = {
                key: scope.arguments.get(a.ref_attr_name) if a.ref_attr_name else a
                for key, a in inner.attributes.items()
            }
            inner = replace(inner, attributes={key: value for key, value in bound.items() if value is not None})
            local.update(zip(inner.outputs, self.convert(inner, scope, emit), strict=False))


def _defined_by_function(operator: Operator) -> Any:
    try:
        schema: Any = onnx.defs.get_schema(operator.proto.op_type, operator.opset, domain_of(operator.proto))
    except (onnx.defs.SchemaError, TypeError):
        return None
    return schema if schema.has_function or schema.has_context_dependent_function else None


def _standard_function(operator: Operator, operands: Sequence[Tensor | None]) -> onnx.FunctionProto:
    """The standard defines many operators by others. Some definitions depend on attributes and types."""
    if (schema := _defined_by_function(operator)) is None:
        raise UnsupportedError(f"armnb lacks the operator {operator.code}")
    if schema.has_function:
        body = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        node = onnx.NodeProto(op_type=operator.proto.op_type, input=operator.inputs, output=operator.outputs)
        for name, attribute in operator.attributes.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        types = [(type_proto(tensor) if tensor else onnx.TypeProto()).SerializeToString() for tensor in operands]
        version = min(schema.context_dependent_function_opset_versions)
        try:
            body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
        except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise FileError(f"its attributes and operands do not fit the operator ({error})") from None
    if not (function := onnx.FunctionProto.FromString(body)).node:
        raise UnsupportedError("the standard does not define it by other operators for these attributes and types")
    function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    return function
