"""This module turns an outline into a scene for the browser: positioned boxes, edges and brackets, without weights."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from armnb.display.layout import Spot
from armnb.display.text import counted, shorten
from armnb.editing import Sketch
from armnb.editing.forms import family_field, inner_networks, is_source
from armnb.editing.items import Item, Link, Operand
from armnb.graph import Output
from armnb.layers import Dequantize
from armnb.layers.elementwise import ElementwiseLayer
from armnb.widgets.graph.colouring import Colouring
from armnb.widgets.graph.groups import Group, types_in
from armnb.widgets.graph.nesting import layers_inside
from armnb.widgets.graph.outline import Outline
from armnb.widgets.graph.placing import HEIGHT, MARGIN, PITCH, READABLE_SCALE, WIDTH, Box, Placement, place
from armnb.widgets.graph.repeats import TIMES
from armnb.widgets.graph.units import Unit, unused_layers

CHARACTERS = 29
"""The most characters in one line of a box."""
BRACKET_PITCH = 18
IN_ANY_ORDER = [f"ElementwiseBinary {operation}" for operation in ("Add", "Mul", "Maximum", "Minimum")]

Drawn = dict[str, Any]


def scene(outline: Outline, colouring: Colouring | None, prefix: str = "") -> Drawn:
    """Return a description of everything that the canvas draws.

    In an inner network, all names begin with the same `prefix`, which the boxes leave out.
    """
    sketch, placement = outline.sketch, place(outline.visible())
    spots, tops = placement.spots, placement.tops
    unused = set(unused_layers(sketch))
    boxes = {
        box: {"x": round(spot.x), "y": tops[spot.row]} | _box(sketch, box, spot, unused, prefix)
        for box, spot in spots.items()
    }
    paints, legend = colouring.paint(_held(sketch, boxes)) if colouring else ([{}] * len(boxes), None)
    return {
        "size": [WIDTH, HEIGHT],
        "margin": MARGIN,
        "readable": READABLE_SCALE,
        "boxes": [drawn | paint for drawn, paint in zip(boxes.values(), paints, strict=True)],
        "edges": [edge for box in boxes for edge in _edges(sketch, box, placement, boxes)],
        "brackets": _brackets(outline, boxes, placement),
        "groups": [[key, group.title, group.layers[0]] for key, group in outline.groups.items()],
        "legend": legend,
    }


def _held(sketch: Sketch, boxes: Iterable[Box]) -> list[list[str]]:
    """Return, for each box, the layers whose colours it shows.

    The box of an If or a Loop also includes the layers of its inner networks.
    """
    held = []
    for box in boxes:
        nodes = (sketch.build.nodes[name] for name in box.part.layers if name in sketch.build.nodes)
        held.append([*box.part.layers, *(name for node in nodes for name, _ in layers_inside(node))])
    return held


def title_of(item: Item) -> str:
    family = family_field(item.kind)
    layer = item.node and item.node.layer
    variant = item.text(family) if family else layer.variant if layer else ""
    return f"{layer.type if layer else item.kind.__name__} {variant}".strip()


def output_count(sketch: Sketch, item: Item) -> int:
    node = sketch.build.nodes.get(item.name) or item.node
    return 0 if issubclass(item.kind, Output) else len(node.outputs) if node else 1


# ---- Boxes ----


def _box(sketch: Sketch, box: Box, spot: Spot[Box], unused: set[str], prefix: str) -> Drawn:
    part, build = box.part, sketch.build
    return {
        "layers": [[name, title_of(sketch.items[name])] for name in part.layers],
        "problem": next((build.problems[name] for name in part.layers if name in build.problems), None),
        "waits": any(name not in build.nodes for name in part.layers),
        "unused": unused.issuperset(part.layers),
    } | (_group(part, prefix) if isinstance(part, Group) else _unit(sketch, part, box, spot, prefix))


def _group(group: Group, prefix: str) -> Drawn:
    first, last = (group.units[end].host.name.removeprefix(prefix) for end in (0, -1))
    half = CHARACTERS // 2 - 2
    count = counted(len(group.units), "layer")
    title = shorten(group.title.removeprefix(prefix), CHARACTERS - 2)
    has_room = len(title) + len(count) + 3 <= CHARACTERS
    about = group.about or (types_in([group]) if group.kind == "module" else "")
    return {
        "id": group.key,
        "family": "group",
        "title": title,
        "aside": count if has_room else "",
        "name": shorten(about or f"{shorten(first, half)} … {shorten(last, half)}", CHARACTERS),
        "tip": f"{group.title}: {count}, from {first} to {last}. Click to unfold.",
        "inputs": [],
        "outputs": [],
    }


def _unit(sketch: Sketch, unit: Unit, box: Box, spot: Spot[Box], prefix: str) -> Drawn:
    host = unit.host
    operands = (tensor for name in unit.layers for tensor in sketch.build.operands.get(name, ()))
    weights = max((tensor for tensor in operands if tensor.value is not None), key=lambda t: t.rank, default=None)
    aside = TIMES.join(map(str, weights.shape)) if weights else ""
    inner = list(inner_networks(host.node.layer)) if host.node else []
    aside = f"▸ {counted(len(inner), 'graph')}" if inner else aside
    if host.kind is Output and host.node and host.node.output.name != host.name:
        aside = shorten(host.node.output.name, CHARACTERS - 8)
    title = shorten(title_of(host), CHARACTERS)
    helpers = [f"with {title_of(item)} {item.name}" for item in unit.members if item is not host]
    return {
        "id": host.name,
        "family": _family(unit),
        "title": title,
        "aside": aside if len(aside) + len(title) < CHARACTERS else "",
        "name": shorten(host.name.removeprefix(prefix), CHARACTERS),
        "tip": "\n".join([host.name, *helpers]),
        "helpers": len(helpers),
        "inner": inner,
        "inputs": _spread(_uncrossed(sketch, unit, box, spot)),
        "outputs": _spread(list(_output_ports(sketch, unit, box))),
    }


def _family(unit: Unit) -> str:
    kind = unit.host.kind
    if is_source(kind) or issubclass(kind, Output):
        return "end"
    if unit.has_weights:
        return "weighted"
    return "elementwise" if issubclass(kind, ElementwiseLayer) else "other"


def _input_ports(unit: Unit) -> Iterator[Drawn]:
    """Yield a box's input ports. A constant needs no port, and neither does a bias that was left out."""
    for item in unit.members:
        for position, role in enumerate(item.roles):
            operand = item.operand(position)
            is_open = operand is None and (not role.is_optional or role.name.startswith("operand "))
            if is_open or (isinstance(operand, Link) and operand.layer not in unit.layers):
                yield {"into": [item.name, position], "role": role.name, "open": is_open}


