"""This module turns an ONNX file's protobuf messages into plain Python values."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from armnb.errors import FileError, UnsupportedError
from armnb.formats.external import read_external
from armnb.formats.onnx.messages import protos
from armnb.graph import Array, TensorInfo, dtypes, shapes
from armnb.graph.limits import require_tensor, spend

OLDEST_OPSET = 7
NEWEST_OPSET = 29
"""The newest opset that the converters were checked against."""
TYPE_NAMES = {number: name.lower() for name, number in protos.TensorProto.DataType.items()}
NUMPY_NAMES = {"float": "float32", "double": "float64"}
ATTRIBUTE_FIELDS = {
    protos.AttributeProto.FLOAT: "f",
    protos.AttributeProto.INT: "i",
    protos.AttributeProto.STRING: "s",
    protos.AttributeProto.TENSOR: "t",
    protos.AttributeProto.GRAPH: "g",
}
LIST_FIELDS = {
    protos.AttributeProto.FLOATS: "floats",
    protos.AttributeProto.INTS: "ints",
    protos.AttributeProto.STRINGS: "strings",
}
NUMBER_FIELDS: dict[int, str] = {
    protos.TensorProto.FLOAT: "float_data",
    protos.TensorProto.INT64: "int64_data",
    **dict.fromkeys((protos.TensorProto.INT32, protos.TensorProto.INT8, protos.TensorProto.UINT8), "int32_data"),
}
"""The field that holds the values of a tensor without raw bytes, for the usual types."""


@dataclass(frozen=True)
class Operator:
    """An Operator is a node of an ONNX graph or function. `code` starts with the domain, unless that is the default."""

    code: str
    opset: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, protos.AttributeProto]
    proto: protos.NodeProto

    @classmethod
    def of(cls, node: protos.NodeProto, opsets: dict[str, int]) -> "Operator":
        domain = domain_of(node)
        code = f"{domain}.{text(node.op_type)}" if domain else text(node.op_type)
        attributes = {attribute.name: attribute for attribute in node.attribute}
        return cls(
            code, opsets.get(domain, 1), tuple(map(text, node.input)), tuple(map(text, node.output)), attributes, node
        )

    def bound(self, arguments: dict[str, protos.AttributeProto]) -> "Operator":
        """Return the operator with each attribute that refers to a function's argument replaced by that argument."""
        given = {key: arguments.get(a.ref_attr_name) if a.ref_attr_name else a for key, a in self.attributes.items()}
        return replace(self, attributes={key: value for key, value in given.items() if value is not None})

    def place(self, index: int) -> str:
        """Return the operator's description for an error message. `index` is its position in its graph."""
        return f"node {text(self.proto.name) or index!r} ({self.code})"

    def module(self) -> str:
        """Return the path of the PyTorch module that the node came from.

        The exporter lists the enclosing modules, and then the node itself.
        """
        scopes = [text(entry.value) for entry in self.proto.metadata_props if entry.key == "pkg.torch.onnx.name_scopes"]
        names = re.findall(r"'([^']*)'", "".join(scopes))
        is_inside = len(names) > 1 and names[0] == ""  # the outermost module has no name
        return names[-2] if is_inside else ""

    def subgraphs(self) -> list[protos.GraphProto]:
        return [attribute.g for attribute in self.attributes.values() if attribute.HasField("g")]

    def reads(self) -> Iterator[str]:
        """Yield the names of the operator's operands, and of the outer values that its subgraphs read."""
        yield from self.inputs
        for graph in self.subgraphs():
            inner = [Operator.of(node, {}) for node in graph.node]
            own = {text(value.name) for value in (*graph.input, *graph.initializer)}
            own.update(name for operator in inner for name in operator.outputs)
            names = [name for operator in inner for name in operator.reads()] + [text(v.name) for v in graph.output]
            yield from (name for name in names if name not in own)


