"""This module refuses work that can never fit in memory.

The system would grant the memory, and then end the process when it is used.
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
    """Limits holds the sizes that armnb refuses before it tries.

    Assign to change one, for all threads: `armnb.limits.layers = 10**6`.
    """

    __slots__ = ("layers", "operations", "rank", "tensor_bytes", "total_bytes")

    tensor_bytes: int
    """Of one tensor."""
    total_bytes: int
    """Of all that one load allocates, or one model for one set of input shapes."""
    rank: int
    layers: int
    """Of a network. It also bounds a layer's outputs, and the length of a list that is a parameter."""
    operations: int
    """Of one layer, which no Ctrl-C can stop halfway."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Go back to the defaults."""
        for name in self.__slots__:
            object.__setattr__(self, name, DEFAULTS.get(name))
        del self.total_bytes

    def __getattr__(self, name: str) -> int:
        """Work out the default of `total_bytes` at its first use.

        That reads files, which importing armnb should not wait for.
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


def _beyond(name: str, need: str) -> LimitError:
    limit = getattr(limits, name)
    return LimitError(
        f"{need}, and armnb.limits.{name} is {_bytes(limit) if name.endswith('bytes') else f'{limit:,}'}; "
        "if the model and its input shapes are right, raise that"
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
        raise _beyond("rank", f"a tensor has rank {tensor.rank}")
    size = tensor.dtype.itemsize
    for dim in tensor.shape:
        if isinstance(dim, int) and dim:
            size *= dim
    if size > limits.tensor_bytes:
        raise _beyond("tensor_bytes", f"the tensor {tensor} needs {_bytes(size)}")


def require_count(count: int, what: str) -> None:
    if count > limits.layers:
        raise _beyond("layers", f"it has at least {count:,} {what}")


def require_operations(count: int) -> None:
    if count > limits.operations:
        raise _beyond("operations", f"it takes {count:,} operations")


def spent_bytes() -> int:
    """Return what was spent inside the present `budget`, or 0 outside one."""
    return (_spent.get() or [0])[0]


def require_memory(size: int, user: str, beside: int = 0) -> None:
    """Raise a LimitError if a temporary allocation does not fit.

    The allocation has to fit `beside` other memory, and what a `budget` has spent.
    """
    before = max(beside, spent_bytes())
    if before + size > limits.total_bytes:
        other = f" beside {_bytes(before)}" if before else ""
        raise _beyond("total_bytes", f"{user} needs {_bytes(size)}{other}")


def spend(size: int, user: str) -> None:
    """Count memory that will be kept against the budget, and raise a LimitError if it does not fit.

    Call this before allocating.
    """
    require_memory(size, user)
    if spent := _spent.get():
        spent[0] += size


@contextmanager
def budget() -> Iterator[None]:
    """Return a context that adds up the memory that loading or compiling keeps.

    A budget inside another budget counts as part of the outer one.

    A file's numbers may be anything, and a run would not warn of them, so numpy does not here either.
    """
    outer = _spent.set(_spent.get() or [0])
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError as error:
        raise out_of_memory(error) from None
    finally:
        _spent.reset(outer)
