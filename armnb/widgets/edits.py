"""The edits that the browser can ask of a Sketch. Each returns the layer to choose next, if that changes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython

from armnb.editing import Sketch
from armnb.editing.forms import parse
from armnb.editing.items import Link
from armnb.errors import Error
from armnb.graph import Array, Node, Output, dtypes


def user_arrays() -> dict[str, Array]:
    """The notebook's variables that hold arrays."""
    shell = get_ipython()
    variables = shell.user_ns if shell else {}
    return {name: value for name, value in variables.items() if isinstance(value, np.ndarray) and name[0] != "_"}


def _add(sketch: Sketch, kind: str, variant: str, after: str, into: list[Any] | None) -> str:
    """Behind the chosen layer; or if that is an Output, in front of it."""
    item = sketch.items.get(after)
    if item and issubclass(item.kind, Output):
        into, item = (None if kind in ("Output", "Assign", "Input") else [after, 0]), None
    return sketch.add(kind, variant, item.name if item else None, (into[0], into[1]) if into else None)


def _remove(sketch: Sketch, layer: str) -> str:
    sketch.remove(layer)
    return ""


def _rename(sketch: Sketch, layer: str, text: str) -> str:
    sketch.rename(layer, text)
    return text


def _connect(sketch: Sketch, source: list[Any] | None, layer: str, place: int | None) -> None:
    sketch.connect(Link(*source) if source else None, layer, place)


def _type_values(sketch: Sketch, layer: str, place: int, text: str) -> None:
    """They get the type of the constant that they replace, as far as that can hold them."""
    if not isinstance(values := parse(text), int | float | tuple):
        raise Error(f"values are a number, or lists such as [[1, 2], [3, 4]], not {text!r}")
    known, old = sketch.build.operands.get(layer, []), sketch.items[layer].operand(place)
    like = old.output if isinstance(old, Node) else known[place] if place < len(known) else next(iter(known), None)
    is_real = like is not None and (dtypes.is_float(like.dtype) or like.quantization is not None)
    encoding = {"dtype": like.dtype, "quantization": like.quantization} if like else {}
    sketch.set_constant(layer, place, np.array(values, float) if is_real else values, **encoding)


EDITS: dict[str, Callable[..., str | None]] = {
    "add": _add,
    "remove": _remove,
    "rename": _rename,
    "connect": _connect,
    "values": _type_values,
    "set": lambda sketch, layer, field, text: sketch.set(layer, **{field: text}),
    "seed": lambda sketch, layer, place, text: sketch.seed(layer, place, parse(text)),
    "array": lambda sketch, layer, place, variable: sketch.set_constant(layer, place, user_arrays()[variable]),
    "undo": Sketch.undo,
    "redo": Sketch.redo,
}
