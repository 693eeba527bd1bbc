"""Computes, once, the layers whose results do not depend on the input's values."""

from collections.abc import Sequence

from armnb.backends import CpuRef, reference
from armnb.graph import Array, Constant, Input, Node, Output, Tensor, shapes
from armnb.layers import Dequantize
from armnb.layers.sources import MeasuringLayer
from armnb.optimizer.editor import Editor


def fold_constants(graph: Editor, keep_quantized: bool = False) -> None:
    """Computes the layers whose operands are all constant, and the shapes that are known."""
    for node in graph.walk():
        if keep_quantized and isinstance(node.layer, Dequantize) and node.inputs[0].quantization:
            continue
        if (results := computed(node, [tensor.value for tensor in node.inputs])) is None:
            continue
        graph.record([node], "computed while compiling")
        constants = []
        for old, value in zip(node.outputs, results, strict=True):
            layer = Constant(old.reshaped(old.shape), value.astype(old.dtype, copy=False))
            constants.append(Tensor(old.shape, old.dtype, old.quantization, name=old.name, value=layer.value))
            if graph.reads(old):
                name = node.name if len(results) == 1 else graph.fresh_name(node.name)
                graph.insert(Node(name, layer, (), (constants[-1],), node.origin))
        graph.bypass(node, *constants)


def computed(node: Node, values: Sequence[Array | None]) -> list[Array] | None:
    """The layer's outputs, if these values of its operands, with None for unknown ones, decide them."""
    known = [value for value in values if value is not None]
    if isinstance(node.layer, MeasuringLayer):
        can_compute = shapes.is_fixed(node.inputs[0].shape)
    else:
        can_compute = len(known) == len(values) and not isinstance(node.layer, Input | Constant | Output)
    if not can_compute or CpuRef().declines(node):
        return None
    return reference.fold(node, known)
