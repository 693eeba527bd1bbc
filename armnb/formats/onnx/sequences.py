"""This module converts ONNX's operators on sequences of tensors, which exporters write for Python lists."""

from dataclasses import replace

from armnb import layers
from armnb.errors import FileError, GraphError, UnsupportedError
from armnb.formats import composed, sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import as_dtype
from armnb.formats.onnx.values import (
    TABLE_WIDTH,
    ListedSequence,
    PackedSequence,
    SplitSequence,
    Value,
    count_of,
    packed,
    type_of,
)
from armnb.graph import Tensor, shapes
from armnb.graph.limits import require_count

ONNX_FLOAT = 1
MOST_LISTED = 16
"""The most rows for which splitting a tensor into rows makes a separate tensor for each.

A tensor with more rows is kept whole, because a loop probably reads them.
"""


@converts("SequenceEmpty")
def empty(op: OperatorContext, emit: OnnxEmitter) -> Value:
    return ListedSequence((), as_dtype(op.attribute("dtype", ONNX_FLOAT)))


@converts("SequenceConstruct")
def construct(op: OperatorContext, emit: OnnxEmitter) -> Value:
    return ListedSequence(tuple(op.operands()), op.stored(0).dtype)


@converts("SequenceLength")
def length(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    return emit.scalar(count_of(emit, op.sequence(0)))


def _fixed_position(sequence: ListedSequence, position: Tensor, may_be_end: bool = False) -> int | None:
    """Return a constant position, counted from the front, or None if the position is computed at run time."""
    if position.value is None:
        return None
    count, index = len(sequence.items), position.value.item()
    if not -count <= index < (count + 1 if may_be_end else count):
        raise GraphError(f"position {index} is out of range for a sequence of {count} tensors")
    return index if index >= 0 else index + count


def _checked_position(emit: OnnxEmitter, sequence: PackedSequence, position: Tensor, may_be_end: bool) -> Tensor:
    """Return a position, counted from the front, as a vector of one element. A run checks that it is in range."""
    count, index = emit.size(sequence.table, 0), emit.reshape(emit.cast(position, "int64"), 1)
    index = emit.select(emit.compare("Less", index, 0), emit.binary("Add", index, count), index)
    bounds = (
        emit.compare("GreaterOrEqual", index, 0),
        emit.compare("LessOrEqual" if may_be_end else "Less", index, count),
    )
    is_inside = emit.add(layers.LogicalBinary("LogicalAnd"), *bounds)
    return composed.asserted(emit, index, is_inside, "the position is out of range for the sequence")


def _cut(emit: OnnxEmitter, x: Tensor, begin: Tensor | None, end: Tensor | None, axis: int = 0) -> Tensor:
    """Return x[begin:end], along one axis."""
    fields = {name: bound for name, bound in (("begin", begin), ("end", end)) if bound}
    layer = layers.StridedSlice((None,), (None,), axes=(axis,))
    return emit.add(*sized.settle(emit.values, layer, [x], lambda: sized.opened(x, [axis]), **fields))


def _offset(emit: OnnxEmitter, sequence: PackedSequence, index: Tensor) -> Tensor:
    """Return how many elements come before an item, as a vector of one element."""
    counts = emit.add(layers.Reduce("Prod", 1), sequence.table)
    return emit.add(layers.Gather(), emit.add(layers.CumSum(), emit.vector(0, counts)), index)


@converts("SequenceAt")
def item(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    sequence, position = op.sequence(0), emit.scalar(op.operand(1))
    if isinstance(sequence, ListedSequence) and (index := _fixed_position(sequence, position)) is not None:
        return sequence.items[index]
    if isinstance(sequence, SplitSequence):
        place = emit.reshape(position, 1) if sequence.keeps_axis else position
        if not sequence.bounds:
            return emit.add(layers.Gather(sequence.axis), sequence.whole, place)
        begin, end = (emit.add(layers.Gather(), bounds, place) for bounds in sequence.bounds)
        return _cut(emit, sequence.whole, begin, end, sequence.axis)
    return _packed_item(emit, packed(emit, sequence), position)


def _with_fixed_sizes(emit: OnnxEmitter, x: Tensor, shape: shapes.Shape) -> Tensor:
    """Return x, reshaped so that the fixed sizes in `shape` are known before the run. Its other sizes stay free."""
    return emit.add(layers.Reshape(tuple(dim if isinstance(dim, int) else 0 for dim in shape), copy_zeros=True), x)


def _packed_item(emit: OnnxEmitter, sequence: PackedSequence, position: Tensor) -> Tensor:
    if (shape := sequence.type.shape) is None:
        raise UnsupportedError("it reads a sequence before anything is put into it, so the item's rank is unknown")
    if shapes.is_fixed(shape):  # all items have one shape, so they are the rows of one tensor
        rows = emit.vector(emit.size(sequence.table, 0), *shapes.sizes(shape))
        return emit.add(layers.Gather(), emit.add(*sized.reshape(emit.values, sequence.elements, rows)), position)
    counts, place = emit.add(layers.Reduce("Prod", 1), sequence.table), emit.reshape(position, 1)
    end = emit.add(layers.Gather(), emit.add(layers.CumSum(), counts), place)
    elements = _cut(emit, sequence.elements, emit.binary("Sub", end, emit.add(layers.Gather(), counts, place)), end)
    sizes = emit.add(layers.StridedSlice((0,), (len(shape),)), emit.add(layers.Gather(), sequence.table, position))
    return _with_fixed_sizes(emit, emit.add(*sized.reshape(emit.values, elements, sizes)), shape)


@converts("SequenceInsert")
def insert(op: OperatorContext, emit: OnnxEmitter) -> Value:
    sequence, x = op.sequence(0), op.operand(1)
    if isinstance(sequence, ListedSequence):
        index = _fixed_position(sequence, op.operand(2), may_be_end=True) if op.has(2) else len(sequence.items)
        if index is not None:
            require_count(len(sequence.items), "tensors in one sequence")
            return ListedSequence((*sequence.items[:index], x, *sequence.items[index:]), x.dtype)
    old, new = packed(emit, sequence), packed(emit, ListedSequence((x,), x.dtype))
    elements, rows = [old.elements, new.elements], [old.table, new.table]
    if op.has(2):
        row = _checked_position(emit, old, op.operand(2), may_be_end=True)
        offset = _offset(emit, old, row)
        elements = [_cut(emit, old.elements, None, offset), new.elements, _cut(emit, old.elements, offset, None)]
        rows = [_cut(emit, old.table, None, row), new.table, _cut(emit, old.table, row, None)]
    join = layers.Concat(0)
    return PackedSequence(emit.add(join, *elements), emit.add(join, *rows), old.type.either(new.type))


@converts("SequenceErase")
def erase(op: OperatorContext, emit: OnnxEmitter) -> Value:
    sequence, position = op.sequence(0), op.operand(1) if op.has(1) else emit.constant(-1, "int64")
    if isinstance(sequence, ListedSequence) and (index := _fixed_position(sequence, position)) is not None:
        return replace(sequence, items=sequence.items[:index] + sequence.items[index + 1 :])
    old = packed(emit, sequence)
    row = _checked_position(emit, old, position, may_be_end=False)
    next_row = emit.binary("Add", row, 1)

    def without(x: Tensor, begin: Tensor, end: Tensor) -> Tensor:
        return emit.add(layers.Concat(0), _cut(emit, x, None, begin), _cut(emit, x, end, None))

    elements = without(old.elements, _offset(emit, old, row), _offset(emit, old, next_row))
    return replace(old, elements=elements, table=without(old.table, row, next_row))


@converts("ConcatFromSequence")
def join(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    sequence, axis, is_stacked = op.sequence(0), op.attribute("axis"), op.attribute("new_axis", 0)
    if (shape := type_of(sequence).shape) is None:
        raise GraphError("the sequence is empty, so there is nothing to join")
    if isinstance(sequence, ListedSequence):
        return emit.add((layers.Stack if is_stacked else layers.Concat)(axis), *sequence.items)

    sequence = packed(emit, sequence)
    axis, columns = shapes.resolve_axis(axis, len(shape) + is_stacked), list(range(len(shape)))
    if is_stacked:
        columns.insert(axis, TABLE_WIDTH - 1)  # a column of ones
        shape = (*shape[:axis], 1, *shape[axis:])
    table = emit.add(layers.Gather(1), sequence.table, emit.constant(columns, "int64"))
    y = emit.add(layers.ConcatSequence(axis), sequence.elements, table, is_main=True)
    return _with_fixed_sizes(emit, y, shapes.with_dim(shape, axis, None))


@converts("SplitToSequence")
def split(op: OperatorContext, emit: OnnxEmitter) -> Value:
    x, parts = op.operand(0), emit.cast(op.operand(1), "int64") if op.has(1) else emit.constant(1, "int64")
    axis, each = shapes.resolve_axis(op.attribute("axis", 0), x.rank), None
    if not parts.rank and parts.value is not None and (each := parts.value.item()) < 1:
        raise FileError(f"it cannot split into parts of size {each}")
    # The standard ignores keepdims if `split` is given. But PyTorch's `unbind` gives a split of 1 and relies on
    # keepdims.
    keeps_axis = bool(op.attribute("keepdims", 1)) or each != 1

    if each and isinstance(size := x.shape[axis], int):
        require_count(size // each, "tensors in one sequence")
        if each > 1 or size <= MOST_LISTED:
            parts = emit.constant([min(each, size - start) for start in range(0, size, each)], "int64")
    if parts.rank and shapes.is_fixed(parts.shape):
        items = emit.add(*sized.split(emit.values, x, parts, axis)) if parts.size else ()
        return ListedSequence(tuple(y if keeps_axis else emit.add(layers.Squeeze(axis), y) for y in items), x.dtype)
    if each == 1 or _is_filled_with_ones(emit, parts):
        return SplitSequence(x, axis, keeps_axis=keeps_axis)
    if parts.rank:
        return SplitSequence(x, axis, tuple(emit.add(layers.CumSum(exclusive=flag), parts) for flag in (True, False)))
    total = emit.scalar(emit.size(x, axis))
    begins = emit.add(*sized.count(emit.values, emit.constant(0, "int64"), total, parts))
    return SplitSequence(x, axis, (begins, emit.binary("Minimum", emit.binary("Add", begins, parts), total)))


def _is_filled_with_ones(emit: OnnxEmitter, parts: Tensor) -> bool:
    """Return whether every size of a split is 1.

    PyTorch's `repeat_interleave` splits in this way, and its later operators rely on each part having size 1.
    """
    layer = emit.producers[parts].layer if parts in emit.producers else None
    return isinstance(layer, layers.Deferred) and isinstance(layer.layer, layers.Fill) and layer.layer.value == 1
