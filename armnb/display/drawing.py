"""This module draws a Network as SVG.

A constant is shown inside the layers that read it, and every box has a tooltip.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from html import escape

from armnb.display.layout import Spot, lay_out
from armnb.display.text import shorten
from armnb.graph import Constant, Input, Network, Node, Output, shapes
from armnb.layers.control import ControlLayer
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.weighted import WeightedLayer

MOST_LAYERS = 1000
WIDTH, HEIGHT, PITCH, MARGIN = 340, 42, 62, 12
HEADING = 56  # the height of a child network's name, with the gap above it
CHARACTERS = 48  # the most characters in one line of a box
LEAST_ZOOM = 0.7
INK, FAINT = "#1c1c1c", "#555"


def draw(net: Network) -> str:
    """Return the network's picture. The child networks of an If or a Loop follow below it, each under its name."""
    parts, width, height, room = [], 0.0, 0, MOST_LAYERS
    for title, each in _networks(net, ""):
        if title and room <= 0:
            parts.append(_text(0, height + 12, "more child networks: see summary()"))
            height += PITCH - 20
            break
        if title:
            parts.append(_text(0, height + HEADING - 12, title, CHARACTERS, f'font-weight="bold" fill="{INK}"'))
            height += HEADING
        nodes = [node for node in each.nodes if not isinstance(node.layer, Constant)]
        picture, own_width, own_height = _graph(nodes, room)
        parts.append(f'<g transform="translate(0 {height})">{picture}</g>' if title else picture)
        width, height, room = max(width, own_width), height + own_height, room - len(nodes)
    width, height = width + 2 * MARGIN, height + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" role="img" '
        f'viewBox="{-MARGIN} {-MARGIN} {width:.0f} {height}" font-family="monospace" font-size="11" '
        f'style="background: white"><title>{_safe(net.name)}</title>{"".join(parts)}</svg>'
    )


def _networks(net: Network, path: str) -> Iterator[tuple[str, Network]]:
    """Yield the network and then all of its children, each with its path, such as "loop/body/"."""
    yield path, net
    for node in net.nodes:
        for field, child in node.layer.children.items() if isinstance(node.layer, ControlLayer) else ():
            yield from _networks(child, f"{path}{node.name}/{field}/")


def _graph(nodes: list[Node], most: int) -> tuple[str, float, int]:
    """Return the SVG boxes and edges of the first `most` layers, and the width and height that they take."""
    rows = lay_out(nodes[:most], WIDTH)
    spots = [spot for row in rows for spot in row]
    parts = [_edges(spot) for spot in spots] + [_box(spot, spot.node) for spot in spots if spot.node]
    height = len(rows) * PITCH - (PITCH - HEIGHT)
    if not 0 < len(nodes) <= most:
        note = f"{len(nodes) - most:,} more layers: see summary()" if nodes else "no layers to draw yet"
        parts.append(_text(0, len(rows) * PITCH + 12, note))
        height += PITCH - 20
    return "".join(parts), max((spot.x + spot.width / 2 for spot in spots), default=WIDTH), height


def as_html(svg: str) -> str:
    """Return the drawing as HTML, in a scrolling box.

    Tooltips need an <object>. An untrusted notebook removes that, and shows the <img> inside it.
    """
    address = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    # A drawing shrinks to fit its column, but not so far that its text becomes unreadable.
    width = int(re.findall(r'width="(\d+)"', svg)[0])
    fit = f'style="max-width: max(100%, {width * LEAST_ZOOM:.0f}px)"'
    picture = f'<object data="{address}" {fit}><img src="{address}" {fit} alt="The layers of the network"></object>'
    return f'<div style="max-height: 60em; overflow: auto">{picture}</div>'


def _edges(spot: Spot[Node]) -> str:
    top, gap = spot.row * PITCH, PITCH - HEIGHT
    paths = [] if spot.node else [f"M{spot.x:.0f} {top}v{HEIGHT}"]
    for source in spot.above:
        start, end, middle = _port(source, spot), _port(spot, source), top - gap / 2
        paths.append(f"M{start:.0f} {top - gap}C{start:.0f} {middle} {end:.0f} {middle} {end:.0f} {top}")
        if spot.node:
            paths.append("m-3 -5l3 5l3 -5")
    return f'<path d="{"".join(paths)}" fill="none" stroke="{FAINT}"/>' if paths else ""


def _port(spot: Spot[Node], other: Spot[Node]) -> float:
    """Return the x at which an edge to `other` leaves `spot`. It leans towards `other`, but stays within `spot`."""
    reach = spot.width * 0.42 if spot.node else 0
    return spot.x + min(max((other.x - spot.x) * 0.75, -reach), reach)


def _box(spot: Spot[Node], node: Node) -> str:
    left, top, layer = spot.x - WIDTH / 2, spot.row * PITCH, node.layer
    kind = shorten(f"{layer.type} {layer.variant}".strip(), 28)
    weights = next((shapes.show(tensor.shape) for tensor in node.inputs if tensor.value is not None), "")
    result = shorten(str(node.output) + (f" +{len(node.outputs) - 1}" if len(node.outputs) > 1 else ""), 32)
    tooltip = [node.name, layer.type if isinstance(layer, Input | Output) else repr(layer)]
    tooltip += [f"reads {tensor!r}" for tensor in node.inputs] + [f"writes {tensor!r}" for tensor in node.outputs]
    return (
        f"<g><title>{'&#10;'.join(_safe(line, 200) for line in tooltip)}</title>"
        f'<rect x="{left:.0f}" y="{top}" width="{WIDTH}" height="{HEIGHT}" rx="6" fill="{_fill(node)}" stroke="#999"/>'
        + _text(left + 8, top + 17, kind, CHARACTERS, f'font-weight="bold" fill="{INK}"')
        + _text(left + WIDTH - 8, top + 17, weights, CHARACTERS - len(kind) - 1, f'text-anchor="end" fill="{FAINT}"')
        + _text(left + 8, top + 33, node.name, CHARACTERS - len(result) - 1)
        + _text(left + WIDTH - 8, top + 33, result, 32, f'text-anchor="end" fill="{INK}"')
        + "</g>"
    )


def _fill(node: Node) -> str:
    if isinstance(node.layer, Input | Output):
        return "#eeeeee"
    if isinstance(node.layer, WeightedLayer):
        return "#d6e6f7"
    return "#fdeccf" if isinstance(node.layer, ElementwiseLayer) else "#ddf0dc"


def _text(x: float, y: float, content: str, width: int = 60, style: str = f'fill="{FAINT}"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{_safe(content, width)}</text>'


def _safe(text: str, width: int = 60) -> str:
    return escape(shorten(text, width))
