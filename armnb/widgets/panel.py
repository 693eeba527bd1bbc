"""The form of one layer, as the browser draws it."""

from typing import Any

from armnb.editing import Sketch
from armnb.editing.forms import ONLY_FROM_FILES, about
from armnb.editing.items import Item, Link, Seeded
from armnb.graph import Node, Tensor, shapes
from armnb.layers import Quantize
from armnb.widgets.scene import output_count, title_of

MOST_TYPED_INTEGERS = 16


def form(sketch: Sketch, name: str) -> dict[str, Any]:
    item, node = sketch.items[name], sketch.build.nodes.get(name)
    tensors = sketch.build.operands.get(name, [])
    is_quantized = item.kind is Quantize or any(tensor.quantization for tensor in tensors)
    fields = []
    for field in item.fields(is_quantized and item.kind not in ONLY_FROM_FILES):
        in_use = node and field.name == "quantization" and node.output.quantization
        hint = str(in_use) if in_use else field.default or field.hint
        fields.append({"name": field.name, "text": item.text(field), "choices": field.choices, "hint": hint})
    return {
        "name": name,
        "title": title_of(item),
        "about": about(item.kind),
        "problem": sketch.problems.get(name) or (None if node else "It waits for a layer in front of it."),
        "fields": fields,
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
        # A scalar, or a few indices, are parameters that one wants to read and type. Weights stay in Python.
        value = operand.output.value
        assert value is not None
        is_parameter = value.size == 1 or (value.size <= MOST_TYPED_INTEGERS and value.dtype.kind in "ib")
        is_shown = (
            is_parameter and item.roles[place].name not in ("weights", "bias") and not operand.output.quantization
        )
        return {"kind": "given", "about": _described(operand.output), "values": str(value.tolist()) if is_shown else ""}
    return {"kind": "none"}
