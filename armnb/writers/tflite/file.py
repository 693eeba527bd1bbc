"""This module writes a Graph of TFLite operators to a file."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tflite

from armnb import __version__
from armnb.files import replacing
from armnb.graph import Array, Tensor, TensorInfo
from armnb.graph.names import Names
from armnb.writers.graph import Graph, Operator
from armnb.writers.tflite.tensors import Handle, OwnState

LARGEST_FLATBUFFER = 2**31 - 2**26  # bytes of weights; a flatbuffer is limited to 2 GiB
LEAST_OUTSIDE = 1024
ALIGNMENT = 64
SPARE_BYTES = 64  # XNNPACK may read a little beyond the end of its weights
LAST_OLD_CODE = 127
FIRST_VERSIONS = {"BROADCAST_TO": 2}
SIGNATURE = "serving_default"
OPTION_TABLES = {
    "CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D", "CONV_3D": "Conv3D", "MAX_POOL_2D": "Pool2D",
    "AVERAGE_POOL_2D": "Pool2D", "BATCH_MATMUL": "BatchMatMul", "MEAN": "Reducer", "SUM": "Reducer",
    "REDUCE_MAX": "Reducer", "REDUCE_MIN": "Reducer", "REDUCE_PROD": "Reducer", "L2_NORMALIZATION": "L2Norm",
    "LSTM": "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM", "RANDOM_UNIFORM": "Random",
    "RANDOM_STANDARD_NORMAL": "Random",
}  # fmt: skip
"""The name of each operator's options table, if the table is not simply named after the operator."""


def write(graph: Graph, path: Path) -> None:
    """Write the model. Weights that are too large for a flatbuffer follow it in the same file."""
    start = None
    if graph.constant_bytes > LARGEST_FLATBUFFER:  # the flatbuffer's size does not depend on where the weights start
        start = _aligned(len(_Serializer(graph, ALIGNMENT).content))
    serializer = _Serializer(graph, start)
    with replacing(path) as file:
        file.write(serializer.content)
        for offset, value in serializer.outside:
            file.write(bytes(offset - file.tell()))
            file.write(value.tobytes())
        file.write(bytes(SPARE_BYTES))


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


