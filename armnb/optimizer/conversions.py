"""This pass removes conversions that undo each other."""

import numpy as np

from armnb.graph import Tensor
from armnb.layers import Cast, Dequantize, Quantize, Reinterpret
from armnb.optimizer.editor import Editor


def remove_inverse_conversions(graph: Editor) -> None:
    """Remove a conversion and its inverse where the first loses nothing, and conversions that change nothing."""
    for node in graph.walk(Cast | Quantize | Dequantize | Reinterpret):
        (x,), y = node.inputs, node.output
        if x.same_encoding(y):
            graph.record([node], "removed: it leaves the values as they are")
            graph.bypass(node, x)
        elif _is_lossless(graph, x, isinstance(node.layer, Reinterpret)) and graph.source(x).same_encoding(y):
            graph.record([graph.producer(x), node], "removed: the second undoes the first")
            graph.bypass(node, graph.source(x))


def _is_lossless(graph: Editor, converted: Tensor, of_stored_values: bool) -> bool:
    """Return whether a conversion keeps every value.

    Quantizing and narrowing a float both round, and converting back cannot undo that.
    """
    if of_stored_values:
        return graph.layer_of(converted, Reinterpret) is not None
    if graph.layer_of(converted, Dequantize):
        return graph.source(converted).dtype.itemsize <= 2
    if graph.layer_of(converted, Cast):
        old, new = graph.source(converted).dtype, converted.dtype
        return np.can_cast(old, new, "safe") and new.itemsize > old.itemsize
    return False
