"""This module converts an ONNX operator with its converter, or else by expanding its definition as a function."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from armnb.errors import FileError, UnsupportedError
from armnb.formats.onnx import (  # noqa: F401 (each fills in the table)
    arithmetic,
    attention,
    control,
    fused,
    indexing,
    movement,
    noise,
    normalization,
    products,
    quantized,
    quantized_weights,
    recurrent,
    reduction,
    resampling,
    selection,
    sequences,
    signal,
    windowed,
)
from armnb.formats.onnx.context import CONVERTERS, OperatorContext, operands_of
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.messages import protos
from armnb.formats.onnx.schema import Operator, domain_of, opsets_of
from armnb.formats.onnx.scope import Scope
from armnb.formats.onnx.values import Value, type_of
from armnb.graph.limits import require_count

DEEPEST_CALL = 32
REFUSED = {
    "strings": ("StringConcat", "StringNormalizer", "StringSplit", "RegexFullMatch", "TfIdfVectorizer"),
    "optional values": ("Optional", "OptionalGetElement", "OptionalHasElement"),
    "training": (
        "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss",
        *(f"ai.onnx.preview.training.{name}" for name in ("Adagrad", "Adam", "Gradient", "Momentum")),
    ),
}  # fmt: skip
KINDS = {code: kind for kind, codes in REFUSED.items() for code in codes}


class Conversion:
    """A Conversion converts the operators of one model."""

    def __init__(self, model: protos.ModelProto, path: Path) -> None:
        self._path = path
        self._functions = {(domain_of(f), f.name, f.overload): f for f in model.functions}
        self._lacking: dict[int, list[str]] = {}
        self._converted = 0

    def missing(self, operator: Operator, opsets: dict[str, int], depth: int = 0) -> Iterator[str]:
        """Yield the names of unsupported operators: this operator, or any in its subgraphs or its function."""
        if function := self._own_function(operator):
            if id(function) not in self._lacking and depth < DEEPEST_CALL:
                self._lacking[id(function)] = []  # stops the recursion if the function calls itself
                self._lacking[id(function)] = sorted(set(self._missing_in(function.node, opsets_of(function), depth)))
            yield from self._lacking.get(id(function), ())
        elif name := _name_if_lacking(operator):
            yield name
        for graph in operator.subgraphs():
            yield from self._missing_in(graph.node, opsets, depth)

    def _missing_in(self, nodes: Iterable[protos.NodeProto], opsets: dict[str, int], depth: int) -> Iterator[str]:
        for node in nodes:
            yield from self.missing(Operator.of(node, opsets), opsets, depth + 1)

    def convert(self, operator: Operator, scope: Scope, emit: OnnxEmitter) -> list[Value]:
        """Add an operator's layers, and return its outputs."""
        if scope.depth > DEEPEST_CALL:
            raise FileError(
                f"its functions and graphs are nested more than {DEEPEST_CALL} deep, or call each other forever"
            )
        self._converted += 1  # a short file can expand exponentially, if each function calls the next one twice
        require_count(self._converted, "operators, with those of its functions")
        if not self._own_function(operator) and (lacking := _name_if_lacking(operator)):
            raise UnsupportedError(f"armnb lacks the operator {lacking}")
        if self._own_function(operator) or operator.code not in CONVERTERS:
            results = self._call(operator, scope, emit)
        else:
            op = OperatorContext(operator, scope, emit, self._path, self.convert, self._converted)
            result = CONVERTERS[operator.code](op, emit)
            if op.unread:
                raise UnsupportedError(f"armnb does not know its attribute {min(op.unread)!r}")
            results = list(result) if isinstance(result, list | tuple) else [result]
        if any(operator.outputs[len(results) :]):
            raise UnsupportedError(f"armnb gives only {len(results)} of its {len(operator.outputs)} outputs")
        return results

    def _own_function(self, operator: Operator) -> protos.FunctionProto | None:
        return self._functions.get((domain_of(operator.proto), operator.proto.op_type, operator.proto.overload))

    def _call(self, operator: Operator, outer: Scope, emit: OnnxEmitter) -> list[Value]:
        operands = operands_of(operator, outer)
        function = self._own_function(operator) or _standard_function(operator, operands)
        arguments = {attribute.name: attribute for attribute in function.attribute_proto} | operator.attributes
        local = dict(zip(function.input, operands, strict=False))
        opsets = outer.opsets | opsets_of(function)
        scope = Scope(lambda name, widen: local.get(name), outer.random_key, opsets, arguments, outer.depth + 1)
        for node in function.node:
            inner = Operator.of(node, opsets).bound(arguments)
            local.update(zip(inner.outputs, self.convert(inner, scope, emit), strict=False))
        emit.main = None
        outputs = [local.get(name) for name in function.output]
        if any(name and value is None for name, value in zip(operator.outputs, outputs, strict=False)):
            raise FileError("its function does not write all of its outputs")
        return [value or emit.constant(0) for value in outputs]


def _name_if_lacking(operator: Operator) -> str | None:
    if operator.code in KINDS:
        return f"{operator.code} [{KINDS[operator.code]}]"
    return None if operator.code in CONVERTERS or _defined_by_function(operator) else operator.code


def _type_proto(value: Value | None) -> protos.TypeProto:
    from onnx import helper

    if value is None:
        return protos.TypeProto()
    kind = type_of(value)
    tensor = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(kind.dtype), kind.shape)
    return helper.make_sequence_type_proto(tensor) if kind.is_sequence else tensor


def _defined_by_function(operator: Operator) -> Any:
    import onnx

    try:
        schema: Any = onnx.defs.get_schema(operator.proto.op_type, operator.opset, domain_of(operator.proto))
    except (onnx.defs.SchemaError, TypeError):
        return None
    return schema if schema.has_function or schema.has_context_dependent_function else None


def _standard_function(operator: Operator, operands: Sequence[Value | None]) -> protos.FunctionProto:
    """Find the function that defines an operator.

    The ONNX standard defines many operators in terms of others. Some definitions depend on attributes and types.
    """
    import onnx

    if (schema := _defined_by_function(operator)) is None:
        raise UnsupportedError(f"armnb lacks the operator {operator.code}")
    if schema.has_function:
        body = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        node = protos.NodeProto(op_type=operator.proto.op_type, input=operator.inputs, output=operator.outputs)
        for name, attribute in operator.attributes.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        types = [_type_proto(value).SerializeToString() for value in operands]
        version = min(schema.context_dependent_function_opset_versions)
        try:
            body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
        except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise FileError(f"its attributes and operands do not fit the operator ({error})") from None
    if not (function := protos.FunctionProto.FromString(body)).node:
        raise UnsupportedError(
            "the ONNX standard does not define it in terms of other operators for these attributes and types"
        )
    function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    return function
