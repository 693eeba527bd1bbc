"""This module defines TfliteWriter, which handles types, quantization and state. Other files have its rules."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from armnb import layers
from armnb.errors import GraphError, UnsupportedError
from armnb.graph import Input, Network, Node, Tensor, TensorInfo, Variable
from armnb.layers.control import ControlLayer
from armnb.layers.quantized_weights import QuantizedWeightsLayer
from armnb.layers.recurrent import RecurrentLayer
from armnb.layers.sources import MeasuringLayer
from armnb.optimizer import pipeline
from armnb.optimizer.attention import recognize_attention, recognize_rotary
from armnb.optimizer.layer_norm import recognize_layer_norm
from armnb.writers.base import Remarks, Writer
from armnb.writers.composer import unnamed
from armnb.writers.graph import Graph
from armnb.writers.preparing import after_passes
from armnb.writers.rules import MOVING, Results, Rules, Step
from armnb.writers.tflite import quantized
from armnb.writers.tflite.tensors import Handle

RULES = Rules()
writes = RULES.register

# TFLite has no operators for the layers that these three passes make.
PASSES = [run for run in pipeline.ORDER if run not in (recognize_attention, recognize_rotary, recognize_layer_norm)]

TAKES_ANY_TYPE = (
    layers.Cast | layers.Quantize | layers.Dequantize | layers.Reinterpret | layers.Bitcast | MeasuringLayer
    | ControlLayer | RecurrentLayer
)  # fmt: skip
# For these types, LiteRT lacks kernels for many operators.
OTHER_FLOATS = {"float16": "float32", "bfloat16": "float32", "float64": "float32"}
RARE_INTEGERS = {"int8": "int32", "uint8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64"}
MOST_AXES = {"STRIDED_SLICE": 5, "SLICE": 5, "PAD": 5, "PADV2": 5, "TRANSPOSE": 6, "BATCH_MATMUL": 5, "SELECT_V2": 5}


class TfliteWriter(Writer):
    format_name = "TFLite"
    rules = RULES

    def __init__(self, remarks: Remarks | None = None) -> None:
        super().__init__(remarks)
        self.variables: dict[Tensor, Variable] = {}
        self.kept_by_operators: set[str] = set()
        """The variables that an LSTM operator keeps as its own state."""
        self._is_signed = False
        self._signed: dict[Tensor, Tensor] = {}
        self._handles: dict[str, Tensor] = {}

    def prepared(self, net: Network) -> Network:
        prepared = after_passes(net, PASSES)
        self._is_signed = quantized.mixes_signs(prepared)
        return prepared

    def model(self, net: Network) -> Graph:
        """Write the whole model. An input with free dimensions also gets example sizes, which LiteRT starts with."""
        graph = super().model(net)
        self._initialize_variables(graph)
        usual = {node.output.name: node.layer.usual_shape for node in net.nodes if isinstance(node.layer, Input)}
        graph.usual_shapes = {name: usual[name] or shape for name, shape in net.example_shapes().items()}
        return graph

    def write(self, step: Step) -> Results:
        layer = step.layer
        is_quantized = any(tensor.quantization for tensor in step.tensors)
        is_converting = isinstance(layer, layers.Quantize | layers.Dequantize)
        is_unsigned = any(tensor.quantization and tensor.dtype == "uint8" for tensor in step.tensors)
        if self._is_signed and is_unsigned and (is_converting or not isinstance(layer, TAKES_ANY_TYPE)):
            return self._in_signed(step)
        if isinstance(layer, TAKES_ANY_TYPE):
            return self.by_rule(step)
        if is_quantized:
            with suppress(GraphError, UnsupportedError):  # this form of the layer needs float arithmetic
                if results := self._on_integers(step):
                    return results
            return self.in_floats(step)
        types = _types_to_replace(step)
        if any(tensor.dtype == "float64" for tensor in step.tensors):
            self.note("LiteRT does not compute in float64, so the file uses float32")
        if any(tensor.dtype == "uint64" for tensor in step.tensors):
            raise UnsupportedError("LiteRT does not compute in uint64")
        if any(tensor.dtype.name in types for tensor in step.tensors):
            return self.in_types(step, types)
        return self.by_rule(step)

    def operator(self, code: str, inputs: Any, like: Any, **options: Any) -> Any:
        results = super().operator(code, inputs, like, **options)
        ranks = [tensor.rank for tensor in (*inputs, *self.operators[-1].outputs) if tensor is not None]
        if code in MOST_AXES and max(ranks) > MOST_AXES[code]:
            raise UnsupportedError(f"LiteRT's {code} takes at most {MOST_AXES[code]} axes")
        return results

    def indices(self, values: Any) -> Tensor:
        """Return a constant of int32, the type in which LiteRT takes axes and sizes."""
        return self.constant(values, "int32")

    def fused(self, step: Step) -> dict[str, int]:
        """Return the option that fuses the following clamp into an operator, if TFLite has that clamp."""
        name = quantized.CLAMPS.get(step.clamp.bounds or (0, 0)) if step.clamp else None
        if name is None or not (step.y.dtype == "float32" or step.y.quantization):
            return {}
        self.take_clamp()
        return {"FusedActivationFunction": getattr(tflite.ActivationFunctionType, name)}

    def copied(self, x: Tensor, like: TensorInfo) -> Tensor:
        """Return a new tensor with the stored values of x, and the quantization of `like`."""
        return self.operator("CAST", [x], like)

    # ---- Quantization ----

    def _on_integers(self, step: Step) -> Results:
        if not quantized.picks_elements(step):
            return self.by_rule(step) if quantized.has_integer_kernel(step) else None
        if any(t.quantization and t.dtype.itemsize > 1 for t in step.tensors):
            return None
        stored = [x for x in step.inputs if x.quantization]
        common = stored[0] if len(stored) == 1 else step.y
        if all(tensor.same_encoding(common) for tensor in (*stored, *step.outputs)):
            return self.by_rule(step)
        inputs = tuple(self.stored_as(x, common) if x.quantization else x for x in step.inputs)
        outputs = tuple(unnamed(common.reshaped(y.shape)) for y in step.outputs)
        results = self.described(outputs, self.by_rule(replace(step, inputs=inputs, outputs=outputs, clamp=None)))
        return [result and self.stored_as(result, y) for result, y in zip(results, step.outputs, strict=True)]

    def _in_signed(self, step: Step) -> Results:
        """Write a uint8 layer in int8. Its results are converted back, and unused conversions are pruned later."""
        outputs = tuple(map(quantized.as_signed, step.outputs))
        results = self.described(
            outputs, self.write(replace(step, inputs=tuple(map(self._as_signed, step.inputs)), outputs=outputs))
        )
        converted = []
        for result, y in zip(results, step.outputs, strict=True):
            if result and result.dtype != y.dtype:
                signed, result = result, self.operator("QUANTIZE", [result], y)
                self._signed[result] = signed
            converted.append(result)
        return converted

    def _as_signed(self, x: Tensor) -> Tensor:
        if (signed := quantized.as_signed(x)) is x or x.value is not None:
            return signed
        if (stored := self.in_file(x)) not in self._signed:
            self._signed[stored] = self.operator("QUANTIZE", [x], unnamed(signed))
        return self.bind(unnamed(signed), self._signed[stored])

    # ---- Inputs, outputs and state ----

    def graph(self, net: Network, inputs: dict[str, Tensor]) -> Graph:
        """Write one graph. Each output needs a tensor of its own, which an operator writes."""
        graph = super().graph(net, inputs)
        written = {y for operator in self.operators for y in operator.outputs}
        for (name, y), declared in zip(list(graph.outputs.items()), net.outputs, strict=True):
            if y not in written:
                graph.outputs[name] = self.unchanged(y, declared)
            written.discard(y)
            graph.declared[name] = declared
        return graph

    def unchanged(self, x: Tensor, like: TensorInfo) -> Tensor:
        """Return a copy of x, of any type."""
        if x.dtype.name == "bfloat16":
            return self.copied(x, like)
        shape = x.shape if all(isinstance(dim, int) for dim in x.shape) else None
        sizes = self.indices(shape) if shape is not None else self.cast(self.sizes(x), "int32")
        return self.operator("RESHAPE", [x, sizes], like)

    def read_variable(self, graph: Graph, node: Node) -> Tensor:
        assert isinstance(node.layer, Variable)
        name, self.variables[node.output] = node.output.name, node.layer
        self._handles[name] = self._handle(name)
        return self.operator("READ_VARIABLE", [self._handles[name]], node.output)

    def assign_variable(self, graph: Graph, variable: str, value: Tensor) -> None:
        if variable not in self.kept_by_operators:
            self.operator("ASSIGN_VARIABLE", [self._handles[variable], value], [])

    def _handle(self, name: str) -> Tensor:
        self.operator("VAR_HANDLE", [], [], Container="", SharedName=name)
        self.operators[-1].outputs.append(handle := Handle((), np.dtype("int32"), name=f"{name}:handle"))
        return handle

    def _initialize_variables(self, graph: Graph) -> None:
        """Write the graph that LiteRT calls once, to give the variables their first values."""
        start = TfliteWriter(self.remarks)
        start.current = self.current
        for tensor, layer in self.variables.items():
            if tensor.name not in self.kept_by_operators:
                initial = self.constant(layer.initial, None, tensor.quantization, f"{tensor.name}:initial")
                start.operator("ASSIGN_VARIABLE", [start._handle(tensor.name), initial], [])
        if start.operators:
            self.operator("CALL_ONCE", [], [], InitSubgraphIndex=Graph("start", {}, {}, start.operators))
            graph.operators.insert(0, replace(self.operators[-1], layers=()))


def _types_to_replace(step: Step) -> dict[str, str]:
    layer = step.layer
    if isinstance(layer, QuantizedWeightsLayer):
        return OTHER_FLOATS
    if isinstance(layer, layers.Bitwise) and layer.operation == "Xor":
        return {}
    if isinstance(layer, MOVING):
        lacks_bools = not isinstance(layer, layers.Reshape | layers.ExpandDims | layers.Squeeze | layers.Select)
        rare = {"uint16": "int32", "uint32": "int64", "int16": "int32"}
        return OTHER_FLOATS | rare | ({"bool": "int8"} if lacks_bools and step.y.dtype == bool else {})
    return OTHER_FLOATS | RARE_INTEGERS