def text(value: str | bytes) -> str:
    """Return a name as a string. Protobuf gives bytes for a name that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def domain_of(item: Any) -> str:
    return "" if item.domain == "ai.onnx" else text(item.domain)


def opsets_of(owner: protos.ModelProto | protos.FunctionProto) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in owner.opset_import}


def parse(content: Any) -> protos.ModelProto:
    try:
        model = protos.ModelProto.FromString(content)
    except DecodeError:
        model = protos.ModelProto()
    if not model.graph.output:
        raise FileError("it is neither a TFLite nor an ONNX model, or it is cut short; fetch or export it again")
    if (version := opsets_of(model).get("", OLDEST_OPSET)) < OLDEST_OPSET:
        raise UnsupportedError(
            f"its opset is {version}, and armnb reads {OLDEST_OPSET} and later; convert it with onnx.version_converter"
        )
    if version > NEWEST_OPSET:
        warnings.warn(
            f"the model's opset is {version}, and armnb knows opsets up to {NEWEST_OPSET}. An operator whose meaning "
            "has changed since then would give a wrong result; upgrade armnb, or export the model for an older opset",
            stacklevel=5,
        )
    if not model.opset_import:
        raise FileError("it names no opset, so it may be cut short; fetch or export it again")
    return model


def as_dtype(number: int) -> dtypes.DType:
    name = TYPE_NAMES.get(number, f"type {number}")
    if NUMPY_NAMES.get(name, name) not in dtypes.NAMES:
        raise UnsupportedError(f"it is {name}, and armnb has only {', '.join(dtypes.NAMES)}")
    return dtypes.as_dtype(NUMPY_NAMES.get(name, name))


def declared(kind: protos.TypeProto) -> TensorInfo:
    if not kind.HasField("tensor_type"):
        what = (kind.WhichOneof("value") or "value without a type").removesuffix("_type")
        raise UnsupportedError(f"it is a {what}, and armnb has only tensors")
    dtype = as_dtype(kind.tensor_type.elem_type)
    if not kind.tensor_type.HasField("shape"):
        raise UnsupportedError("the file does not give its rank, which armnb needs")
    dims = kind.tensor_type.shape.dim
    # Dimensions with the same name must be equal. But exporters also write names such as "?" or "None" on dimensions
    # that are meant to differ, so those names are dropped.
    names = Counter(dim.dim_param for dim in dims)

    def size(dim: Any) -> shapes.Dim:
        if dim.HasField("dim_value"):
            return dim.dim_value if dim.dim_value >= 0 else None
        name = text(dim.dim_param)
        return name if names[name] == 1 and name.lower() not in ("", "?", "none", "-1", "*", "unk", "dynamic") else None

    return TensorInfo(tuple(map(size, dims)), dtype)


def attribute_value(attribute: protos.AttributeProto) -> Any:
    """Return an attribute's value. Only an unusual attribute needs the slow import of `onnx`."""
    if not attribute.ref_attr_name and attribute.type in ATTRIBUTE_FIELDS:
        return getattr(attribute, ATTRIBUTE_FIELDS[attribute.type])
    if not attribute.ref_attr_name and attribute.type in LIST_FIELDS:
        return list(getattr(attribute, LIST_FIELDS[attribute.type]))
    from onnx import helper

    return helper.get_attribute_value(attribute)


def array_of(tensor: protos.TensorProto | protos.SparseTensorProto, model: Path) -> Array:
    """Return a tensor's values. `model` is the path of the ONNX file, which is used to find external data."""
    if isinstance(tensor, protos.SparseTensorProto):
        raise UnsupportedError("it is sparse, and armnb reads only dense weights")
    is_packed = tensor.data_type in (protos.TensorProto.INT4, protos.TensorProto.UINT4)
    if min(tensor.dims, default=0) < 0:
        raise FileError(f"its shape {list(tensor.dims)} has a negative size")
    require_tensor(
        info := TensorInfo(tuple(tensor.dims), as_dtype(protos.TensorProto.INT8 if is_packed else tensor.data_type))
    )
    spend(info.nbytes, "its data")
    try:
        if tensor.data_location != protos.TensorProto.EXTERNAL:
            return _converted_by_onnx(tensor) if is_packed else _inline_values(tensor, info)
        data = _external_bytes(tensor, model, (info.size + 1) // 2 if is_packed else info.nbytes)
        if not is_packed:
            return data.view(info.dtype).reshape(info.sizes)
        inline = protos.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data.tobytes())
        return _converted_by_onnx(inline)
    except (ValueError, TypeError) as error:
        raise FileError(f"its data does not fill its shape {list(tensor.dims)} ({error})") from None


def _inline_values(tensor: protos.TensorProto, info: TensorInfo) -> Array:
    """Return the values that a tensor's own message holds. Only an unusual form needs the slow import of `onnx`."""
    if not tensor.HasField("segment"):
        if tensor.HasField("raw_data"):
            return np.frombuffer(tensor.raw_data, info.dtype).reshape(info.sizes)
        if field := NUMBER_FIELDS.get(tensor.data_type):
            return np.asarray(getattr(tensor, field)).astype(info.dtype).reshape(info.sizes)
    return _converted_by_onnx(tensor)


def _converted_by_onnx(tensor: protos.TensorProto) -> Array:
    from onnx import numpy_helper

    return numpy_helper.to_array(tensor)


def _external_bytes(tensor: protos.TensorProto, model: Path, size: int) -> Array:
    given = {entry.key: text(entry.value) for entry in tensor.external_data}
    if int(given.get("length", size)) != size:
        raise ValueError(f"its length is given as {given['length']} bytes, but its shape takes {size}")
    return read_external(model, given.get("location", ""), int(given.get("offset", 0)), size)


def in_running_order(operators: list[Operator]) -> Iterable[tuple[int, Operator]]:
    """Yield the operators with their indices, ordered so that each comes after the operators whose outputs it reads.

    ONNX requires this order, but not all tools that edit graphs keep it.
    """
    writers = {name: index for index, operator in enumerate(operators) for name in operator.outputs if name}
    waits = [{writers[name] for name in operator.reads() if name in writers} for operator in operators]
    readers: list[list[int]] = [[] for _ in operators]
    for index, needed in enumerate(waits):
        for writer in needed:
            readers[writer].append(index)
    ready = [index for index, needed in enumerate(waits) if not needed]
    while ready:
        yield (index := heappop(ready)), operators[index]
        for reader in readers[index]:
            waits[reader].remove(index)
            if not waits[reader]:
                heappush(ready, reader)
    if stuck := [index for index, needed in enumerate(waits) if needed]:
        raise FileError(f"its graph has a cycle, on which node {stuck[0]} ({operators[stuck[0]].code}) depends")
