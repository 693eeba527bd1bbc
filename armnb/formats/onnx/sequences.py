"""Operators on sequences of tensors, which exporters write for a Python list."""

from dataclasses import replace

from armnb import layers
from armnb.errors import FileError, GraphError, UnsupportedError
from armnb.formats import composed, sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import as_dtype
from armnb.formats.onnx.values import TABLE_WIDTH, ListedSequence, PackedSequence, Value, ValueType, packed, type_of
from armnb.graph import Tensor, shapes
from armnb.graph.limits import require_count

ONNX_FLOAT = 1


@converts("SequenceEmpty")
def empty(op: OperatorContext, emit: OnnxEmitter) -> Value:
    return ListedSequence((), as_dtype(op.attribute("dtype", ONNX_FLOAT)))


@converts("SequenceConstruct")
def construct(op: OperatorContext, emit: OnnxEmitter) -> Value:
    return ListedSequence(tuple(op.operands()), op.stored(0).dtype)


@converts("SequenceLength")
def length(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    if isinstance(sequence := op.sequence(0), ListedSequence):
        return emit.constant(len(sequence.items), "int64")
    return emit.scalar(emit.size(sequence.table, 0))


def _fixed_position(sequence: ListedSequence, position: Tensor, may_be_end: bool = False) -> int | None:
    """Return a constant position, counted from the front, or None if only a run tells it."""
    if position.value is None:
        return None
    count, index = len(sequence.items), position.value.item()
    if not -count <= index < (count + 1 if may_be_end else count):
        raise GraphError(f"position {index} is out of range for a sequence of {count} tensors")
    return index if index >= 0 else index + count


def _checked_position(emit: OnnxEmitter, sequence: PackedSequence, position: Tensor, may_be_end: bool) -> Tensor:
    """Return a position as a vector of one, counted from the front."""
    count, index = emit.size(sequence.table, 0), emit.reshape(emit.cast(position, "int64"), 1)
    index = emit.select(emit.compare("Less", index, 0), emit.binary("Add", index, count), index)
    bounds = (
        emit.compare("GreaterOrEqual", index, 0),
        emit.compare("LessOrEqual" if may_be_end else "Less", index, count),
    )
    is_inside = emit.add(layers.LogicalBinary("LogicalAnd"), *bounds)
    return composed.asserted(emit, index, is_inside, "the position is out of range for the sequence")


def _cut(emit: OnnxEmitter, x: Tensor, begin: Tensor | None, end: Tensor | None) -> Tensor:
    """Return x[begin:end]."""
    fields = {name: bound for name, bound in (("begin", begin), ("end", end)) if bound}
    layer = layers.StridedSlice((None,), (None,))
    return emit.add(*sized.settle(emit.values, layer, [x], lambda: sized.opened(x, [0]), **fields))


def _offset(emit: OnnxEmitter, sequence: PackedSequence, index: Tensor) -> Tensor:
    """Return how many elements come before an item, as a vector of one."""
    counts = emit.add(layers.Reduce("Prod", 1), sequence.table)
    return emit.add(layers.Gather(), emit.add(layers.CumSum(), emit.vector(0, counts)), index)


@converts("SequenceAt")
def item(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    sequence, position = op.sequence(0), emit.scalar(op.operand(1))
    if isinstance(sequence, ListedSequence) and (index := _fixed_position(sequence, position)) is not None:
        return sequence.items[index]
    sequence = packed(emit, sequence)
    if (shape := sequence.type.shape) is None:
        raise UnsupportedError("it reads a sequence before anything is put into it, so the item's rank is unknown")
    if shapes.is_fixed(shape):  # all items are alike, and so the rows of one tensor
        rows = emit.vector(emit.size(sequence.table, 0), *shapes.sizes(shape))
        return emit.add(layers.Gather(), emit.add(*sized.reshape(emit.values, sequence.elements, rows)), position)
    row, counts = (
        emit.add(layers.Gather(), sequence.table, position),
        emit.add(layers.Reduce("Prod", 1), sequence.table),
    )
    begin, end = (
        emit.add(layers.Gather(), emit.add(layers.CumSum(exclusive=is_begin), counts), emit.reshape(position, 1))
        for is_begin in (True, False)
    )
    sizes = [
        dim if isinstance(dim, int) else emit.add(layers.StridedSlice((axis,), (axis + 1,)), row)
        for axis, dim in enumerate(shape)
    ]
    return emit.add(*sized.reshape(emit.values, _cut(emit, sequence.elements, begin, end), emit.vector(*sizes)))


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

    axis, columns = shapes.resolve_axis(axis, len(shape) + is_stacked), list(range(len(shape)))
    if is_stacked:
        columns.insert(axis, TABLE_WIDTH - 1)  # a column of ones
        shape = (*shape[:axis], 1, *shape[axis:])
    table = emit.add(layers.Gather(1), sequence.table, emit.constant(columns, "int64"))
    y = emit.add(layers.ConcatSequence(axis), sequence.elements, table, is_main=True)
    # The layer cannot tell any size in advance. A 0 copies each size that the items do not fix either.
    fixed = tuple(dim if isinstance(dim, int) and i != axis else 0 for i, dim in enumerate(shape))
    return emit.add(layers.Reshape(fixed, copy_zeros=True), y)


@converts("SplitToSequence")
def split(op: OperatorContext, emit: OnnxEmitter) -> Value:
    x, keeps_axis = op.operand(0), op.attribute("keepdims", 1) or op.has(1)
    axis = shapes.resolve_axis(op.attribute("axis", 0), x.rank)
    parts = emit.cast(op.operand(1), "int64") if op.has(1) else emit.constant(1, "int64")
    if not parts.rank and parts.value is not None and isinstance(size := x.shape[axis], int):
        if (each := parts.value.item()) < 1:
            raise FileError(f"it cannot split into parts of size {each}")
        require_count(size // each, "tensors in one sequence")
        parts = emit.constant([min(each, size - start) for start in range(0, size, each)], "int64")
    if parts.rank and shapes.is_fixed(parts.shape):
        items = emit.add(*sized.split(emit.values, x, parts, axis)) if parts.size else ()
        return ListedSequence(tuple(y if keeps_axis else emit.add(layers.Squeeze(axis), y) for y in items), x.dtype)
    if parts.value is None or parts.value.item() != 1:
        raise UnsupportedError(
            "armnb splits a free dimension only into parts of size 1, or into a fixed number of parts"
        )

    shape = shapes.with_dim(x.shape, axis, 1) if keeps_axis else shapes.with_dim(x.shape, axis)
    elements = emit.reshape(emit.transpose(x, (axis, *range(axis), *range(axis + 1, x.rank))), -1)
    sizes = [emit.size(x, i) if i != axis else 1 for i in range(x.rank) if keeps_axis or i != axis]
    row = emit.vector(*sizes, *[1] * (TABLE_WIDTH - len(shape)))
    table = emit.add(*sized.broadcast(emit.values, row, emit.vector(emit.size(x, axis), TABLE_WIDTH)))
    return PackedSequence(elements, table, ValueType(x.dtype, shape, is_sequence=True))
