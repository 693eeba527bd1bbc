"""This module has the edits that the browser can make to a Sketch. Each returns the layer to select next, or None.

An edit acts on what the user sees as one box, so it needs the outline and not only the sketch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython

from armnb.editing.forms import parse
from armnb.editing.items import Link
from armnb.errors import Error
from armnb.graph import Array, Node, Output, dtypes
from armnb.widgets.graph.outline import Outline


def user_arrays() -> dict[str, Array]:
    """Return the notebook's variables that hold arrays."""
    shell = get_ipython()
    variables = shell.user_ns if shell else {}
    return {name: value for name, value in variables.items() if isinstance(value, np.ndarray) and name[0] != "_"}


def _add(outline: Outline, kind: str, variant: str, after: str, into: list[Any] | None) -> str:
    """Insert a layer after the selected box, or before it if that box is an Output."""
    sketch, source = outline.sketch, None
    if after in sketch.items and issubclass(sketch.items[after].kind, Output):
        into = None if kind in ("Output", "Assign", "Input") else [after, 0]
    elif after in sketch.items:
        source = outline.unit_of(after).layers[-1]
    return sketch.add(kind, variant, source, (into[0], into[1]) if into else None, in_chain=not into)


def _remove(outline: Outline, layer: str) -> str:
    """Delete a layer, together with the helper layers that are drawn inside its box."""
    unit = outline.unit_of(layer) if layer in outline.items else None
    outline.sketch.remove(layer, *(unit.layers if unit and unit.host.name == layer else ()))
    return ""


def _connect(outline: Outline, source: list[Any] | None, layer: str, place: int | None) -> None:
    outline.sketch.connect(Link(*source) if source else None, layer, place)


def _type_values(outline: Outline, layer: str, place: int, text: str, dtype: str | None = None) -> None:
    """Set a constant from typed text. Without a `dtype`, the values get the type of the constant that they replace."""
    if not isinstance(values := parse(text), int | float | tuple):
        raise Error(f"values must be a number, or lists such as [[1, 2], [3, 4]], not {text!r}")
    sketch = outline.sketch
    if dtype:
        with np.errstate(all="ignore"):
            typed = np.array(values)
            converted = typed.astype(dtypes.as_dtype(dtype))
        if not dtypes.is_float(converted.dtype) and not np.array_equal(converted, typed):
            raise Error(f"{dtype} cannot hold the values {text}; change them first")
        sketch.set_constant(layer, place, converted, dtype=dtype)
        return
    known, old = sketch.build.operands.get(layer, []), sketch.items[layer].operand(place)
    like = old.output if isinstance(old, Node) else known[place] if place < len(known) else next(iter(known), None)
    is_real = like is not None and (dtypes.is_float(like.dtype) or like.quantization is not None)
    encoding = {"dtype": like.dtype, "quantization": like.quantization} if like else {}
    sketch.set_constant(layer, place, np.array(values, float) if is_real else values, **encoding)


def _take_array(outline: Outline, layer: str, place: int, variable: str) -> None:
    if variable not in (arrays := user_arrays()):
        raise Error(f"the notebook no longer has an array {variable!r}")
    outline.sketch.set_constant(layer, place, arrays[variable])


EDITS: dict[str, Callable[..., str | None]] = {
    "add": _add,
    "remove": _remove,
    "rename": lambda outline, layer, text: outline.sketch.rename(layer, text),
    "connect": _connect,
    "values": _type_values,
    "set": lambda outline, layer, field, text: outline.sketch.set(layer, **{field: text}),
    "seed": lambda outline, layer, place, text: outline.sketch.seed(layer, place, parse(text)),
    "array": _take_array,
    "undo": lambda outline: outline.sketch.undo(),
    "redo": lambda outline: outline.sketch.redo(),
}