class _Serializer:
    """A _Serializer builds the flatbuffer, with the classes that were generated from the schema."""

    def __init__(self, graph: Graph, start: int | None) -> None:
        self._builder = flatbuffers.Builder(2**20 + (0 if start else graph.constant_bytes))
        self._next_offset = start
        self.outside: list[tuple[int, Array]] = []
        """The weights to write after the flatbuffer, each with its offset in the file."""
        self._graphs, self._codes = list(graph.with_children()), dict[str, int]()
        self._buffers, self._buffer_numbers = [self._table("Buffer")], dict[int, int]()
        subgraphs = [self._subgraph(each) for each in reversed(self._graphs)][::-1]
        model = self._table(
            "Model",
            Version=3,
            Description=f"Written by armnb {__version__}",
            OperatorCodes=self._tables([self._code(code) for code in self._codes]),
            Subgraphs=self._tables(subgraphs),
            Buffers=self._tables(self._buffers),
            SignatureDefs=self._tables([self._signature(graph)]),
        )
        self._builder.Finish(model, b"TFL3")
        self.content = memoryview(self._builder.Bytes)[self._builder.Head() :]

    def _table(self, kind: str, **fields: Any) -> int:
        """Add a table. A string or an array is stored first, and a field that is None is left out."""
        builder, module = self._builder, import_module(f"tflite.{kind}")
        stored = {}
        for name, value in fields.items():
            if isinstance(value, str):
                stored[name] = builder.CreateString(value, errors="replace")
            elif isinstance(value, np.ndarray):
                stored[name] = builder.CreateNumpyVector(value)
            elif value is not None:
                stored[name] = self._graphs.index(value) if isinstance(value, Graph) else value
        module.Start(builder)
        for name, value in stored.items():
            getattr(module, f"Add{name}")(builder, value)
        return module.End(builder)

    def _tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return self._builder.EndVector()

    def _buffer(self, value: Array | None) -> int:
        if value is None or not value.size:
            return 0
        if id(value) not in self._buffer_numbers:
            self._buffer_numbers[id(value)] = len(self._buffers)
            if self._next_offset and value.nbytes >= LEAST_OUTSIDE:
                self._buffers.append(self._table("Buffer", Offset=self._next_offset, Size=value.nbytes))
                self.outside.append((self._next_offset, value))
                self._next_offset += _aligned(value.nbytes)
            else:
                self._builder.Prep(16, value.nbytes)
                self._buffers.append(self._table("Buffer", Data=self._builder.CreateByteVector(value.tobytes())))
        return self._buffer_numbers[id(value)]

    def _tensor(self, tensor: Tensor, name: str, declared: TensorInfo, usual: Sequence[int] | None) -> int:
        signature = np.array([dim if isinstance(dim, int) else -1 for dim in declared.shape], np.int32)
        quantization = None
        if steps := tensor.quantization:
            scales, zero_points = steps.scales().ravel(), steps.zero_points().ravel()
            quantization = self._table(
                "QuantizationParameters", Scale=scales, ZeroPoint=zero_points, QuantizedDimension=steps.axis
            )
        return self._table(
            "Tensor",
            Name=name,
            Type=getattr(tflite.TensorType, "RESOURCE" if isinstance(tensor, Handle) else tensor.dtype.name.upper()),
            Shape=np.abs(signature) if usual is None else np.array(usual, np.int32),
            ShapeSignature=signature if (signature < 0).any() else None,
            HasRank=True,
            Buffer=self._buffer(tensor.value),
            Quantization=quantization,
            IsVariable=isinstance(tensor, OwnState),
        )

    def _subgraph(self, graph: Graph) -> int:
        names = {tensor: name for side in (graph.outputs, graph.inputs) for name, tensor in side.items()}
        taken = Names(names.values())
        for operator in graph.operators:
            for tensor in *operator.inputs, *operator.outputs, *operator.options.get("intermediates", ()):
                if tensor is not None and tensor not in names:
                    names[tensor] = taken.claim(tensor.name or f"{operator.name}:{operator.code.lower()}")
        self._numbers = {tensor: number for number, tensor in enumerate(names)}
        declared = {graph.outputs[name]: info for name, info in graph.declared.items()}
        usual = {graph.inputs[name]: shape for name, shape in graph.usual_shapes.items()}
        tensors = [self._tensor(x, name, declared.get(x, x), usual.get(x)) for x, name in names.items()]
        return self._table(
            "SubGraph",
            Name=graph.name,
            Tensors=self._tables(tensors),
            Inputs=self._indices(list(graph.inputs.values())),
            Outputs=self._indices(list(graph.outputs.values())),
            Operators=self._tables([self._operator(operator) for operator in graph.operators]),
        )

    def _indices(self, tensors: Sequence[Tensor | None]) -> Array:
        return np.array([-1 if tensor is None else self._numbers[tensor] for tensor in tensors], np.int32)

    def _operator(self, operator: Operator) -> int:
        options = dict(operator.options)
        fields: dict[str, Any] = {"CustomOptions": options.pop("custom", None)}
        if intermediates := options.pop("intermediates", None):
            fields["Intermediates"] = self._indices(intermediates)
        kind = OPTION_TABLES.get(operator.code, operator.code.title().replace("_", "")) + "Options"
        if hasattr(tflite.BuiltinOptions, kind):
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
            fields["BuiltinOptions"] = self._table(kind, **options)
        else:
            assert not options, operator.code
        return self._table(
            "Operator",
            OpcodeIndex=self._codes.setdefault(operator.code, len(self._codes)),
            Inputs=self._indices(operator.inputs),
            Outputs=self._indices(operator.outputs),
            **fields,
        )

    def _code(self, code: str) -> int:
        is_custom = not code.isupper()
        number = tflite.BuiltinOperator.CUSTOM if is_custom else getattr(tflite.BuiltinOperator, code)
        return self._table(
            "OperatorCode",
            BuiltinCode=number,
            DeprecatedBuiltinCode=min(number, LAST_OLD_CODE),
            CustomCode=code if is_custom else None,
            Version=FIRST_VERSIONS.get(code, 1),
        )

    def _signature(self, graph: Graph) -> int:
        """Write the file's signature. The main graph was written last, so `_numbers` holds its tensor indices."""

        def entries(side: str, tensors: dict[str, Tensor]) -> int:
            names = {graph.aliases.get((side, name), name): tensor for name, tensor in tensors.items()}
            return self._tables(
                [self._table("TensorMap", Name=n, TensorIndex=self._numbers[x]) for n, x in names.items()]
            )

        inputs, outputs = entries("input", graph.inputs), entries("output", graph.outputs)
        return self._table("SignatureDef", SignatureKey=SIGNATURE, Inputs=inputs, Outputs=outputs)
