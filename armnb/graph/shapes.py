"""This module checks and combines shapes. A dimension is either a size or free: `None`, or a name such as "batch".

While a model is compiled, its free dimensions become symbolic sizes, which count as known. Symbolic sizes are annotated
as `int`, because shape rules compute with them exactly as with integers.
"""

import math
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from numbers import Integral
from typing import Any, TypeGuard

from armnb.errors import GraphError, InputError
from armnb.graph.sizes import Size, differ, divide_up, maximum, minimum, never_negative

Dim = int | str | None
Shape = tuple[Dim, ...]

MAX_RANK = 8
"""The highest rank that the native kernels support."""

_KNOWN_TYPES = frozenset({int, Size})


def as_shape(spec: Any) -> Shape:
    """Return a user's shape as a tuple of Python values; -1 means free, like `None`."""
    if isinstance(spec, str) or not isinstance(spec, Iterable):
        raise GraphError(f"a shape is a sequence such as (1, 28, 28, 3), not {spec!r}")
    return tuple(_as_dim(dim) for dim in spec)


def _as_dim(dim: Any) -> Dim:
    if dim is None or isinstance(dim, str) or (type(dim) is int and dim >= 0):
        return dim
    if not isinstance(dim, Integral) or int(dim) < -1:
        raise GraphError(f"a dimension must be a size, or None or a name if it is free, not {dim!r}")
    return None if dim == -1 else int(dim)


def is_known(dim: Any) -> TypeGuard[int]:
    """Return whether a dimension is a number or a symbolic size, and so not free."""
    return isinstance(dim, int | Size)


def all_known(shape: Shape) -> bool:
    """Return whether no dimension is free."""
    return _KNOWN_TYPES.issuperset(map(type, shape))


def known_sizes(shape: Iterable[Dim]) -> tuple[int, ...]:
    return tuple(dim for dim in shape if is_known(dim))


def sizes(shape: Shape) -> tuple[int, ...]:
    for dim in shape:
        if type(dim) not in _KNOWN_TYPES:
            raise GraphError(f"shape {show(shape)} must not have a free dimension here")
    return shape  # type: ignore[return-value]  # typing.cast would be a call, and compiling does this very often


def is_fixed(shape: Shape) -> bool:
    """Return whether every dimension is a plain number."""
    return set(map(type, shape)) <= {int}


def element_count(shape: Shape) -> int | None:
    return math.prod(known_sizes(shape)) if all_known(shape) else None


def show(shape: Shape) -> str:
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in shape) + "]"


def conflict(a: Dim, b: Dim) -> bool:
    """Return whether two dimensions can never be equal. A free dimension is checked again once it has a size."""
    return a != b and is_known(a) and is_known(b) and differ(a, b)


def common(a: Dim, b: Dim) -> Dim:
    """Return the more informative of two dimensions that must be equal. For example, a number is preferred to None."""
    if isinstance(a, Size) and isinstance(b, Size):
        return b if len(b.key) < len(a.key) else a
    return b if isinstance(b, int) or (is_known(b) and not is_known(a)) or a is None else a


def scaled(dim: Dim, times: int = 1, over: int = 1) -> Dim:
    """Return `dim * times / over`, or raise a GraphError if that is not a whole number."""
    if not is_known(dim):
        return dim if times == over else None
    if conflict(dim * times % over, 0):
        raise GraphError(f"a size of {dim * times} does not divide by {over}")
    return dim * times // over


def broadcast(first: Shape, second: Shape) -> Shape:
    """Return the shape that results from broadcasting, by numpy's rule."""
    result: list[Dim] = []
    for a, b in zip_longest(reversed(first), reversed(second), fillvalue=1):
        if a == 1 or b == 1:
            result.append(b if a == 1 else a)
        elif conflict(a, b):
            raise GraphError(
                f"shapes {show(first)} and {show(second)} do not broadcast: "
                f"counting from the end, sizes must be equal or 1, but {a} meets {b}"
            )
        else:
            result.append(common(a, b) if a == b or is_known(a) or is_known(b) else None)
    return tuple(reversed(result))


def slice_range(size: int, cut: slice) -> tuple[int, int]:
    """Return the first index and the number of indices that a slice picks from an axis, by Python's rules."""
    if not any(isinstance(part, Size) for part in (size, cut.start, cut.stop, cut.step)):
        picked = range(size)[cut]
        return picked.start, len(picked)
    step = 1 if cut.step is None else cut.step
    lowest, highest = (-1, size - 1) if step < 0 else (0, size)

    def index(bound: Any, default: int) -> Any:
        if bound is None:
            return default
        counts_from_end = bool(bound) if never_negative(-bound) else bound < 0
        return maximum(bound + size, lowest) if counts_from_end else minimum(bound, highest)

    if step < 0:
        start = index(cut.start, highest)
        return start, maximum(divide_up(start - index(cut.stop, lowest), -step), 0)
    start = index(cut.start, lowest)
    return start, maximum(divide_up(index(cut.stop, highest) - start, step), 0)


def resolve_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def with_dim(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """Return `shape` with one dimension replaced by any number of others."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def check_inputs(declared: Mapping[str, Shape], given: Mapping[str, tuple[int, ...]]) -> None:
    """Raise an InputError unless the given shapes fit the declared shapes.

    Dimensions that have the same name must be given the same size.
    """
    named: dict[str, int] = {}
    for name, expected in declared.items():
        shape = given[name]
        if not fits(expected, shape):
            hint = _shape_hint(expected, shape)
            raise InputError(f"input {name!r} has shape {show(expected)}, but was given {show(shape)}{hint}")
        for dim, size in zip(expected, shape, strict=True):
            if isinstance(dim, str) and named.setdefault(dim, size) != size:
                raise InputError(f"dimension {dim!r} is {size} in input {name!r}, but {named[dim]} before")


def fits(expected: Shape, shape: tuple[int, ...]) -> bool:
    return len(expected) == len(shape) and not any(map(conflict, expected, shape))


def _shape_hint(expected: Shape, shape: tuple[int, ...]) -> str:
    if fits(expected, (1, *shape)):
        return "; add a batch dimension with x[None]"
    for order, axes in {"last (NHWC)": (0, 2, 3, 1), "first (NCHW)": (0, 3, 1, 2)}.items():
        if len(shape) == 4 and fits(expected, tuple(shape[axis] for axis in axes)):
            return f"; the model wants channels {order}, so pass x.transpose{axes}"
    return ""
