"""This module turns a TFLite file's flatbuffer tables into plain Python values."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from armnb.errors import FileError, UnsupportedError, blaming
from armnb.formats.external import read_external
from armnb.formats.tflite import newer_schema
from armnb.formats.tflite.quick_table import quick
from armnb.formats.tflite.sparse import densify
from armnb.graph import Array, Quantization, TensorInfo, dtypes, shapes
from armnb.graph.limits import require_count, require_tensor, spend

OPTIONAL = -1
"""The tensor index of an operand that is left out."""
LONG = 256
"""The length above which a list or a name counts against the memory limit.

Any number of tables can point to the same long list, so a small file could otherwise fill the memory.
"""
PYTHON_NUMBER = 40  # the bytes that one number takes in a Python tuple


def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


TENSOR_TYPES = enum_names(tflite.TensorType) | newer_schema.TENSOR_TYPES
NARROW_TYPES = {"int4": ("int8", 4), "uint4": ("uint8", 4), "int2": ("int8", 2)}
"""Maps each integer type of fewer than 8 bits to the type that armnb stores it in, and its number of bits."""
OPERATORS = enum_names(tflite.BuiltinOperator)
OPTIONS, MORE_OPTIONS = enum_names(tflite.BuiltinOptions), enum_names(tflite.BuiltinOptions2)
CALLING = {
    "IF": ("IfOptions", ("Then", "Else")),
    "WHILE": ("WhileOptions", ("Cond", "Body")),
    "CALL_ONCE": ("CallOnceOptions", ("Init",)),
    "STABLEHLO_COMPOSITE": ("StableHLOCompositeOptions", ("Decomposition",)),
}
"""Maps each operator that calls subgraphs to its options table, and the fields that hold the subgraphs' numbers."""


