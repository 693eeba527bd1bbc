"""This module describes one layer's form, for the browser to draw."""

from typing import Any

import numpy as np

from armnb.editing.forms import ONLY_FROM_FILES, about, inner_networks
from armnb.editing.items import Item, Link, Seeded
from armnb.graph import Node, Tensor, dtypes, shapes
from armnb.layers import Quantize
from armnb.widgets.graph.edits import user_arrays
from armnb.widgets.graph.outline import Outline
from armnb.widgets.graph.scene import output_count, title_of

MOST_VALUES_SHOWN = 64
"""The most elements that a constant may have to be shown and edited in the form. Larger ones stay in Python."""


def form(outline: Outline, name: str) -> dict[str, Any]:
    sketch = outline.sketch
    item, node = sketch.items[name], sketch.build.nodes.get(name)
    tensors = sketch.build.operands.get(name, [])
    is_quantized = item.kind is Quantize or any(tensor.quantization for tensor in tensors)
    inner = inner_networks(item.node.layer) if item.node else {}
    fields = []
    for field in item.fields(is_quantized and item.kind not in ONLY_FROM_FILES):
        if field.name in inner:
            continue
        in_use = node and field.name == "quantization" and node.output.quantization
        hint = str(in_use) if in_use else field.default or field.hint
        fields.append({"name": field.name, "text": item.text(field), "choices": field.choices, "hint": hint})
    return {
        "name": name,
        "title": title_of(item),
        "about": about(item.kind),
        "problem": sketch.problems.get(name)
        or (None if node else "An earlier layer has a problem. Fix that layer first."),
        "fields": fields,
        "inner": list(inner),
        "beside": [[other.name, title_of(other)] for other in outline.unit_of(name).members if other is not item],
        "groups": [[group.key, group.title] for group in outline.around(name)],
        "arrays": list(user_arrays()),
        "dtypes": dtypes.NAMES,
        "operands": [
            {"role": role.name} | _operand(item, place, next(iter(tensors[place:]), None))
            for place, role in enumerate(item.roles)
        ],
        "outputs": [_described(tensor) for tensor in node.outputs] if node else [],
        "sources": [
            [other.name, output]
            for other in sketch.items.values()
            for output in range(output_count(sketch, other) if other is not item else 0)
        ],
    }


def _described(tensor: Tensor) -> str:
    return f"{tensor}, {tensor.quantization}" if tensor.quantization else str(tensor)


def _operand(item: Item, place: int, tensor: Tensor | None) -> dict[str, Any]:
    operand = item.operand(place)
    if isinstance(operand, Link):
        return {"kind": "link", "link": [operand.layer, operand.output], "about": tensor and _described(tensor)}
    if isinstance(operand, Seeded):
        return {"kind": "random", "shape": tensor and shapes.show(tensor.shape)[1:-1]}
    if isinstance(operand, Node):
        constant = operand.output
        values = _as_typed(constant) if constant.size <= MOST_VALUES_SHOWN else ""
        dtype = constant.dtype.name if values and not constant.quantization else None
        return {"kind": "given", "about": _described(constant), "values": values, "dtype": dtype}
    return {"kind": "none"}


def _as_typed(constant: Tensor) -> str:
    """Return a constant's real values, as text that gives the same constant when it is typed in."""
    assert constant.value is not None
    values = constant.dequantize(constant.value) if constant.quantization else constant.value
    if dtypes.is_float(values.dtype):  # use the shortest text, or 0.1 would show as 0.10000000149011612
        values = np.reshape([float(str(value)) for value in values.flat], values.shape)
    return str(values.tolist())
