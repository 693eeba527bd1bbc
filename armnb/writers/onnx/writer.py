"""This module defines OnnxWriter, which handles types, quantization, layouts and state. Other files have its rules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.graph import Network, Node, Quantization, Tensor, Variable
from armnb.graph.names import Names
from armnb.layers.control import ControlLayer
from armnb.layers.quantized_weights import QuantizedWeightsLayer
from armnb.layers.recurrent import RecurrentLayer
from armnb.layers.sources import MeasuringLayer
from armnb.optimizer.activations import recognize_gelu
from armnb.optimizer.constants import fold_constants
from armnb.optimizer.conversions import remove_inverse_conversions
from armnb.optimizer.dead import remove_dead_layers
from armnb.optimizer.duplicates import merge_duplicates
from armnb.optimizer.layer_norm import recognize_layer_norm
from armnb.optimizer.layouts import then
from armnb.writers.base import Remarks, Writer
from armnb.writers.composer import FLOAT, unnamed
from armnb.writers.graph import Graph
from armnb.writers.onnx.attention import with_grouped_attention
from armnb.writers.onnx.layout import put_channels_first, to_channels_first, to_channels_last
from armnb.writers.onnx.unsigned import as_unsigned, needs_unsigned
from armnb.writers.preparing import Pass, after_passes
from armnb.writers.rules import MOVING, Results, Rules, Step

RULES = Rules()
writes = RULES.register

# ONNX Runtime does its own folding and fusion, and recognizes its patterns best in a graph that is as exported.
PASSES: list[Pass] = [
    remove_dead_layers,
    partial(fold_constants, keep_quantized=True),
    remove_inverse_conversions,
    merge_duplicates,
    recognize_layer_norm,
    recognize_gelu,
    put_channels_first,
]

TAKES_ANY_TYPE = (
    layers.Cast | layers.Quantize | layers.Dequantize | layers.Reinterpret | layers.Bitcast | MeasuringLayer
    | ControlLayer | RecurrentLayer
)  # fmt: skip
# For these types, ONNX Runtime lacks kernels for many operators.
NARROW_FLOATS = {"float16": "float32", "bfloat16": "float32"}
RARE_INTEGERS = {"int8": "int32", "uint8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64"}
WITH_COMPLEX = layers.Fourier | layers.ComplexPart | layers.Bitcast


class OnnxWriter(Writer):
    """An OnnxWriter writes ONNX operators.

    A complex tensor becomes a float tensor with a last axis of its two parts.
    """

    format_name = "ONNX"
    rules = RULES

    def __init__(self, remarks: Remarks | None = None) -> None:
        super().__init__(remarks)
        self._decoded: dict[Tensor, Tensor] = {}
        self._transposes: dict[Tensor, tuple[Tensor, tuple[int, ...]]] = {}
        self._output_names = Names()
        self._is_unsigned = False
        self._unsigned: dict[Tensor, Tensor] = {}
        """The uint8 form of each int8 tensor."""

    def prepared(self, net: Network) -> Network:
        self._output_names = Names(tensor.name for tensor in (*net.inputs, *net.outputs))
        for tensor in *net.inputs, *net.outputs:
            if tensor.dtype.kind == "c":
                self.remarks.refused["ONNX Runtime does not support complex inputs or outputs"].append(
                    repr(tensor.name)
                )
        self._is_unsigned = needs_unsigned(net)
        return after_passes(with_grouped_attention(net), PASSES)

    def write(self, step: Step) -> Results:
        layer = step.layer
        if any(t.dtype.kind == "c" for t in step.tensors) and not isinstance(layer, WITH_COMPLEX):
            return self._part_by_part(step)
        if not isinstance(layer, TAKES_ANY_TYPE):
            if any(tensor.quantization for tensor in step.tensors):
                if step.clamp and _is_within(step.y, step.clamp):
                    self.take_clamp()
                is_wide = isinstance(layer, layers.FullyConnected) and step.x.dtype.name in ("int16", "uint16")
                return self._product_of_16_bits(step) if is_wide else self.in_floats(step)
            types = _types_to_replace(step)
            if any(tensor.dtype.name in types for tensor in step.tensors):
                return self.in_types(step, types)
        if not step.is_channels_first:
            return self.by_rule(step)
        # The rules expect every image to have its channels last. The Transposes that they add cancel these two.
        order = to_channels_last(step.y.rank)
        y = unnamed(step.y.reshaped(tuple(step.y.shape[axis] for axis in order)))
        inner = replace(step, inputs=(self.transposed(step.x, order), *step.inputs[1:]), outputs=(y,))
        result = self.by_rule(replace(inner, is_channels_first=False))
        assert isinstance(result, Tensor)
        return self.transposed(result, to_channels_first(y.rank))

    def _part_by_part(self, step: Step) -> Results:
        """Write a layer that moves complex elements, by moving the real and the imaginary parts separately."""
        if not isinstance(step.layer, MOVING) or isinstance(step.layer, layers.Pad):
            raise UnsupportedError(
                "complex numbers can be written only for Fourier transforms, and for layers that move them or take "
                "their parts"
            )
        halves = []
        for part in layers.ComplexPart("Real"), layers.ComplexPart("Imag"):
            inputs = tuple(self.add(part, x) if x.dtype.kind == "c" else x for x in step.inputs)
            outputs = tuple(unnamed(y, FLOAT) for y in step.outputs)
            halves.append(self.described(outputs, self.write(replace(step, inputs=inputs, outputs=outputs))))
        return [
            real and imaginary and self.add(layers.Stack(-1), real, imaginary)
            for real, imaginary in zip(*halves, strict=True)
        ]

    # ---- Layouts ----

    def transpose(self, x: Tensor, order: tuple[int, ...]) -> Tensor:
        """Write a Transpose, merging it with any Transpose just before it."""
        y = unnamed(x.reshaped(tuple(x.shape[axis] for axis in order)))
        if earlier := self._transposes.get(self.in_file(x)):
            x, order = earlier[0], then(earlier[1], order)
        if order == tuple(range(x.rank)):
            return self.bind(y, x)
        if (stored := self.stored_weights(x)) and stored.value is not None and (old := stored.quantization):
            new = old if old.axis is None else Quantization(old.scale, old.zero_point, order.index(old.axis))
            return self.dequantized(self.constant(stored.value.transpose(order), None, new, stored.name))
        result = self.operator("Transpose", [x], y, perm=order)
        self._transposes[result] = x, order
        return result

    def channels_first(self, x: Tensor) -> Tensor:
        """Return an image in ONNX's layout."""
        return self.transposed(x, to_channels_first(x.rank))

    def on_image(self, code: str, step: Step, *others: Tensor | None, **options: Any) -> Tensor:
        """Add an operator whose first operand and whose output have their channels first."""
        shape = tuple(step.y.shape[axis] for axis in to_channels_first(step.y.rank))
        y = self.operator(code, [self.channels_first(step.x), *others], step.y.reshaped(shape), **options)
        return self.transposed(y, to_channels_last(y.rank))

    # ---- Quantization ----

    def dequantized(self, x: Tensor) -> Tensor:
        """Write a DequantizeLinear, even for a constant, so that the operator which reads it can run on integers."""
        if self._is_unsigned and x.dtype == "int8":
            x = self._as_unsigned(x)
        y = self._linear("DequantizeLinear", x, x, unnamed(x, FLOAT))
        self._decoded[y] = x
        return y

    def quantized(self, x: Tensor, y: Tensor) -> Tensor:
        """Write a QuantizeLinear."""
        if not (self._is_unsigned and y.quantization and y.dtype == "int8"):
            return self._linear("QuantizeLinear", x, y, y) if y.quantization else x
        unsigned = self.quantized(x, as_unsigned(y))
        signed = self._linear("QuantizeLinear", self.dequantized(unsigned), y, y)  # pruned, unless an output needs it
        self._unsigned[signed] = unsigned
        return signed

    def _as_unsigned(self, x: Tensor) -> Tensor:
        unsigned, stored = as_unsigned(x), self.in_file(x)
        if x.value is not None:
            return unsigned
        if stored not in self._unsigned:
            real = self._linear("DequantizeLinear", x, x, unnamed(x, FLOAT))
            self._unsigned[stored] = self.quantized(real, unnamed(unsigned))
        return self.bind(unsigned, self._unsigned[stored])

    def _product_of_16_bits(self, step: Step) -> Tensor:
        """Write a product of 16-bit operands.

        ONNX Runtime rounds one operand of a quantized Gemm or MatMul to 8 bits, so this is a float MatMul.

        It would also quantize float weights that are multiplied by a DequantizeLinear's result, so the input is
        dequantized with a Cast instead.
        """
        steps = step.x.quantization
        assert steps
        scale, zero = float(steps.scales().item()), int(steps.zero_points().item())
        x = self.scaled(self.scaled(self.cast(self.plain(step.x), FLOAT), 1, -zero), scale)
        weights = self.real(step.inputs[1])
        matrix = self.transposed(weights, (1, 0)) if step.layer.transpose_weights else weights
        y = self.add(replace(step.layer, transpose_weights=False), x, matrix)
        return self.quantized(
            self.binary("Add", y, self.real(self.bias_with_scales(step))) if step.inputs[2:] else y, step.y
        )

    def stored_weights(self, x: Tensor) -> Tensor | None:
        """Return the quantized constant of which x is the float form, if there is one."""
        stored = self._decoded.get(self.in_file(x))
        return stored if stored and stored.value is not None else None

    def _linear(self, code: str, x: Tensor, stored: Tensor, y: Tensor) -> Tensor:
        steps = stored.quantization
        assert steps
        if stored.dtype.name not in ("int8", "uint8", "int16", "uint16", "int32"):
            raise UnsupportedError(f"ONNX has no quantized {stored.dtype}")
        parameters: Sequence[Tensor] = self.constant(steps.scales()), self.constant(steps.zero_points(), stored.dtype)
        return self.operator(code, [x, *parameters], y, **({} if steps.axis is None else {"axis": steps.axis}))

    # ---- State ----

    def read_variable(self, graph: Graph, node: Node) -> Tensor:
        """Write a variable. ONNX has no variables, so each becomes an input, and its next value an output."""
        assert isinstance(node.layer, Variable)
        name, following = (self._output_names.claim(node.output.name + ending) for ending in ("", ".next"))
        graph.inputs[name] = node.output
        graph.state[name] = self.constant(node.layer.initial), following
        graph.outputs[following] = node.output
        self.note("ONNX has no state, so give each output 'NAME.next' to the next run as the input 'NAME'")
        return node.output

    def assign_variable(self, graph: Graph, variable: str, value: Tensor) -> None:
        name = next(name for name in graph.state if graph.inputs[name].name == variable)
        graph.outputs[graph.state[name][1]] = self.bind(unnamed(graph.inputs[name]), value)

    def as_output(self, x: Tensor, output: Tensor) -> Tensor:
        """Declare an output.

        The file declares the network's shape for the output, which can be more exact than the shape from a rule.
        """
        return self.bind(unnamed(output), x)

    def graph(self, net: Network, inputs: dict[str, Tensor]) -> Graph:
        """Write one graph. An output gets an Identity if it needs its own operator, and state outputs come last."""
        graph = super().graph(net, inputs)
        of_state = {following for _, following in graph.state.values()}
        writers = {y: operator for operator in self.operators for y in operator.outputs}
        described, graph.outputs = graph.outputs, {}
        for name in sorted(described, key=of_state.__contains__):
            y = self.in_file(described[name])
            if name in inputs and y is not inputs[name]:
                self.remarks.refused["an input has the same name; rename one of them"].append(f"output {name!r}")
            elif name not in inputs and (y not in writers or y in graph.outputs.values()):
                y = self.operator("Identity", [y], described[name])
            graph.outputs[name], graph.declared[name] = y, described[name]
        return graph


def _is_within(y: Tensor, clamp: layers.Activation) -> bool:
    """Return whether quantizing to y already clamps the values at least as tightly as `clamp`."""
    limits = np.iinfo(y.dtype) if y.quantization else None
    return limits is not None and y.quantize(clamp.bounds or ()).tolist() == [limits.min, limits.max]


def _types_to_replace(step: Step) -> dict[str, str]:
    layer = step.layer
    if isinstance(layer, QuantizedWeightsLayer):
        return NARROW_FLOATS
    has_few_kernels = isinstance(layer, layers.Select | layers.Pad | layers.Tile | layers.BroadcastTo)
    if isinstance(layer, MOVING) and not has_few_kernels:
        return {"bfloat16": "float32"}
    if isinstance(layer, layers.Bitwise) and not layer.operation.startswith("Shift"):
        return {}
    return NARROW_FLOATS | RARE_INTEGERS
