"""A sketch as the browser draws it: boxes and edges in their places. It holds no weights."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

from armnb.display.layout import Spot, lay_out
from armnb.display.text import shorten
from armnb.editing import Sketch
from armnb.editing.forms import family_field, is_source
from armnb.editing.items import Item, Link
from armnb.graph import Output, shapes
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.weighted import WeightedLayer
from armnb.widgets.colouring import Colouring
from armnb.widgets.folding import Group, Tree, visible

WIDTH, HEIGHT, PITCH = 250, 46, 88
CHARACTERS = 34


@dataclass(eq=False)
class Box:
    content: Group | Item
    layers: tuple[str, ...]
    inputs: list[Hashable]
    outputs: list[Link]


def scene(sketch: Sketch, tree: Tree, unfolded: Collection[str], colouring: Colouring | None) -> dict[str, Any]:
    read: dict[str, set[Link]] = {}
    for item in sketch.items.values():
        for link in item.links:
            read.setdefault(link.layer, set()).add(link)
    boxes = [_box(sketch, each, read) for each in visible(tree, unfolded)]
    spots = {spot.node: spot for row in lay_out(boxes, WIDTH, centred=True) for spot in row if spot.node}
    paints, legend = colouring.paint([box.layers for box in boxes]) if colouring else ([{}] * len(boxes), None)
    return {
        "size": [WIDTH, HEIGHT],
        "boxes": [_drawn(sketch, box, spots[box]) | paint for box, paint in zip(boxes, paints, strict=True)],
        "edges": [edge for box in boxes for edge in _edges(sketch, box, spots[box])],
        "legend": legend,
    }


def _box(sketch: Sketch, content: Group | str, read: dict[str, set[Link]]) -> Box:
    if isinstance(content, Group):
        inside = set(content.layers)
        links = [link for name in content.layers for link in sketch.items[name].links if link.layer not in inside]
        return Box(content, content.layers, [*links], [link for name in content.layers for link in read.get(name, ())])
    item = sketch.items[content]
    constants = ["constant"] * (len(item.links) < sum(operand is not None for operand in item.operands))
    return Box(item, (content,), [*item.links, *constants], list(read.get(content, ())))


def _drawn(sketch: Sketch, box: Box, spot: Spot[Box]) -> dict[str, Any]:
    content, build = box.content, sketch.build
    place = {
        "x": round(spot.x),
        "y": spot.row * PITCH,
        "layers": [[name, title_of(sketch.items[name])] for name in box.layers],
        "problem": next((build.problems[name] for name in box.layers if name in build.problems), None),
        "waits": any(name not in build.nodes for name in box.layers),
    }
    if isinstance(content, Group):
        texts = {"title": shorten(content.title, CHARACTERS - 2), "name": f"{len(content.layers)} layers"}
        return place | texts | {"id": content.key, "family": "group", "inputs": [], "outputs": []}
    weights = [shapes.show(t.shape) for t in build.operands.get(content.name, ()) if t.value is not None and t.rank]
    title, roles = shorten(title_of(content), CHARACTERS), content.roles
    return place | {
        "id": content.name,
        "family": _family(content),
        "title": title,
        "name": shorten(content.name, CHARACTERS),
        "weights": "".join(weights[:1]) if len("".join(weights[:1])) + len(title) < CHARACTERS else "",
        "inputs": [
            {"place": port, "role": roles[port].name, "offset": offset, "open": content.operand(port) is None}
            for port, offset in _input_ports(content).items()
        ],
        "outputs": _offsets(output_count(sketch, content)),
    }


def title_of(item: Item) -> str:
    family = family_field(item.kind)
    layer = item.node and item.node.layer
    variant = item.text(family) if family else layer.variant if layer else ""
    return f"{layer.type if layer else item.kind.__name__} {variant}".strip()


def _family(item: Item) -> str:
    if is_source(item.kind) or issubclass(item.kind, Output):
        return "end"
    return (
        "weighted"
        if issubclass(item.kind, WeightedLayer)
        else "elementwise"
        if issubclass(item.kind, ElementwiseLayer)
        else "other"
    )


def output_count(sketch: Sketch, item: Item) -> int:
    node = sketch.build.nodes.get(item.name) or item.node
    return 0 if issubclass(item.kind, Output) else len(node.outputs) if node else 1


def _offsets(count: int) -> list[float]:
    step = min(56, (WIDTH - 20) / max(count, 1))
    return [round((place - (count - 1) / 2) * step) for place in range(count)]


def _input_ports(item: Item) -> dict[int, float]:
    """A constant needs none, and nor does a bias that was left out."""
    places = [
        place
        for place, role in enumerate(item.roles)
        if isinstance(item.operand(place), Link)
        or (item.operand(place) is None and (not role.is_optional or role.name.startswith("operand ")))
    ]
    return dict(zip(places, _offsets(len(places)), strict=True))


def _edges(sketch: Sketch, box: Box, spot: Spot[Box]) -> list[dict[str, Any]]:
    links = [link for link in dict.fromkeys(box.inputs) if isinstance(link, Link)]
    above, item = dict(zip(links, spot.above, strict=True)), box.content
    ends: list[tuple[Link, Any, float]]
    if isinstance(item, Group):
        ends = [(link, None, offset) for link, offset in zip(links, _offsets(len(links)), strict=True)]
    else:
        ports = _input_ports(item)
        ends = [
            (link, [item.name, port], ports[port]) for port in ports if isinstance(link := item.operand(port), Link)
        ]
    edges = []
    for link, target, offset in ends:
        points, at = [[spot.x + offset, spot.row * PITCH]], above[link]
        while at.node is None:
            points += [[at.x, at.row * PITCH + HEIGHT], [at.x, at.row * PITCH]]
            at = at.above[0]
        starts = [] if isinstance(at.node.content, Group) else _offsets(output_count(sketch, at.node.content))
        points.append([at.x + sum(starts[link.output :][:1]), at.row * PITCH + HEIGHT])
        tensors = node.outputs[link.output :][:1] if (node := sketch.build.nodes.get(link.layer)) else ()
        label = "".join(shorten(str(tensor), 42) for tensor in tensors)
        edges.append({"points": [[round(x), y] for x, y in reversed(points)], "label": label, "into": target})
    return edges
