"""This module writes a Graph of ONNX operators to a file."""

import json
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnb import __version__
from armnb.files import replacing
from armnb.formats.onnx.reader import STATE_KEY
from armnb.graph import Array, Tensor, TensorInfo
from armnb.graph.names import Names
from armnb.writers.graph import Graph, Operator

OPSET = 20
OPSET_FOR_16_BITS = 21
"""The opset for a model that is quantized to 16 bits. In this opset, ONNX Runtime breaks some int8 models."""
LARGEST_MESSAGE = 2**31 - 2**26  # bytes of weights; a protobuf is limited to 2 GiB
LEAST_EXTERNAL = 1024
EXTERNAL_ALIGNMENT = 2**16  # so that a runtime can map the weights into memory
SERVING = {
    "Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Transpose", "Reshape", "Flatten", "Shape",
    "Squeeze", "Unsqueeze", "Identity",
}  # fmt: skip
"""The helper operators. If a layer becomes several nodes, the first that is not a helper gets the layer's name."""


def write(graph: Graph, path: Path) -> None:
    """Write the model. Weights that are too large for one file go into "NAME.onnx.data" beside it."""
    with replacing(path) as file, ExitStack() as files:
        is_large = graph.constant_bytes > LARGEST_MESSAGE
        location = f"{path.name}.data"
        external = files.enter_context(replacing(path.with_name(location))) if is_large else None
        file.write(_Serializer(graph, external, location).model.SerializeToString())


def _opset(graph: Graph) -> int:
    operators = (operator for each in graph.with_children() for operator in each.operators)
    zero_points = (op.inputs[2] for op in operators if op.code in ("QuantizeLinear", "DequantizeLinear"))
    return OPSET_FOR_16_BITS if any(x and x.dtype.itemsize == 2 for x in zero_points) else OPSET


def _declared(name: str, info: TensorInfo) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(info.dtype), info.shape)


class _Serializer:
    """A _Serializer builds the protobuf messages in place, because copying a graph would copy its weights."""

    def __init__(self, graph: Graph, external: BinaryIO | None, location: str) -> None:
        self._external, self._location = external, location
        self._tensor_names, self._node_names = Names([*graph.inputs, *graph.outputs]), Names()
        self._names = {tensor: name for side in (graph.outputs, graph.inputs) for name, tensor in side.items()}
        self._domains = {"": _opset(graph)}
        self.model = onnx.ModelProto(producer_name="armnb", producer_version=__version__)
        self._fill(self.model.graph, graph)
        self.model.opset_import.extend(helper.make_opsetid(*pair) for pair in self._domains.items())
        self.model.ir_version = helper.find_min_ir_version_for(self.model.opset_import, ignore_unknown=True)
        for name, (initial, _) in graph.state.items():  # an input with an initializer may be left out
            self._add_initializer(self.model.graph, name, np.asarray(initial.value))
        if graph.state:
            pairs = {name: following for name, (_, following) in graph.state.items()}
            self.model.metadata_props.add(key=STATE_KEY, value=json.dumps(pairs))

    def _name(self, tensor: Tensor, wish: str) -> str:
        if tensor not in self._names:
            self._names[tensor] = self._tensor_names.claim(tensor.name or wish)
        return self._names[tensor]

    def _fill(self, proto: onnx.GraphProto, graph: Graph) -> None:
        proto.name, constants = graph.name or "network", dict[Tensor, str]()
        proto.input.extend(_declared(self._name(x, name), x) for name, x in graph.inputs.items())
        for operator, name in zip(graph.operators, self._operator_names(graph.operators), strict=True):
            domain, _, code = operator.code.rpartition(".")
            self._domains.setdefault(domain, 1)
            node = proto.node.add(op_type=code, domain=domain, name=name)
            for x in operator.inputs:
                if x is not None and x.value is not None and x not in constants:
                    constants[x] = self._tensor_names.claim(x.name or f"{name}:constant")
                    self._add_initializer(proto, constants[x], x.value)
                node.input.append("" if x is None else constants.get(x) or self._names[x])
            node.output.extend(self._name(y, name) for y in operator.outputs)
            for key, value in operator.options.items():
                self._add_attribute(node, key, value)
        proto.output.extend(_declared(self._names[y], graph.declared[name]) for name, y in graph.outputs.items())

    def _operator_names(self, operators: list[Operator]) -> list[str]:
        groups = defaultdict(list)
        for operator in operators:
            groups[operator.name].append(operator)
        mains = {next((op for op in group if op.code not in SERVING), group[-1]) for group in groups.values()}
        return [self._node_names.claim(op.name if op in mains else f"{op.name}:{op.code}") for op in operators]

    def _add_attribute(self, node: onnx.NodeProto, key: str, value: Any) -> None:
        if isinstance(value, Graph):
            self._fill(node.attribute.add(name=key, type=onnx.AttributeProto.GRAPH).g, value)
        elif isinstance(value, np.dtype):
            node.attribute.append(helper.make_attribute(key, helper.np_dtype_to_tensor_dtype(value)))
        else:
            stored = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            node.attribute.append(helper.make_attribute(key, stored))

    def _add_initializer(self, proto: onnx.GraphProto, name: str, value: Array) -> None:
        tensor = proto.initializer.add(name=name, dims=value.shape)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        if self._external is None or value.nbytes < LEAST_EXTERNAL:
            tensor.raw_data = value.tobytes()
            return
        self._external.write(bytes(-self._external.tell() % EXTERNAL_ALIGNMENT))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, entry in ("location", self._location), ("offset", self._external.tell()), ("length", value.nbytes):
            tensor.external_data.add(key=key, value=str(entry))
        self._external.write(value.tobytes())
