"""This module checks the values in a saved file against the type annotations of the class that they are for."""

import reprlib
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from armnb.errors import FileError
from armnb.graph.annotations import unaliased

Kind = TypeVar("Kind")


@cache
def parameters(kind: type) -> dict[str, Any]:
    """Return the annotation of each field that a dataclass's constructor takes."""
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind) if field.init}


def construct(kind: type[Kind], values: dict[str, Any]) -> Kind:
    hints = parameters(kind)  # type: ignore[arg-type]
    for name, value in values.items():
        if name not in hints:
            raise FileError(f"{kind.__name__} has no field {name!r}; if a newer armnb wrote the file, upgrade")
        expect(value, hints[name], f"{kind.__name__}'s {name}")
    try:
        return kind(**values)
    except TypeError:
        raise FileError(f"{kind.__name__} has the fields {list(hints)}, but the file gives {list(values)}") from None


def expect(value: Any, hint: Any, what: str) -> Any:
    if not _fits(value, hint):
        raise FileError(f"{what} cannot be {reprlib.repr(value)}")
    return value


def _fits(value: Any, hint: Any) -> bool:
    hint = unaliased(hint)
    if type(value) is hint:
        return True
    origin, options = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in options)
    if origin is Literal:
        return type(value) is str  # the layer's constructor checks the choices
    if origin is tuple and type(value) is tuple:
        if options[-1] is ...:
            return all(_fits(item, options[0]) for item in value)
        return len(value) == len(options) and all(map(_fits, value, options))
    if hint is float:
        return type(value) in (int, bool) and abs(value) <= 2**64
    return hint is not int and isinstance(value, origin or hint)
