"""This module refuses models that are too large, before any memory is allocated for them.

Without these checks the operating system would grant the memory, and then kill the process when it is used.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

import numpy as np

from armnb.errors import Error, LimitError, out_of_memory
from armnb.graph import shapes
from armnb.graph.tensor import TensorInfo

DEFAULTS = {"tensor_bytes": 2**31, "rank": shapes.MAX_RANK, "layers": 100_000, "operations": 10**12}
RANKS = range(shapes.MAX_RANK, 17)
SHARE_OF_MEMORY = 0.75


class Limits:
    """Limits holds the largest sizes that armnb accepts. Anything larger raises a LimitError.

    To change a limit for all threads, assign to it: `armnb.limits.layers = 10**6`.
    """

    __slots__ = ("layers", "operations", "rank", "tensor_bytes", "total_bytes")

    tensor_bytes: int
    """The largest size of one tensor, in bytes."""
    total_bytes: int
    """The most bytes that may be allocated by loading one file, or by one model for one set of input shapes."""
    rank: int
    layers: int
    """The most layers in a network. It also limits a layer's outputs, and the length of a list parameter."""
    operations: int
    """The most arithmetic operations in one layer. It is limited because Ctrl-C cannot interrupt a running layer."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Set all limits back to their defaults."""
        for name in self.__slots__:
            object.__setattr__(self, name, DEFAULTS.get(name))
        del self.total_bytes

    def __getattr__(self, name: str) -> int:
        """Work out the default of `total_bytes` at its first use.

        Finding the machine's memory means reading files, which would slow down `import armnb`.
        """
        if name != "total_bytes":
            raise AttributeError(f"there is no limit {name!r}; the limits are {', '.join(self.__slots__)}")
        from armnb.quotas import usable_memory

        self.total_bytes = int(usable_memory() * SHARE_OF_MEMORY)
        return self.total_bytes

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__slots__:
            raise Error(f"there is no limit {name!r}; the limits are {', '.join(self.__slots__)}")
        allowed = RANKS if name == "rank" else range(1, 2**60 + 1)
        if not (isinstance(value, Real) and allowed[0] <= float(value) <= allowed[-1]):
            raise Error(f"limits.{name} is a number from {allowed[0]} to {allowed[-1]:,}, not {value!r}")
        object.__setattr__(self, name, int(value))  # type: ignore[call-overload]

    def __repr__(self) -> str:
        return f"Limits({', '.join(f'{name}={getattr(self, name):_}' for name in self.__slots__)})"


limits = Limits()

_spent: ContextVar[list[int] | None] = ContextVar("spent", default=None)


def _limit_error(name: str, need: str) -> LimitError:
    limit = getattr(limits, name)
    return LimitError(
        f"{need}, and armnb.limits.{name} is {_bytes(limit) if name.endswith('bytes') else f'{limit:,}'}; "
        "if the model and its input shapes are right, raise that limit"
    )


def _bytes(size: int) -> str:
    for shift, unit in (60, "EiB"), (40, "TiB"), (30, "GiB"), (20, "MiB"):
        if size >> shift:
            return f"{size / 2**shift:,.1f} {unit}" if size < 2**80 else "more than any machine has"
    return f"{size:,} bytes"


def require_tensor(tensor: TensorInfo) -> None:
    """Raise a LimitError if the tensor is too large.

    A free or empty axis counts as 1, because kernels still compute the strides of the other axes.
    """
    if len(tensor.shape) > limits.rank:
        raise _limit_error("rank", f"a tensor has rank {tensor.rank}")
    size = tensor.dtype.itemsize
    for dim in tensor.shape:
        if isinstance(dim, int) and dim:
            size *= dim
    if size > limits.tensor_bytes:
        raise _limit_error("tensor_bytes", f"the tensor {tensor} needs {_bytes(size)}")


def require_count(count: int, what: str) -> None:
    if count > limits.layers:
        raise _limit_error("layers", f"it has at least {count:,} {what}")


def require_operations(count: int) -> None:
    if count > limits.operations:
        raise _limit_error("operations", f"it takes {count:,} operations")


def spent_bytes() -> int:
    """Return the bytes counted so far by the enclosing `budget`, or 0 if there is none."""
    return (_spent.get() or [0])[0]


def require_memory(size: int, user: str, beside: int = 0) -> None:
    """Raise a LimitError if a temporary allocation does not fit.

    The allocation must fit on top of the memory in use: `beside` bytes or the bytes that the enclosing `budget` has
    counted, whichever is more.
    """
    before = max(beside, spent_bytes())
    if before + size > limits.total_bytes:
        other = f" beside {_bytes(before)}" if before else ""
        raise _limit_error("total_bytes", f"{user} needs {_bytes(size)}{other}")


def spend(size: int, user: str) -> None:
    """Add `size` bytes that will stay allocated to the enclosing `budget`, or raise a LimitError if they do not fit.

    Call this before allocating.
    """
    require_memory(size, user)
    if spent := _spent.get():
        spent[0] += size


@contextmanager
def budget() -> Iterator[None]:
    """Return a context that adds up the memory that loading or compiling keeps.

    A budget inside another budget counts as part of the outer one.

    numpy's floating-point warnings are turned off inside the context. A file may hold any numbers, and running the
    model would not warn about them either.
    """
    outer = _spent.set(_spent.get() or [0])
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError as error:
        raise out_of_memory(error) from None
    finally:
        _spent.reset(outer)
