"""This module computes, once, the layers whose results do not depend on the input's values."""

from armnb.backends import reference
from armnb.graph import Array, Constant, Layer, Node, Tensor
from armnb.layers import Dequantize
from armnb.layers.sources import Sizes
from armnb.optimizer.editor import Editor
from armnb.optimizer.values import Values, can_compute


def fold_constants(graph: Editor, keep_quantized: bool = False) -> None:
    """Compute the layers whose operands are all constant, and the shapes that are known."""
    values = Values()
    for node in graph.walk():
        if keep_quantized and isinstance(node.layer, Dequantize) and node.inputs[0].quantization:
            continue
        results = _results(node, values)
        if results is None or isinstance(node.layer, Constant | Sizes):
            continue
        is_symbolic = any(result.dtype == object for result in results)
        graph.record(
            [node], "follows from the sizes, and is computed with them" if is_symbolic else "computed while compiling"
        )
        sources = [_source(graph, node, old, result) for old, result in zip(node.outputs, results, strict=True)]
        for old, source in zip(node.outputs, sources, strict=True):
            if graph.reads(old):
                values.note(source)
                graph.insert(source)
        graph.bypass(node, *(source.output for source in sources))


def _results(node: Node, values: Values) -> list[Array] | None:
    """Return the values of the layer's outputs, or None if they are unknown. A value that holds symbolic sizes is an
    array of objects.
    """
    constants = [tensor.value for tensor in node.inputs if tensor.value is not None]
    if len(constants) == len(node.inputs) and can_compute(node):
        return reference.fold(node, constants)
    values.note(node)
    known = [value for value in map(values.symbolic_value, node.outputs) if value is not None]
    return known if len(known) == len(node.outputs) else None


def _source(graph: Editor, node: Node, old: Tensor, value: Array) -> Node:
    """Return a layer without operands that gives this value in the place of `old`."""
    layer: Layer
    if value.dtype == object:
        layer, stored = Sizes(tuple(value.flat), value.shape, old.dtype.name), None
    else:
        layer = constant = Constant(old.reshaped(old.shape), value.astype(old.dtype, copy=False))
        stored = constant.value
    name = node.name if len(node.outputs) == 1 else graph.fresh_name(node.name)
    return Node(
        name, layer, (), (Tensor(old.shape, old.dtype, old.quantization, name=old.name, value=stored),), node.origin
    )
