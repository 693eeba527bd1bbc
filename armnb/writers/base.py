"""This module defines Writer, which walks over a network and tracks its tensors for both file formats."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from armnb import layers
from armnb.errors import GraphError, UnsupportedError
from armnb.graph import Assign, Constant, Input, Network, Node, Output, Quantization, Tensor, TensorInfo, Variable
from armnb.layers.weighted import WeightedLayer, sum_scales
from armnb.optimizer.children import child_network
from armnb.writers.composer import FLOAT, Composer, unnamed
from armnb.writers.graph import Graph, Operator
from armnb.writers.rules import LOWERINGS, Results, Rules, Step

MOST_LISTED = 20
MOST_NAMED = 3
SMALL_CONSTANT = 256  # bytes; equal constants up to this size are stored once


@dataclass
class Remarks:
    """Remarks lists, by reason, the layers that cannot be written and the layers that are written with a change."""

    refused: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    changed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


class Writer(Composer):
    """A Writer turns one network's layers into a format's operators. Each child network gets its own Writer."""

    format_name: ClassVar[str]
    rules: ClassVar[Rules]

    def __init__(self, remarks: Remarks | None = None) -> None:
        super().__init__()
        self.remarks = remarks or Remarks()
        self.operators: list[Operator] = []
        self.readers: dict[Tensor, list[Node]] = defaultdict(list)
        """Maps each tensor of the network to the layers that read it."""
        self.fed: set[Tensor] = set()
        """The inputs that the model's caller supplies."""
        self.never_negative: set[Tensor] = set()
        self._written: dict[Tensor, Tensor] = {}
        self._small_constants: dict[tuple[Any, ...], Tensor] = {}
        self.current: Node | None = None
        """The layer of the network that is being written."""
        self._took_clamp = False

    # ---- What a format provides ----

    @abstractmethod
    def prepared(self, net: Network) -> Network:
        """Return the network after the passes that suit this format."""

    @abstractmethod
    def write(self, step: Step) -> Results:
        """Write one layer, converting its types first if the format needs that."""

    @abstractmethod
    def read_variable(self, graph: Graph, node: Node) -> Tensor:
        """Return the value that a variable has at the start of a run."""

    @abstractmethod
    def assign_variable(self, graph: Graph, variable: str, value: Tensor) -> None:
        """Store `value` in the variable for the next run."""

    # ---- Whole networks ----

    def model(self, net: Network) -> Graph:
        """Return the operators of a whole model, or raise an error that names every layer that cannot be written."""
        if not net.outputs:
            raise GraphError("the network has no output; mark one with net.output(tensor, name)")
        prepared = self.prepared(net)
        self.fed = set(prepared.inputs)
        graph = self.graph(prepared, {tensor.name: tensor for tensor in prepared.inputs})
        if self.remarks.refused:
            lines = _sentences(self.remarks.refused)
            advice = "Replace those layers, cut them out with net.extract, or save the network as .armnb."
            raise UnsupportedError("\n".join([f"{self.format_name} cannot hold this network:", *lines, advice]))
        graph.notes += _sentences(self.remarks.changed)
        graph.prune()
        return graph

    def graph(self, net: Network, inputs: dict[str, Tensor]) -> Graph:
        """Write a prepared network's layers, and return them as a graph with these inputs."""
        graph, applied = Graph(net.name, inputs, {}, self.operators), set()
        for node in net.nodes:
            for tensor in node.inputs:
                self.readers[tensor].append(node)
        for node in net.nodes:
            layer, self.current = node.layer, node
            if isinstance(layer, Input | Output) and layer.alias:
                graph.aliases["input" if isinstance(layer, Input) else "output", node.output.name] = layer.alias
            if isinstance(layer, Variable):
                self.bind(node.output, self.read_variable(graph, node))
            elif isinstance(layer, Assign):
                self.assign_variable(graph, layer.variable, node.inputs[0])
            elif isinstance(layer, Output):
                graph.outputs[node.output.name] = self.as_output(node.inputs[0], node.output)
            elif node in applied:
                self.bind(node.output, node.inputs[0])
            elif not isinstance(layer, Input | Constant) and (clamp := self._write_node(node)):
                applied.add(clamp)
            if isinstance(layer, layers.Activation) and layer.bounds and layer.bounds[0] >= 0:
                self.never_negative.add(node.output)
        return graph

    def child(self, step: Step, field_name: str, given: Sequence[Tensor | None]) -> tuple[Self, Network]:
        """Return a writer for a child network, and that network.

        Inputs that are `given` as constants become constants.
        """
        assert self.current
        parent = replace(step.node, name=step.node.name or self.current.name)
        writer = type(self)(self.remarks)
        writer.current = self.current
        return writer, writer.prepared(child_network(parent, field_name, given))

    def as_output(self, x: Tensor, output: Tensor) -> Tensor:
        """Return the file's tensor for one of the network's outputs."""
        return self.in_file(x)

    def _write_node(self, node: Node) -> Node | None:
        """Write one layer.

        If its operators also apply the clamp (such as a ReLu) that follows it, return that clamp.
        """
        first, self._took_clamp = len(self.operators), False
        clamp = self._following_clamp(node)
        self.values.note(node)
        try:
            if not Step.of(node).layer.is_built_in:
                raise UnsupportedError("it is a layer class of your own, which only armnb can run")
            if isinstance(node.layer, layers.StandIn):
                raise UnsupportedError(node.layer.reason)
            self._bind_results(node, self.write(Step.of(node, Step.of(clamp).layer if clamp else None)))
        except (UnsupportedError, GraphError) as error:
            self.remarks.refused[str(error)].append(str(replace(node, layer=Step.of(node).layer)))
        if clamp and self._took_clamp:
            for operator in self.operators[first:]:
                operator.layers += clamp.members
            return clamp
        return None

    def _following_clamp(self, node: Node) -> Node | None:
        reader, *others = self.readers[node.output] or [node]
        is_clamp = type(reader.layer) is layers.Activation and reader.layer.bounds and reader is not node
        return reader if is_clamp and not others and reader.output.same_encoding(node.output) else None

    def _bind_results(self, node: Node, results: Results) -> None:
        assert results is not None
        listed = [results] if isinstance(results, Tensor) else results
        for position, (tensor, result) in enumerate(zip(node.outputs, listed, strict=True)):
            if result is not None:
                self.bind(tensor, result)
            elif self.readers[tensor]:
                raise UnsupportedError(f"the format's operator does not give its output {position}")

    # ---- For the rules ----

    def emit(self, node: Node) -> None:
        self._bind_results(node, self.write(Step.of(node)))

    def by_rule(self, step: Step) -> Results:
        """Write a layer by the format's own rule, or else as simpler layers."""
        results = self.rules.apply(self, step) or LOWERINGS.apply(self, step)
        if results is None:
            waiting = f" with its {' and '.join(step.waiting)} computed at run time" if step.waiting else ""
            described = f"{step.layer.type} {step.layer.variant}".rstrip()
            raise UnsupportedError(f"the format has no operator for this form of {described}{waiting}")
        return results

    def operator(
        self, code: str, inputs: Sequence[Tensor | None], like: TensorInfo | Sequence[TensorInfo], **options: Any
    ) -> Any:
        """Add one of the format's operators. Return an output for `like`, or a list of them if that is a list."""
        assert self.current
        outputs = [
            Tensor(info.shape, info.dtype, info.quantization, name=getattr(info, "name", ""))
            for info in ([like] if isinstance(like, TensorInfo) else like)
        ]
        operands = [None if tensor is None else self.in_file(tensor) for tensor in inputs]
        self.operators.append(Operator(code, operands, outputs, options, self.current.name, self.current.members))
        return outputs[0] if isinstance(like, TensorInfo) else outputs

    def in_file(self, x: Tensor) -> Tensor:
        """Return the tensor of the file that holds x."""
        if x.value is not None and x.nbytes <= SMALL_CONSTANT:
            return self._small_constants.setdefault((x.dtype, x.shape, x.quantization, x.value.tobytes()), x)
        return self._written.get(x, x)

    def bind(self, x: Tensor, holder: Tensor) -> Tensor:
        """Record that x is held by the already written tensor `holder`, and return x."""
        self._written[x] = self.in_file(holder)
        return x

    def take_clamp(self) -> None:
        """Record that this step's operators also apply `step.clamp`."""
        self._took_clamp = True

    def note(self, difference: str) -> None:
        """Tell the user that the file differs from the current layer in this way."""
        assert self.current
        described = str(replace(self.current, layer=Step.of(self.current).layer))
        if described not in self.remarks.changed[difference][-1:]:
            self.remarks.changed[difference].append(described)

    def setting(self, step: Step, name: str, dtype: Any) -> Tensor:
        """Return one of the layer's parameters as a tensor of this type, whether or not it is constant."""
        if name in step.waiting:
            return self.cast(step.waiting[name], dtype)
        return self.constant(getattr(step.layer, name), dtype)

    def integers(self, values: Any, dtype: str = "int64") -> Tensor:
        """Return a constant of whole numbers, such as a list of axes."""
        return self.constant(values, dtype)

    def in_types(self, step: Step, types: Mapping[str, str]) -> Results:
        """Write a layer in other types. Each tensor whose type is a key of `types` is cast before or after it."""

        def new_type(tensor: Tensor) -> str | None:
            return None if tensor.quantization else types.get(tensor.dtype.name)

        inputs = tuple(self.cast(x, new_type(x) or x.dtype) for x in step.inputs)
        outputs = tuple(unnamed(y, new_type(y)) for y in step.outputs)
        layer = step.layer
        if hasattr(layer, "dtype"):
            layer = replace(layer, dtype=types.get(layer.dtype, layer.dtype))
        results = self.described(outputs, self.write(replace(step, layer=layer, inputs=inputs, outputs=outputs)))
        return [result and self.cast(result, y.dtype) for result, y in zip(results, step.outputs, strict=True)]

    def in_floats(self, step: Step) -> Results:
        """Write a quantized layer as a float one, between layers that dequantize and quantize."""
        inputs = list(step.inputs)
        if isinstance(step.layer, WeightedLayer) and step.x.quantization and inputs[2:]:
            inputs[2] = self.bias_with_scales(step)
        operands = tuple(self.dequantized(x) if x.quantization else x for x in inputs)
        outputs = tuple(unnamed(y, FLOAT) if y.quantization else y for y in step.outputs)
        results = self.described(outputs, self.write(replace(step, inputs=operands, outputs=outputs, clamp=None)))
        return [result and self.quantized(result, y) for result, y in zip(results, step.outputs, strict=True)]

    def dequantized(self, x: Tensor) -> Tensor:
        """Return the float32 values of a quantized operand."""
        return self.real(x)

    def quantized(self, x: Tensor, y: Tensor) -> Tensor:
        """Return float32 values, converted to the type and quantization of the output y."""
        return self.stored_as(x, y)

    def bias_with_scales(self, step: Step) -> Tensor:
        """Return a quantized layer's bias as int32 with the scales of its sums, or else as floats."""
        x, weights, bias = step.inputs
        scales = sum_scales(x, weights)
        if bias.value is not None and np.abs(bias.value).max() < 2**31 and scales.all():
            return self.constant(bias.value, "int32", Quantization(scales, 0, 0), bias.name)
        return self.binary("Mul", self.cast(self.plain(bias), FLOAT), self.constant(scales))

    def described(self, outputs: Sequence[Tensor], results: Results) -> list[Tensor | None]:
        """Return a rule's results as a list, each with the shape and encoding of its output."""
        assert results is not None
        listed = [results] if isinstance(results, Tensor) else results
        return [result and self.bind(unnamed(y), result) for y, result in zip(outputs, listed, strict=True)]


def _sentences(layers_by_reason: Mapping[str, list[str]]) -> list[str]:
    lines = []
    for reason, names in list(layers_by_reason.items())[:MOST_LISTED]:
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        lines.append(f"{', '.join(names[:MOST_NAMED])}{more}: {reason}.")
    if len(layers_by_reason) > MOST_LISTED:
        lines.append(f"There are {len(layers_by_reason) - MOST_LISTED} more reasons.")
    return lines
