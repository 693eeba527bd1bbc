"""This module defines OperatorContext, which describes the ONNX operator being converted, and the converter table."""

from pathlib import Path
from typing import Any

from armnb.errors import Error, FileError, UnsupportedError
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.messages import protos
from armnb.formats.onnx.schema import Operator, array_of, attribute_value, text
from armnb.formats.onnx.scope import Scope
from armnb.formats.onnx.subgraph import Convert, Subgraph
from armnb.formats.onnx.values import AnySequence, Value
from armnb.formats.table import Converters
from armnb.graph import Array, Tensor, shapes
from armnb.graph.limits import require_count
from armnb.layers.checks import listed

REQUIRED: Any = object()
TAKING_4_BITS = "DequantizeLinear", "com.microsoft.GatherBlockQuantized"

CONVERTERS = Converters()
converts = CONVERTERS.register
"""`@converts(*codes)` registers `converter(op, emit)`, which returns the output or a sequence of them."""


def operands_of(operator: Operator, scope: Scope) -> list[Value | None]:
    """Return an operator's operands, with None for each that is left out."""
    return [scope.value(name, operator.code in TAKING_4_BITS) if name else None for name in operator.inputs]


class OperatorContext:
    """An OperatorContext gives a converter access to one operator's operands and attributes."""

    def __init__(
        self, operator: Operator, scope: Scope, emit: OnnxEmitter, path: Path, convert: Convert, serial_number: int
    ) -> None:
        self.operator, self.code, self.opset = operator, operator.code, operator.opset
        self.random_key, self.serial_number = scope.random_key, serial_number
        self._operands = operands_of(operator, scope)
        self._scope, self._emit, self._path, self._convert = scope, emit, path, convert
        self.unread = set(operator.attributes)
        """The attributes that the converter has not read.

        Any left over are refused, as they might change the result.
        """

    @property
    def count(self) -> int:
        return len(self._operands)

    def has(self, position: int) -> bool:
        return position < self.count and self._operands[position] is not None

    def has_4_bit_integers(self, position: int) -> bool:
        """Return whether the file stores this operand in 4 bits. The converter receives it in 8 bits."""
        try:
            self._scope.value(self.operator.inputs[position], False)
        except Error:
            return True
        return False

    def wants(self, position: int) -> bool:
        return position < len(self.operator.outputs) and bool(self.operator.outputs[position])

    def tensor_or_sequence(self, position: int) -> Value:
        """Return an operand, which may be a tensor or a sequence."""
        if position >= self.count or (value := self._operands[position]) is None:
            raise FileError(f"operand {position} is missing")
        return value

    def sequence(self, position: int) -> AnySequence:
        """Return an operand that has to be a sequence."""
        if isinstance(value := self.tensor_or_sequence(position), Tensor):
            raise FileError(f"operand {position} is a tensor, and not a sequence")
        return value

    def subgraph(self, name: str) -> Subgraph:
        """Return an attribute that is a graph."""
        return Subgraph(self.attribute(name), self._scope, self._path, self._convert)

    def stored(self, position: int) -> Tensor:
        """Return an operand with its quantization kept, for operators that only move its elements."""
        if not isinstance(tensor := self.tensor_or_sequence(position), Tensor):
            raise FileError(f"operand {position} is a sequence, and not a tensor")
        return self._emit.plain(tensor) if tensor.quantization and tensor.quantization.axis is not None else tensor

    def operand(self, position: int) -> Tensor:
        return self._emit.plain(self.stored(position))

    def operands(self) -> list[Tensor]:
        return [self.operand(position) for position in range(self.count)]

    def value(self, position: int, what: str) -> Array:
        """Return the values of an operand that armnb treats as a layer parameter, and that must therefore be
        constant.
        """
        if (value := self.stored(position).value) is None:
            raise UnsupportedError(f"its {what} is computed at run time, and armnb needs a constant there")
        return value

    def attribute(self, name: str, default: Any = REQUIRED) -> Any:
        self.unread.discard(name)
        if name not in self.operator.attributes:
            if default is REQUIRED:
                raise FileError(f"its attribute {name!r} is missing")
            return default
        value = attribute_value(self.operator.attributes[name])
        if isinstance(value, protos.TensorProto | protos.SparseTensorProto):
            return array_of(value, self._path)
        if isinstance(value, list):
            return [text(item) if isinstance(item, bytes) else item for item in value]
        return text(value) if isinstance(value, bytes) else value

    def setting(self, name: str, position: int, default: Any = REQUIRED) -> Any:
        """Return a list that older opsets give as an attribute, and newer ones as a constant operand."""
        return listed(self.value(position, name).ravel()) if self.has(position) else self.attribute(name, default)

    def tensor_setting(self, name: str, position: int, dtype: str = "int64") -> Tensor:
        """Return a list that is either an attribute or an operand, as a tensor.

        Unlike in `setting`, it need not be constant.
        """
        tensor = self.operand(position) if self.has(position) else self._emit.constant(self.attribute(name), dtype)
        require_count(shapes.element_count(tensor.shape) or 0, "values in one parameter")
        return tensor

    def ignore(self, *names: str) -> None:
        self.unread.difference_update(names)

    def require(self, name: str, *accepted: Any) -> Any:
        """Return an attribute, or raise if its value is not among `accepted`.

        The first accepted value is the default.
        """
        if (value := self.attribute(name, accepted[0])) not in accepted:
            raise UnsupportedError(f"armnb takes its {name} only as {' or '.join(map(repr, accepted))}, not {value!r}")
        return value
