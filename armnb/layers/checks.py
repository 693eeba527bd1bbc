"""This module has checks that the layers share, on their parameters and on their operands."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal, cast, get_args

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Array, TensorInfo, dtypes, shapes
from armnb.graph.limits import require_count
from armnb.graph.sizes import Size

LARGEST_EXTENT = 2**24
"""The largest window size, stride or padding. It keeps the kernels' index arithmetic from overflowing."""


def choice(what: str, value: Any, options: Any) -> str:
    """Return the member of the Literal type `options` that `value` spells, in any letter case."""
    names: tuple[str, ...] = get_args(options)
    if type(value) is str and value in names:
        return value
    for name in names:
        if isinstance(value, str) and value.lower() == name.lower():
            return name
    raise GraphError(f"{what} is one of {', '.join(names)}, not {value!r}")


def integer(what: str, value: Any, least: int | None = None) -> int:
    if isinstance(value, Size):  # a symbolic size cannot be the -1 that means "the rest" to some layers
        if least is not None and value < max(least, 0):
            raise GraphError(f"{what} must be at least {max(least, 0)}, not {value}")
        return cast(int, value)
    if not (type(value) is int or isinstance(value, Integral)) or (least is not None and int(value) < least):
        raise GraphError(f"{what} must be an integer{'' if least is None else f' of at least {least}'}, not {value!r}")
    return int(value)


def number(what: str, value: Any) -> float:
    if not (type(value) in (float, int) or isinstance(value, Real)) or math.isnan(value):
        raise GraphError(f"{what} must be a number, not {value!r}")
    return float(value)


def items(value: Any) -> tuple[Any, ...]:
    """Return a sequence as a tuple, and anything else as a tuple of one."""
    if type(value) is tuple:
        return value
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def integers(what: str, value: Any, least: int | None = None) -> tuple[int, ...]:
    return tuple(integer(what, item, least) for item in items(value))


def extents(what: str, value: Any, count: int, least: int = 1) -> tuple[int, ...]:
    """Return `count` integers. `value` is either that many integers, or one integer to repeat."""
    if type(value) is tuple and len(value) == count and _are_extents(value, least):
        return value
    values = integers(what, value, least)
    if len(values) not in (1, count):
        raise GraphError(f"{what} is one integer{['', ' or two', ' or three'][min(count, 3) - 1]}, not {value!r}")
    if any(extent > LARGEST_EXTENT for extent in values):
        raise GraphError(f"{what} can be at most {LARGEST_EXTENT}, not {value!r}")
    return values * (count // len(values))


def _are_extents(values: tuple[Any, ...], least: int) -> bool:
    for value in values:  # noqa: SIM110 (this runs for every window, and a generator takes twice as long)
        if type(value) is not int or not least <= value <= LARGEST_EXTENT:
            return False
    return True


def pair(what: str, value: Any, least: int = 1) -> tuple[int, int]:
    first, second = extents(what, value, 2, least)
    return first, second


def pairs(what: str, value: Any) -> tuple[tuple[int, int], ...]:
    """Return a (before, after) pair for each axis."""
    return tuple(pair(what, item, 0) for item in items(value))


def listed(values: Array) -> Any:
    """Return a tensor's values as a list, for use as a layer's parameter.

    The length is limited, because a small network can compute a tensor that is far too large for a Python list.
    """
    require_count(values.size, "values in one parameter")
    return values.tolist()


def distinct_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """Return the axes, counted from 0 and in the order given."""
    resolved = tuple(shapes.resolve_axis(axis, rank) for axis in items(axes))
    if len(set(resolved)) != len(resolved):
        raise GraphError(f"the axes {list(items(axes))} name the same axis twice")
    return resolved


def index_type(dtype: Any) -> str:
    return choice("the index type", dtypes.as_dtype(dtype).name, Literal["int32", "int64"])


def require_holds(dtype: dtypes.DType, value: Any) -> None:
    if not isinstance(value, Real):
        raise GraphError(f"a value must be a number, not {value!r}")
    if dtype.kind in "iub":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= cast(float, value) <= high or value % 1:
            raise GraphError(f"{dtype} cannot hold the value {value}")


def require_rank(what: str, tensor: TensorInfo, *axes: str) -> None:
    if tensor.rank != len(axes):
        raise GraphError(f"{what} must have the shape [{', '.join(axes)}], not {tensor}")


def require_shape(what: str, tensor: TensorInfo, shape: shapes.Shape) -> None:
    if tensor.rank != len(shape) or any(map(shapes.conflict, tensor.shape, shape)):
        raise GraphError(f"{what} must have the shape {shapes.show(shape)}, not {tensor}")


def require_indices(indices: TensorInfo) -> None:
    if indices.dtype not in ("int32", "int64") or indices.quantization:
        raise GraphError(f"indices must be plain int32 or int64, not {indices}")


def require_bool(tensor: TensorInfo) -> None:
    if tensor.dtype.kind != "b":
        raise GraphError(f"needs a bool operand, not {tensor}")


def is_real(tensor: TensorInfo) -> bool:
    return dtypes.is_float(tensor.dtype) or (tensor.quantization is not None and tensor.dtype.itemsize <= 2)


def require_real(tensor: TensorInfo) -> None:
    if not is_real(tensor):
        raise GraphError(f"needs a float or quantized operand, not plain {tensor}; give it a quantization, or Cast it")


def require_number(tensor: TensorInfo) -> None:
    if tensor.dtype.kind == "b":
        raise GraphError(f"cannot do arithmetic on {tensor}; Cast it first")
    if tensor.quantization and not is_real(tensor):
        raise GraphError(f"only a bias can be quantized {tensor.dtype}; Dequantize it first")


def require_alike(first: TensorInfo, *others: TensorInfo) -> None:
    """Check that the operands have one type, and that all or none are quantized. Their scales may differ."""
    for other in others:
        if other.dtype != first.dtype:
            raise GraphError(f"operands must have one type, not {first} and {other}; Cast or Quantize one of them")
        if (other.quantization is None) != (first.quantization is None):
            raise GraphError("one operand is quantized and another is not; give all or none a quantization")