def _uncrossed(sketch: Sketch, unit: Unit, box: Box, spot: Spot[Box]) -> list[Drawn]:
    """Return the input ports from left to right.

    If the operands' order does not matter, the ports are sorted so that their edges do not cross.
    """
    ports = list(_input_ports(unit))
    if title_of(unit.host) not in IN_ANY_ORDER or any(port["open"] for port in ports):
        return ports
    sides: dict[Operand, float] = {
        link: above.x for links, above in zip(box.sources.values(), spot.above, strict=True) for link in links
    }
    return sorted(ports, key=lambda port: sides[sketch.items[port["into"][0]].operand(port["into"][1])])


def _output_ports(sketch: Sketch, unit: Unit, box: Box) -> Iterator[Drawn]:
    """Yield a box's output ports. A result that only the unit itself reads needs no port."""
    read_inside = {link for item in unit.members for link in item.links}
    for item in unit.members:
        for output in range(output_count(sketch, item)):
            if (link := Link(item.name, output)) not in read_inside or link in box.outputs:
                yield {"link": [item.name, output]}


def _spread(ports: list[Drawn]) -> list[Drawn]:
    """Give each port its offset from the box's middle."""
    step = min(40, (WIDTH - 20) / max(len(ports), 1))
    return [port | {"offset": round((number - (len(ports) - 1) / 2) * step)} for number, port in enumerate(ports)]


