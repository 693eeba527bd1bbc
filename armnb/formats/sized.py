"""Layers whose parameters a file gives as tensors: plain if their values are known, and Deferred if not yet."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.graph import Layer, Tensor, TensorInfo, dtypes, shapes
from armnb.layers import Deferred
from armnb.layers.checks import listed
from armnb.layers.reshaping import remaining_size
from armnb.optimizer.values import Values

Call = tuple[Any, ...]
"""A layer, and then its operands."""


def settle(
    known: Values, layer: Layer, operands: Sequence[Tensor], meanwhile: Callable[[], Any], **fields: Tensor
) -> Call:
    """`layer` with the values of `fields`. While those are open, `meanwhile` describes its output or outputs."""
    values = {name: known.value(tensor) for name, tensor in fields.items()}
    if all(value is not None for value in values.values()):
        return replace(layer, **{name: listed(value) for name, value in values.items() if value is not None}), *operands
    for name, tensor in fields.items():
        if not shapes.is_fixed(tensor.shape):
            raise UnsupportedError(f"the number of values in its {name.replace('_', ' ')} is free, as in {tensor}")
    outputs = meanwhile()
    infos = tuple(
        TensorInfo(t.shape, t.dtype, t.quantization) for t in (outputs if isinstance(outputs, tuple) else [outputs])
    )
    return Deferred(layer, tuple(fields), infos), *operands, *fields.values()


def dims(known: Values, vector: Tensor) -> shapes.Shape:
    if vector.rank != 1 or vector.dtype.kind not in "iu":
        raise FileError(f"a shape is a vector of integers, not {vector}")
    return tuple(known.entries(vector).tolist())


def reshape(known: Values, x: Tensor, shape: Tensor, copy_zeros: bool = False) -> Call:
    def meanwhile() -> TensorInfo:
        copied = [axis for axis, dim in enumerate(dims(known, shape)[: x.rank]) if dim == 0 and copy_zeros]
        new = tuple(x.shape[axis] if axis in copied else dim for axis, dim in enumerate(dims(known, shape)))
        old = tuple(dim for axis, dim in enumerate(x.shape) if axis not in copied)
        rest = remaining_size(old, tuple(dim for axis, dim in enumerate(new) if dim != -1 and axis not in copied))
        return x.reshaped(tuple(rest if dim == -1 else dim for dim in new))

    value = known.value(shape)
    copy_zeros = copy_zeros and (value is None or 0 in value)
    return settle(known, layers.Reshape((), copy_zeros), [x], meanwhile, shape=shape)


def broadcast(known: Values, x: Tensor, shape: Tensor) -> Call:
    def meanwhile() -> TensorInfo:
        return x.reshaped(shapes.broadcast(x.shape, dims(known, shape)))

    return settle(known, layers.BroadcastTo(()), [x], meanwhile, shape=shape)


def tile(known: Values, x: Tensor, multiples: Tensor) -> Call:
    def size(dim: shapes.Dim, times: shapes.Dim) -> shapes.Dim:
        return shapes.scaled(dim, times) if isinstance(times, int) else times if dim == 1 else None

    def meanwhile() -> TensorInfo:
        return x.reshaped(tuple(map(size, x.shape, dims(known, multiples))))

    return settle(known, layers.Tile(()), [x], meanwhile, multiples=multiples)


def fill(known: Values, shape: Tensor, value: Any, dtype: dtypes.DType) -> Call:
    layer = layers.Fill((), value, dtype.name)
    return settle(known, layer, [], lambda: TensorInfo(dims(known, shape), dtype), shape=shape)


def count(known: Values, start: Tensor, limit: Tensor, step: Tensor) -> Call:
    """The operands are scalars."""

    def meanwhile() -> TensorInfo:
        first, last, by = (known.entries(tensor).item() for tensor in (start, limit, step))
        return TensorInfo((last if (first, by) == (0, 1) and isinstance(last, str) else None,), start.dtype)

    return settle(known, layers.Range(0, 0, 1, start.dtype.name), [], meanwhile, start=start, limit=limit, step=step)


def pad(known: Values, layer: layers.Pad, x: Tensor, widths: Tensor) -> Call:
    """`widths` is [rank, 2]."""

    def size(dim: Any, pair: list[Any]) -> shapes.Dim:
        return dim if pair == [0, 0] else sum([dim, *pair]) if shapes.is_fixed((dim, *pair)) else None

    def meanwhile() -> TensorInfo:
        return x.reshaped(tuple(map(size, x.shape, known.entries(widths).tolist())))

    return settle(known, layer, [x], meanwhile, widths=widths)


def split(known: Values, x: Tensor, sizes: Tensor, axis: int) -> Call:
    def meanwhile() -> tuple[TensorInfo, ...]:
        position = shapes.resolve_axis(axis, x.rank)
        return tuple(x.reshaped(shapes.with_dim(x.shape, position, None if n == -1 else n)) for n in dims(known, sizes))

    return settle(known, layers.Splitter(1, axis), [x], meanwhile, parts=sizes)


def top_k(known: Values, layer: layers.TopK, x: Tensor, k: Tensor) -> Call:
    """`k` is a scalar."""

    def meanwhile() -> tuple[TensorInfo, ...]:
        shape = shapes.with_dim(x.shape, shapes.resolve_axis(layer.axis, x.rank), None)
        return tuple(output.reshaped(shape) for output in layer.infer(x))

    return settle(known, layer, [x], meanwhile, k=k)


def opened(x: Tensor, axes: Sequence[int]) -> TensorInfo:
    """x, with nothing known of these axes."""
    unknown = {shapes.resolve_axis(axis, x.rank) for axis in axes}
    return x.reshaped(tuple(None if axis in unknown else dim for axis, dim in enumerate(x.shape)))
