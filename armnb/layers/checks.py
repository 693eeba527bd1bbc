"""Checks that the layers share, on their parameters and on their operands."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, get_args

from armnb.errors import GraphError
from armnb.graph import TensorInfo, dtypes

LARGEST_EXTENT = 2**24
"""Of a window, stride or padding. It keeps the kernels' index arithmetic far from overflowing."""


def choice(what: str, value: Any, options: Any) -> str:
    """The member of the Literal type `options` that `value` spells, in any letter case."""
    names: tuple[str, ...] = get_args(options)
    for name in names:
        if isinstance(value, str) and value.lower() == name.lower():
            return name
    raise GraphError(f"{what} is one of {', '.join(names)}, not {value!r}")


def integer(what: str, value: Any, least: int | None = None) -> int:
    if not isinstance(value, Integral) or (least is not None and int(value) < least):
        raise GraphError(f"{what} must be an integer{'' if least is None else f' of at least {least}'}, not {value!r}")
    return int(value)


def number(what: str, value: Any) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise GraphError(f"{what} must be a number, not {value!r}")
    return float(value)


def items(value: Any) -> tuple[Any, ...]:
    """A sequence as a tuple, and anything else as a tuple of one."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def integers(what: str, value: Any, least: int | None = None) -> tuple[int, ...]:
    return tuple(integer(what, item, least) for item in items(value))


def pair(what: str, value: Any, least: int = 1) -> tuple[int, int]:
    """Two integers, given as such or as one for both."""
    values = integers(what, value, least)
    if len(values) not in (1, 2):
        raise GraphError(f"{what} is one integer or two, not {value!r}")
    if max(values) > LARGEST_EXTENT:
        raise GraphError(f"{what} can be at most {LARGEST_EXTENT}, not {value!r}")
    return values[0], values[-1]


def require_rank(what: str, tensor: TensorInfo, *axes: str) -> None:
    if tensor.rank != len(axes):
        raise GraphError(f"{what} must have the shape [{', '.join(axes)}], not {tensor}")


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
    """Operands have one type, and all or none are quantized. Their scales may differ."""
    for other in others:
        if other.dtype != first.dtype:
            raise GraphError(f"operands must have one type, not {first} and {other}; Cast or Quantize one of them")
        if (other.quantization is None) != (first.quantization is None):
            raise GraphError("one operand is quantized and another is not; give all or none a quantization")