# ---- Edges and brackets ----


def _edges(sketch: Sketch, box: Box, placement: Placement, boxes: Mapping[Box, Drawn]) -> Iterator[Drawn]:
    spot, tops = placement.spots[box], placement.tops
    above = dict(zip(box.inputs, spot.above, strict=True))
    if isinstance(box.part, Group):
        by_side = sorted(box.sources, key=lambda line: above[line].x)
        ends = _spread([{"line": line, "links": box.sources[line], "into": None} for line in by_side])
    else:
        line_of = {link: line for line, links in box.sources.items() for link in links}
        ends = []
        for port in boxes[box]["inputs"]:
            if isinstance(link := sketch.items[port["into"][0]].operand(port["into"][1]), Link):
                ends.append(port | {"line": line_of[link], "links": [link]})
    for end in ends:
        points, at = [[spot.x + end["offset"], tops[spot.row]]], above[end["line"]]
        while at.node is None:
            x = round(at.x)
            if len(points) > 1 and points[-1][0] == x:  # a straight lane needs only its two ends
                points[-1][1] = tops[at.row]
            else:
                points += [[x, tops[at.row] + HEIGHT], [x, tops[at.row]]]
            at = at.above[0]
        link = end["links"][0]
        start = sum(port["offset"] for port in boxes[at.node]["outputs"] if port["link"] == [link.layer, link.output])
        if tops[at.row + 1] - tops[at.row] > PITCH:  # the edge bends only below its label
            points.append([at.x + start, tops[at.row] + PITCH - 4])
        points.append([at.x + start, tops[at.row] + HEIGHT])
        yield {
            "points": [[round(x), y] for x, y in reversed(points)],
            "label": _label(sketch, set(end["links"]), at.node),
            "into": end["into"],
        }


def _label(sketch: Sketch, links: set[Link], source: Box) -> str:
    if len(links) > 1:
        return f"{len(links)} tensors"
    (link,) = links
    node = sketch.build.nodes.get(link.layer)
    if node is None or link.output >= len(node.outputs):
        return ""
    is_helper = all(unit.host.name != link.layer for unit in source.part.units)
    detour = f" via {node.inputs[0].dtype}" if is_helper and isinstance(node.layer, Dequantize) else ""
    return shorten(str(node.outputs[link.output]), 2 * CHARACTERS) + detour


def _brackets(outline: Outline, boxes: Mapping[Box, Drawn], placement: Placement) -> list[Drawn]:
    """Return a bracket to the left of each unfolded group.

    Inner groups come first, and the brackets of outer groups stand further to the left.
    """
    box_of = {name: box for box in boxes for name in box.part.layers}
    tops = placement.tops
    # the leftmost x in use in each row
    lefts = [min(spot.x - spot.width / 2 for spot in row) for row in placement.rows]
    brackets = []
    for group in reversed(outline.unfolded_groups()):
        inside = {drawn["id"]: drawn["y"] for drawn in (boxes[box_of[name]] for name in group.layers)}
        first, last = min(inside.values()), max(inside.values())
        rows = range(bisect(tops, first) - 1, bisect(tops, last))
        x = round(min(lefts[row] for row in rows) - BRACKET_PITCH)
        lefts[rows.start : rows.stop] = [x] * len(rows)
        extent = {"x": x, "top": first, "bottom": last + HEIGHT}
        brackets.append({"id": group.key, "title": group.title, "boxes": list(inside)} | extent)
    return brackets
