"""This pass merges chains of reshapes."""

from armnb.graph import Tensor, shapes
from armnb.layers import BroadcastTo, Concat, Reshape
from armnb.layers.reshaping import ShapeChange
from armnb.optimizer.editor import Editor


def merge_reshapes(graph: Editor) -> None:
    """Merge consecutive changes of shape into one Reshape, and remove those that leave the shape as it is."""
    for node in graph.walk(BroadcastTo | Concat):
        (x, *others), y = node.inputs, node.output
        if not others and shapes.all_known(x.shape) and x.shape == y.shape and x.same_encoding(y):
            graph.record([node], "removed: it only copies its operand")
            graph.bypass(node, x)
    for node in graph.walk(ShapeChange):
        (x,), y = node.inputs, node.output
        if not (shapes.all_known(x.shape) and x.same_encoding(y)):
            continue
        if graph.layer_of(x, ShapeChange) and _is_plain(source := graph.source(x), y):
            chain = [graph.producer(x), node] if graph.is_private(x) else [node]
            if source.shape == y.shape:
                graph.record(chain, "removed: the reshapes undo each other")
                graph.bypass(node, source)
            else:
                graph.record(chain, "consecutive reshapes became one")
                graph.merge(chain, chain[0], Reshape(y.sizes), [source])
        elif x.shape == y.shape:
            graph.record([node], "removed: it leaves the shape as it is")
            graph.bypass(node, x)


def _is_plain(source: Tensor, result: Tensor) -> bool:
    return shapes.all_known(source.shape) and source.same_encoding(result)
