"""This module recognizes how TensorFlow's converter writes `rows[i] = row`, as in a Keras recurrent layer's steps.

The file concatenates rows[:i], the new row and rows[i + 1:]. The sizes of the two slices depend on the loop's counter,
so each step would need a new plan. A Select gives the same result with fixed sizes.
"""

from armnb import layers
from armnb.formats.tflite.context import OperatorContext
from armnb.graph import Node, Tensor
from armnb.layers.reshaping import ShapeChange


def with_row_replaced(op: OperatorContext, parts: list[Tensor]) -> Tensor | None:
    """If `parts` are rows[:i], a new row and rows[i + 1:], add a Select that replaces the row, and return its output.

    Otherwise add nothing, and return None.
    """
    if len(parts) != 3 or parts[1].shape[:1] != (1,) or not all(part.same_encoding(op.declared) for part in parts):
        return None
    writers, row = op.builder.target.writers, parts[1]
    head, tail = writers[parts[0]], writers[parts[2]]
    if not (_is_open_slice(head) and _is_open_slice(tail)):
        return None
    (rows, head_begin, head_size), (same_rows, tail_begin, tail_size) = head.inputs, tail.inputs
    index, next_index = _first_entry(writers, head_size, others=-1), _first_entry(writers, tail_begin, others=0)
    if rows is not same_rows or not (_holds_only(head_begin, 0) and _holds_only(tail_size, -1)):
        return None
    if index is None or next_index is None or not _is_one_more(writers, next_index, index):
        return None
    positions = op.positions(rows, 0)
    wanted = op.add(layers.Gather(), positions, op.scalar(index))  # Gather raises an error if the index is out of range
    return op.select(op.compare("Equal", positions, wanted), row, rows)


def _is_open_slice(node: Node) -> bool:
    return isinstance(node.layer, layers.Deferred) and isinstance(node.layer.layer, layers.Slice)


def _holds_only(x: Tensor, number: int) -> bool:
    return x.value is not None and bool((x.value == number).all())


def _unshaped(writers: dict[Tensor, Node], x: Tensor) -> Tensor:
    while isinstance(writers[x].layer, ShapeChange):
        x = writers[x].inputs[0]
    return x


def _first_entry(writers: dict[Tensor, Node], vector: Tensor, others: int) -> Tensor | None:
    """Return the tensor that a vector's first entry comes from, if all other entries are the constant `others`."""
    if not isinstance(writers[vector].layer, layers.Concat | layers.Stack):
        return None
    first, *rest = writers[vector].inputs
    return _unshaped(writers, first) if first.size == 1 and all(_holds_only(x, others) for x in rest) else None


def _is_one_more(writers: dict[Tensor, Node], larger: Tensor, smaller: Tensor) -> bool:
    node = writers[larger]
    if node.layer != layers.ElementwiseBinary("Add"):
        return False
    return any(_unshaped(writers, a) is smaller and _holds_only(b, 1) for a, b in (node.inputs, node.inputs[::-1]))