@contextmanager
def reading() -> Iterator[None]:
    """Turn the errors of a damaged file into a FileError.

    Flatbuffers follows offsets without checking them, and raises these errors when an offset is invalid.
    """
    try:
        yield
    except (struct.error, LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
        raise FileError(f"the file is damaged or cut short ({error}); fetch or export it again") from None


def _integers(table: Any, name: str) -> tuple[int, ...]:
    if not isinstance(values := getattr(table, f"{name}AsNumpy")(), np.ndarray):  # it is 0 if the field is absent
        return ()
    if len(values) > LONG:
        spend(PYTHON_NUMBER * len(values), f"a list of {len(values):,} numbers")
    return tuple(values.tolist())


def _type_name(tensor: Any) -> str:
    number = tensor.Type()
    return TENSOR_TYPES.get(number, f"type {number}").lower()


@cache
def _dtype(name: str) -> dtypes.DType:
    if name not in NARROW_TYPES and name not in dtypes.NAMES:
        raise UnsupportedError(f"it is {name}, and armnb has only {', '.join(dtypes.NAMES)}")
    return dtypes.as_dtype(NARROW_TYPES[name][0] if name in NARROW_TYPES else name)


def _text(raw: bytes | None) -> str:
    if raw and len(raw) > LONG:
        spend(len(raw), f"a name of {len(raw):,} characters")
    return (raw or b"").decode(errors="replace")


@dataclass(frozen=True)
class Operator:
    index: int
    code: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    table: Any

    def custom_options(self) -> bytes:
        if (start := self.table.LargeCustomOptionsOffset()) > 1:  # large models store the options after the flatbuffer
            return bytes(newer_schema.raw(self.table).Bytes[start : start + self.table.LargeCustomOptionsSize()])
        return self.table.CustomOptionsAsNumpy().tobytes() if self.table.CustomOptionsLength() else b""

    @property
    def intermediates(self) -> tuple[int, ...]:
        return _integers(self.table, "Intermediates")

    def subgraphs(self) -> list[int]:
        """Return the numbers of the subgraphs that the operator calls."""
        kind, fields = CALLING.get(self.code, ("", ()))
        return [getattr(self.options(kind), f"{name}SubgraphIndex")() for name in fields]

    def options(self, kind: str) -> Any:
        """Return the operator's options table of this kind, or a table of defaults if the file has none."""
        options = getattr(tflite, kind)()
        # newer kinds are in a second union, as the first one is full
        if MORE_OPTIONS.get(self.table.BuiltinOptions2Type()) == kind:
            table = self.table.BuiltinOptions2()
        else:
            table = self.table.BuiltinOptions() if OPTIONS.get(self.table.BuiltinOptionsType()) == kind else None
        if table is not None:
            options.Init(table.Bytes, table.Pos)
        else:
            options.Init(struct.pack("<HHi", 4, 4, 4), 4)  # a vtable without fields, and a table that uses it
        newer_schema.refuse_unknown_fields(newer_schema.raw(quick(options)), kind)
        return options


@dataclass
class _Shared:
    """_Shared holds the state that all subgraphs of one file share."""

    subgraphs: dict[int, "File"] = field(default_factory=dict)
    conversions: int = 0


class File:
    """A File is one subgraph of a TFLite model, chosen by signature name or by number. The main subgraph is 0."""

    def __init__(self, content: bytes, path: Path, subgraph: str | int = 0, shared: _Shared | None = None) -> None:
        self._content, self._path, self._shared = content, path, shared or _Shared()
        self._shapes: dict[int, tuple[int, ...]] = {}
        self._infos: dict[int, TensorInfo] = {}
        self._values: dict[int, Array | None] = {}
        self._model = quick(tflite.Model.GetRootAs(content))
        if self._model.Version() != 3:
            raise UnsupportedError(f"its schema version is {self._model.Version()}, and armnb reads version 3")
        self._signatures = [self._model.SignatureDefs(i) for i in range(self._model.SignatureDefsLength())]
        self.number = subgraph if isinstance(subgraph, int) else self._subgraph_of(subgraph)
        if not 0 <= self.number < self._model.SubgraphsLength():
            raise FileError(f"it holds no graph{f' number {self.number}' if self.number else ''}")
        self._graph = quick(self._model.Subgraphs(self.number))
        self._codes = [self._code(self._model.OperatorCodes(i)) for i in range(self._model.OperatorCodesLength())]
        self.inputs, self.outputs = _integers(self._graph, "Inputs"), _integers(self._graph, "Outputs")
        self._tensors = [quick(self._graph.Tensors(i)) for i in range(self._graph.TensorsLength())]
        self.tensor_names = [_text(tensor.Name()) for tensor in self._tensors]
        self.operators = self._operators(self._graph)
        used = {*self.inputs, *self.outputs}
        for operator in self.operators:
            used.update(operator.outputs, set(operator.inputs) - {OPTIONAL})
        if dangling := used - set(range(len(self.tensor_names))):
            raise FileError(f"it refers to tensor {min(dangling)}, but has {len(self.tensor_names)}")

    def subgraph(self, number: int) -> "File":
        """Return another subgraph of the same file."""
        if number not in self._shared.subgraphs:
            self._shared.subgraphs[number] = File(self._content, self._path, number, self._shared)
        return self._shared.subgraphs[number]

    def count_conversion(self) -> None:
        """Count one more converted operator, and raise a LimitError if there are too many.

        A short file can expand exponentially, if each subgraph calls the next one twice.
        """
        self._shared.conversions += 1
        require_count(self._shared.conversions, "operators, with those of its subgraphs")

    def other_signatures(self) -> dict[str, "File"]:
        """Return the subgraphs of the file's other signatures, by name. It is empty if this one is not a signature."""
        signatures = map(self._model.SignatureDefs, range(self._model.SignatureDefsLength()))
        numbers = {_text(signature.SignatureKey()): signature.SubgraphIndex() for signature in signatures}
        if self.number not in numbers.values():
            return {}
        return {name: self.subgraph(number) for name, number in numbers.items() if number != self.number}

    def _subgraph_of(self, name: str) -> int:
        by_name = {_text(signature.SignatureKey()): signature for signature in self._signatures}
        if name not in by_name:
            raise FileError(f"it has no signature {name!r}; its signatures are {list(by_name)}")
        self._signatures = [by_name[name]]
        return by_name[name].SubgraphIndex()

    def called_operators(self) -> list[Operator]:
        """Return the operators of the subgraphs that this one calls, directly or through others."""
        numbers, operators = [self.number], []
        for number in numbers:
            own = self.operators if number == self.number else self.subgraph(number).operators
            operators += own if number != self.number else []
            numbers += {called for operator in own for called in operator.subgraphs()} - set(numbers)
        return operators

    def signature_names(self, side: str) -> dict[int, list[Any]]:
        """Return what this subgraph's signature calls its "Inputs" or "Outputs", by tensor index."""
        names: dict[int, list[Any]] = {}
        for signature in self._signatures:
            if signature.SubgraphIndex() == self.number:
                for entry in map(getattr(signature, side), range(getattr(signature, f"{side}Length")())):
                    names.setdefault(entry.TensorIndex(), []).append(_text(entry.Name()))
                break
        return names

    def info(self, index: int) -> TensorInfo:
        """Return a tensor as the file declares it. Dimensions that its shape signature leaves open are free."""
        if index not in self._infos:
            self._infos[index] = self._read_info(index)
        return self._infos[index]

    def _tensor(self, index: int) -> Any:
        if not 0 <= index < len(self._tensors):
            raise FileError(f"it refers to tensor {index}, but has {len(self._tensors)}")
        return self._tensors[index]

    def _read_info(self, index: int) -> TensorInfo:
        tensor = self._tensor(index)
        shape, signature = self.saved_shape(index), _integers(tensor, "ShapeSignature")
        with blaming(f"tensor {self.tensor_names[index]!r}"):
            dtype = _dtype(_type_name(tensor))
            is_open = len(signature) == len(shape) and signature != shape and not self._data(tensor).size
            quantization = self._quantization(tensor, dtype, len(shape))
            require_tensor(info := TensorInfo(shapes.as_shape(signature if is_open else shape), dtype, quantization))
            return info

    def saved_shape(self, index: int) -> tuple[int, ...]:
        """Return the shape that the tensor had when the file was written, free dimensions included."""
        if index not in self._shapes:
            self._shapes[index] = _integers(self._tensor(index), "Shape")
        return self._shapes[index]

    def sum_quantization(self, index: int) -> tuple[float, int]:
        """Return the scale and zero point of an int32 tensor, which `info` leaves out."""
        table = self._tensor(index).Quantization()
        if table is None or table.ScaleLength() != 1 or not table.Scale(0) > 0:
            raise UnsupportedError(f"tensor {self.tensor_names[index]!r} needs one positive scale")
        return table.Scale(0), table.ZeroPoint(0) if table.ZeroPointLength() else 0

    def zero_scale_hint(self, operator: Operator) -> str:
        """Return text for an error message that names the operator's tensor with a scale of 0, or "" if there is none.

        Some converters write a scale of 0 to mean "not quantized". That is only a problem if the operator needs a
        scale.
        """
        for index in (index for index in (*operator.inputs, *operator.outputs) if index != OPTIONAL):
            tensor = self._tensor(index)
            table, name = tensor.Quantization(), TENSOR_TYPES.get(tensor.Type(), "").lower()
            if name in dtypes.QUANTIZABLE and table and table.ScaleLength() and not table.ScaleAsNumpy().any():
                return f", whose tensor {self.tensor_names[index]!r} has a scale of 0"
        return ""

    def narrow_range(self, index: int) -> tuple[int, int] | None:
        """Return the lowest and highest value of a tensor whose integers have fewer than 8 bits."""
        if (narrow := NARROW_TYPES.get(_type_name(self._tensor(index)))) is None:
            return None
        dtype, bits = narrow
        lowest = -(2 ** (bits - 1)) if dtype == "int8" else 0
        return lowest, lowest + 2**bits - 1

    def block_details(self, index: int) -> tuple[int, int, int] | None:
        """For a blockwise tensor, return the tensor indices of its scales and zero points, and its block size."""
        return newer_schema.block_details(self._tensor(index).Quantization())

    def is_variable(self, index: int) -> bool:
        return self._tensor(index).IsVariable()

    def value(self, index: int) -> Array | None:
        """Return a constant tensor's data, or None for any other tensor."""
        if index not in self._values:
            self._values[index] = self._read_value(index)
        return self._values[index]

    def _read_value(self, index: int) -> Array | None:
        tensor = self._tensor(index)
        data, shape = self._data(tensor), self.saved_shape(index)
        with blaming(f"tensor {self.tensor_names[index]!r}"):
            name = _type_name(tensor)
            if (sparsity := quick(tensor.Sparsity())) is not None:
                return densify(np.frombuffer(data, _dtype(name)), shape, sparsity)
            if tensor.IsVariable() or (not data.size and 0 not in shape):
                return None
            dtype, count = _dtype(name), math.prod(shape)
            bits = NARROW_TYPES.get(name, (dtype, 8 * dtype.itemsize))[1]
            if min(shape, default=0) < 0 or 8 * data.size < count * bits:
                raise FileError(f"{data.size} bytes do not fill {dtype} {shapes.show(shape)}")
        if bits < 8:  # several values share a byte, with the first in the lowest bits
            at_the_top = np.stack([data << shift for shift in range(8 - bits, -1, -bits)], axis=1)
            data = at_the_top.view(dtype) >> (8 - bits)
        return np.frombuffer(data, dtype, count).reshape(shape)

    def _data(self, tensor: Any) -> Array:
        if place := newer_schema.external_place(self._model, tensor):
            return read_external(self._path, *place)
        number, count = tensor.Buffer(), self._model.BuffersLength()
        if number >= max(1, count):
            raise FileError(f"it refers to buffer {number}, but has {count}")
        buffer = quick(self._model.Buffers(number)) if count else None
        if buffer and buffer.Offset() > 1:  # large models store their data after the flatbuffer
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer and buffer.DataLength() else np.empty(0, np.uint8)

    @staticmethod
    def _quantization(tensor: Any, dtype: dtypes.DType, rank: int) -> Quantization | None:
        # A bias's scale is derived from its layer's other operands, so the file's value for it is ignored.
        if dtypes.name_of(dtype) not in dtypes.QUANTIZABLE or (table := quick(tensor.Quantization())) is None:
            return None
        if table.DetailsType():
            raise UnsupportedError(
                "its quantization is blockwise or custom; armnb takes blocks only in a dense layer or an embedding"
            )
        if not table.ScaleLength() or not np.count_nonzero(scales := table.ScaleAsNumpy()):
            return None
        spend(2 * PYTHON_NUMBER * scales.size, "its scales")
        axis = table.QuantizedDimension() if rank > 1 else 0
        return Quantization(scales, table.ZeroPointAsNumpy() if table.ZeroPointLength() else 0, axis)

    @staticmethod
    def _code(table: Any) -> str:
        number = max(table.BuiltinCode(), table.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            return f"custom operator {_text(table.CustomCode())!r}"
        return OPERATORS.get(number, f"builtin operator {number}")

    def _operators(self, graph: Any) -> list[Operator]:
        require_count(min(graph.OperatorsLength(), len(self._content) // 4), "operators")
        return [
            Operator(
                index, self._codes[table.OpcodeIndex()], _integers(table, "Inputs"), _integers(table, "Outputs"), table
            )
            for index, table in enumerate(map(quick, map(graph.Operators, range(graph.OperatorsLength()))))
        ]
