"""This module represents the values of an ONNX graph: tensors, and sequences of tensors.

A Network has only tensors, so a sequence takes one of three forms. If its items are known while loading, it is a plain
list of them. If it comes from splitting a tensor, it is kept as that tensor. Any other sequence is packed into two
tensors that an If or a Loop can pass on: a vector of all the elements, and a table of the items' shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats import sized
from armnb.formats.emitter import Emitter
from armnb.graph import Tensor, TensorInfo, dtypes, shapes

TABLE_WIDTH = shapes.MAX_RANK
"""The width of the table of shapes. Shapes are padded to it with ones, since an empty sequence has no known rank."""


@dataclass(frozen=True)
class ValueType:
    """A ValueType is the element type and shape of a tensor, or of a sequence's items.

    An empty sequence has no shape.
    """

    dtype: dtypes.DType
    shape: shapes.Shape | None
    is_sequence: bool = False

    def __str__(self) -> str:
        described = f"{self.dtype} {shapes.show(self.shape)}" if self.shape is not None else str(self.dtype)
        return f"a sequence of {described}" if self.is_sequence else described

    def agrees_with(self, other: "ValueType") -> bool:
        """Return whether the two types are the same, apart from the sizes of their dimensions."""
        ranks = {len(shape) for shape in (self.shape, other.shape) if shape is not None}
        return (self.dtype, self.is_sequence) == (other.dtype, other.is_sequence) and len(ranks) <= 1

    def either(self, other: "ValueType") -> "ValueType":
        """Return a type that describes both types. A dimension in which they differ becomes free."""
        if not self.agrees_with(other):
            raise UnsupportedError(f"one value can be {self} or {other}, and armnb needs one type and one rank for it")
        if self.shape is None or other.shape is None:
            return other if self.shape is None else self
        return replace(self, shape=tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True)))

    def infos(self) -> list[TensorInfo]:
        """Return a TensorInfo for each tensor that is needed to pass a value of this type into a child network."""
        if self.is_sequence:
            return [TensorInfo((None,), self.dtype), TensorInfo((None, TABLE_WIDTH), np.dtype("int64"))]
        return [TensorInfo(self.shape or (), self.dtype)]


@dataclass(frozen=True)
class ListedSequence:
    """A ListedSequence is a sequence whose items are known tensors."""

    items: tuple[Tensor, ...]
    dtype: dtypes.DType


@dataclass(frozen=True)
class PackedSequence:
    """A PackedSequence is a sequence stored as one vector of `elements`, and a `table` with each item's shape."""

    elements: Tensor
    table: Tensor
    type: ValueType


@dataclass(frozen=True)
class SplitSequence:
    """A SplitSequence is the parts of `whole` along an axis, when the number of parts is known only at run time."""

    whole: Tensor
    axis: int
    bounds: tuple[Tensor, ...] = ()
    """A vector of the parts' starts and a vector of their ends. If this is empty, each part has size 1."""
    keeps_axis: bool = True


AnySequence = ListedSequence | PackedSequence | SplitSequence
Value = Tensor | AnySequence


def type_of(value: Value) -> ValueType:
    """Return a value's type."""
    if isinstance(value, Tensor):
        return ValueType(value.dtype, value.shape)
    if isinstance(value, PackedSequence):
        return value.type
    if isinstance(value, SplitSequence):
        sizes = [None if value.bounds else 1] if value.keeps_axis else []
        return ValueType(value.whole.dtype, shapes.with_dim(value.whole.shape, value.axis, *sizes), is_sequence=True)
    items = (ValueType(item.dtype, item.shape, is_sequence=True) for item in value.items)
    return reduce(ValueType.either, items, ValueType(value.dtype, None, is_sequence=True))


def mapped(value: Value, change: Callable[[Tensor], Tensor]) -> Value:
    """Return the value with the function `change` applied to each of its tensors."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, ListedSequence):
        return replace(value, items=tuple(map(change, value.items)))
    if isinstance(value, SplitSequence):
        return replace(value, whole=change(value.whole), bounds=tuple(map(change, value.bounds)))
    return replace(value, elements=change(value.elements), table=change(value.table))


def count_of(emit: Emitter, sequence: AnySequence) -> Tensor:
    """Return the number of a sequence's items, as a vector of one element."""
    if isinstance(sequence, ListedSequence):
        return emit.vector(len(sequence.items))
    if isinstance(sequence, PackedSequence):
        return emit.size(sequence.table, 0)
    return emit.size(sequence.bounds[0], 0) if sequence.bounds else emit.size(sequence.whole, sequence.axis)


def packed(emit: Emitter, sequence: AnySequence) -> PackedSequence:
    """Return a sequence in its packed form."""
    if isinstance(sequence, PackedSequence):
        return sequence
    if isinstance(sequence, SplitSequence):
        return _packed_parts(emit, sequence)
    kind = type_of(sequence)
    if not sequence.items:
        return PackedSequence(emit.constant([], kind.dtype), emit.constant(np.ones((0, TABLE_WIDTH)), "int64"), kind)
    elements = [emit.add(layers.Reshape((-1,)), item) for item in sequence.items]
    rows = [emit.vector(emit.sizes(item), *[1] * (TABLE_WIDTH - item.rank)) for item in sequence.items]
    return PackedSequence(emit.add(layers.Concat(0), *elements), emit.add(layers.Stack(0), *rows), kind)


def _packed_parts(emit: Emitter, sequence: SplitSequence) -> PackedSequence:
    x, axis = sequence.whole, sequence.axis
    if sequence.bounds and axis:
        raise UnsupportedError(
            "a tensor is split into an unknown number of parts that are larger than 1, along an axis other than the "
            "first; armnb can only index and count such a sequence"
        )
    sizes = [1 if i == axis else emit.size(x, i) for i in range(x.rank) if sequence.keeps_axis or i != axis]
    row = emit.vector(*sizes, *[1] * (TABLE_WIDTH - len(sizes)))
    table = emit.add(*sized.broadcast(emit.values, row, emit.vector(count_of(emit, sequence), TABLE_WIDTH)))
    if sequence.bounds:
        begins, ends = sequence.bounds
        is_first_column = emit.constant(np.arange(TABLE_WIDTH) == 0)
        table = emit.select(is_first_column, emit.add(layers.ExpandDims(1), emit.binary("Sub", ends, begins)), table)
    by_part = emit.add(layers.Transpose((axis, *range(axis), *range(axis + 1, x.rank))), x)
    return PackedSequence(emit.reshape(by_part, -1), table, type_of(sequence))


def as_tensors(emit: Emitter, values: Sequence[Value]) -> list[Tensor]:
    """Return the plain tensors in which these values enter or leave a child network."""
    tensors: list[Tensor] = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(emit.plain(value))
        else:
            sequence = packed(emit, value)
            tensors += sequence.elements, sequence.table
    return tensors


def from_tensors(types: Sequence[ValueType], tensors: Iterator[Tensor]) -> list[Value]:
    """Undo `as_tensors`, taking as many tensors as these types need."""
    return [PackedSequence(next(tensors), next(tensors), kind) if kind.is_sequence else next(tensors) for kind in types]
