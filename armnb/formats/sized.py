"""This module builds layers whose parameters a file gives as tensors, such as the shape of a Reshape.

If the tensors' values are known while loading, the result is an ordinary layer. Otherwise it is a Deferred layer.
"""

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
"""A layer followed by its operands, ready for `emit.add(*call)`."""


def settle(
    values: Values, layer: Layer, operands: Sequence[Tensor], open_outputs: Callable[[], Any], **fields: Tensor
) -> Call:
    """Return a Call of `layer`, with its parameters set to the values of the tensors in `fields`.

    If a value is not known yet, the layer is wrapped in Deferred, and `open_outputs()` must describe its outputs.
    """
    given = {name: values.value(tensor) for name, tensor in fields.items()}
    if all(value is not None for value in given.values()):
        return replace(layer, **{name: listed(value) for name, value in given.items() if value is not None}), *operands
    for name, tensor in fields.items():
        if not shapes.is_fixed(tensor.shape):
            raise UnsupportedError(f"its {name.replace('_', ' ')} must have a fixed number of values, but is {tensor}")
    outputs = open_outputs()
    infos = tuple(
        TensorInfo(t.shape, t.dtype, t.quantization) for t in (outputs if isinstance(outputs, tuple) else [outputs])
    )
    return Deferred(layer, tuple(fields), infos), *operands, *fields.values()


def dims(values: Values, vector: Tensor) -> shapes.Shape:
    if vector.rank != 1 or vector.dtype.kind not in "iu":
        raise FileError(f"a shape must be a vector of integers, not {vector}")
    return tuple(values.entries(vector).tolist())


def reshape(values: Values, x: Tensor, shape: Tensor, copy_zeros: bool = False) -> Call:
    def open_outputs() -> TensorInfo:
        copied = [axis for axis, dim in enumerate(dims(values, shape)[: x.rank]) if dim == 0 and copy_zeros]
        new = tuple(x.shape[axis] if axis in copied else dim for axis, dim in enumerate(dims(values, shape)))
        old = tuple(dim for axis, dim in enumerate(x.shape) if axis not in copied)
        rest = remaining_size(old, tuple(dim for axis, dim in enumerate(new) if dim != -1 and axis not in copied))
        return x.reshaped(tuple(rest if dim == -1 else dim for dim in new))

    value = values.value(shape)
    copy_zeros = copy_zeros and (value is None or 0 in value)
    return settle(values, layers.Reshape((), copy_zeros), [x], open_outputs, shape=shape)


def broadcast(values: Values, x: Tensor, shape: Tensor) -> Call:
    def open_outputs() -> TensorInfo:
        return x.reshaped(shapes.broadcast(x.shape, dims(values, shape)))

    return settle(values, layers.BroadcastTo(()), [x], open_outputs, shape=shape)


def tile(values: Values, x: Tensor, multiples: Tensor) -> Call:
    def size(dim: shapes.Dim, times: shapes.Dim) -> shapes.Dim:
        return shapes.scaled(dim, times) if isinstance(times, int) else times if dim == 1 else None

    def open_outputs() -> TensorInfo:
        return x.reshaped(tuple(map(size, x.shape, dims(values, multiples))))

    return settle(values, layers.Tile(()), [x], open_outputs, multiples=multiples)


def fill(values: Values, shape: Tensor, value: Any, dtype: dtypes.DType) -> Call:
    layer = layers.Fill((), value, dtype.name)
    return settle(values, layer, [], lambda: TensorInfo(dims(values, shape), dtype), shape=shape)


def count(values: Values, start: Tensor, limit: Tensor, step: Tensor) -> Call:
    """Return a Call of a Range, whose start, limit and step are scalar tensors."""

    def open_outputs() -> TensorInfo:
        first, last, by = (values.entries(tensor).item() for tensor in (start, limit, step))
        return TensorInfo((last if (first, by) == (0, 1) and isinstance(last, str) else None,), start.dtype)

    return settle(
        values, layers.Range(0, 0, 1, start.dtype.name), [], open_outputs, start=start, limit=limit, step=step
    )


def pad(values: Values, layer: layers.Pad, x: Tensor, widths: Tensor) -> Call:
    """Return a Call of a Pad, whose `widths` tensor has the shape [rank, 2]."""

    def size(dim: Any, pair: list[Any]) -> shapes.Dim:
        return dim if pair == [0, 0] else sum([dim, *pair]) if shapes.is_fixed((dim, *pair)) else None

    def open_outputs() -> TensorInfo:
        return x.reshaped(tuple(map(size, x.shape, values.entries(widths).tolist())))

    return settle(values, layer, [x], open_outputs, widths=widths)


def split(values: Values, x: Tensor, sizes: Tensor, axis: int) -> Call:
    def open_outputs() -> tuple[TensorInfo, ...]:
        position = shapes.resolve_axis(axis, x.rank)
        return tuple(
            x.reshaped(shapes.with_dim(x.shape, position, None if n == -1 else n)) for n in dims(values, sizes)
        )

    return settle(values, layers.Splitter(1, axis), [x], open_outputs, parts=sizes)


def top_k(values: Values, layer: layers.TopK, x: Tensor, k: Tensor) -> Call:
    """Return a Call of a TopK, whose `k` is a scalar tensor."""

    def open_outputs() -> tuple[TensorInfo, ...]:
        shape = shapes.with_dim(x.shape, shapes.resolve_axis(layer.axis, x.rank), None)
        return tuple(output.reshaped(shape) for output in layer.infer(x))

    return settle(values, layer, [x], open_outputs, k=k)


def opened(x: TensorInfo, axes: Sequence[int]) -> TensorInfo:
    """Return a TensorInfo like x, but with these axes free."""
    unknown = {shapes.resolve_axis(axis, x.rank) for axis in axes}
    return x.reshaped(tuple(None if axis in unknown else dim for axis, dim in enumerate(x.shape)))
