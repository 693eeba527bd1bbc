"""This module has the Step, which is one call of a C kernel, and the struct that holds its parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from armnb._native import ffi
from armnb.graph import Array, Tensor
from armnb.graph.sizes import Size

WORD = 8
"""The size in bytes of every field that a plan can fill in."""


@cache
def word_of(c_type: str, *path: str | int) -> int:
    """Return the number of the word that holds a field of the struct that `c_type` points to."""
    struct = field = ffi.typeof(c_type).item
    for key in path:
        field = dict(field.fields)[key].type if isinstance(key, str) else field.item
    assert ffi.sizeof(field) == WORD, f"the field {path} of {c_type} cannot hold a size"
    return int(ffi.offsetof(struct, *path)) // WORD


@dataclass(frozen=True)
class Table:
    """A Table is an array that a struct points to, and whose values depend on sizes.

    Each plan makes its own array by calling `make(*arguments)`.
    """

    make: Callable[..., Array]
    arguments: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Inner:
    """An Inner is a step that a struct points to, and that the struct's kernel runs.

    That kernel keeps the `hidden` tensors in its scratch memory, so they have no address.
    """

    step: "Step"
    hidden: frozenset[Tensor]


class Struct:
    """A Struct holds a kernel's parameters in a C struct.

    `open_fields` has the word number and the value of each field that only a plan can fill in.
    """

    def __init__(self, c_type: str, fields: dict[str, Any] | list[Any]) -> None:
        self.c_type = c_type
        self.open_fields: list[tuple[int, Size | Table | Inner]] = []
        self.fields = fields
        """The values of the fields. Keeping them here keeps alive the memory that the struct points to."""
        self.data = ffi.new(c_type, self._closed(fields, ()))

    def _closed(self, value: Any, path: tuple[str | int, ...]) -> Any:
        """Return the value with zeros in its open fields, and add those fields to `open_fields`."""
        if type(value) is dict:
            return {
                name: part if type(part) is int else self._closed(part, (*path, name)) for name, part in value.items()
            }
        if type(value) in (list, tuple):
            return [part if type(part) is int else self._closed(part, (*path, i)) for i, part in enumerate(value)]
        if not isinstance(value, Size | Table | Inner):
            return value
        self.open_fields.append((word_of(self.c_type, *path), value))
        return 0 if isinstance(value, Size) else ffi.NULL


@dataclass(frozen=True)
class Step:
    """A Step is one call of a C kernel.

    The work consists of `items` independent parts, and takes about `cycles` CPU cycles in all. Any of the step's
    numbers may be a symbolic size.
    """

    kernel: Any
    params: Struct
    inputs: tuple[Tensor, ...]
    output: Tensor
    items: int
    cycles: int
    pieces_per_thread: int = 4
    """Into how many pieces each thread's share is cut. More pieces balance the threads better; fewer suit a kernel that
    has a cost to start.
    """
    keep_alive: Any = None
    """Any other objects that must exist for as long as the step can run."""
    more_outputs: tuple[Tensor, ...] = ()
    followers: tuple["Step", ...] = ()
    """Elementwise steps that the kernel applies to its finished outputs, in place."""
    flushes_subnormals: bool = False
    """Whether floats below 1.2e-38 count as 0, which spares many CPUs a slow path."""
    input_places: tuple[int, ...] | None = None
    """The position of each of `inputs` among the kernel's inputs. It is needed if an optional input is left out."""
    label: str = ""
    """The kernel's name in a profile."""

    @property
    def nested_count(self) -> int:
        """The number of steps that this step's kernel runs: its followers, and any inner steps with theirs."""
        inner = (value.step for _, value in self.params.open_fields if isinstance(value, Inner))
        return len(self.followers) + sum(1 + step.nested_count for step in inner)
