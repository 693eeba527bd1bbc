"""This pass merges layers that apply the same operation to the same operands."""

from collections.abc import Hashable

from armnb.graph import Constant, Input, Node, Output, Tensor
from armnb.layers import StandIn
from armnb.optimizer.editor import Editor

LARGEST_COMPARED = 256
"""The most elements in a constant that is compared by value. Exporters repeat small constants for every use. Larger
constants count as equal only if they are the same tensor.
"""


def merge_duplicates(graph: Editor) -> None:
    """Keep one of several layers that have equal parameters and operands."""
    first: dict[Hashable, Node] = {}
    for node in graph.walk():
        layer = node.layer
        if isinstance(layer, Input | Constant | Output | StandIn) or layer.runs_every_time or not layer.is_built_in:
            continue
        encodings = tuple((tensor.dtype, tensor.quantization) for tensor in node.outputs)
        original = first.setdefault((repr(node.layer), *map(_identity, node.inputs), encodings), node)
        if original is not node:
            graph.record([node], f"removed: {original.name} computes the same")
            graph.bypass(node, *original.outputs)


def _identity(tensor: Tensor) -> Hashable:
    if tensor.value is None or tensor.size > LARGEST_COMPARED:
        return tensor
    return tensor.shape, tensor.dtype, tensor.quantization, tensor.value.tobytes()
