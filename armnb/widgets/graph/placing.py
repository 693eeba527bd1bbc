"""This module places the boxes of a graph's visible parts, and tests whether they all fit into a canvas."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from armnb.display.layout import Spot, lay_out
from armnb.editing.items import Link
from armnb.widgets.graph.groups import Group, Part

WIDTH, HEIGHT, PITCH = 224, 34, 54
"""A box's size, and the distance from one row to the next, in pixels."""
FORK_REACH, FORK_ROOM = 160, 22
"""If an edge goes further sideways than FORK_REACH, its two rows are put FORK_ROOM further apart."""
MARGIN = 10
READABLE_SCALE = 0.84
"""At this zoom, the letters in a box are 10 pixels high."""
USUAL_CANVAS_WIDTH = 812
"""The canvas's width in JupyterLab, in a window of 1400 pixels with the file browser open."""
MOST_BOXES = 40
WEIGHTS_COUNT_AS = 4
"""When the trunk is chosen, a layer with weights counts as this many other layers."""


@dataclass(eq=False)
class Box:
    part: Part
    sources: dict[Hashable, list[Link]]
    """The links that the box reads, by the line that draws them. All outputs of a folded group share one line."""
    outputs: list[Hashable]

    @property
    def inputs(self) -> list[Hashable]:
        return list(self.sources)


@dataclass(frozen=True)
class Placement:
    spots: dict[Box, Spot[Box]]
    """A box for each part, in the parts' order, with its spot."""
    rows: list[list[Spot[Box]]]
    tops: list[int]
    """The y of each row."""


def place(parts: Sequence[Part]) -> Placement:
    boxes = [Box(part, {}, []) for part in parts]
    box_of = {name: box for box in boxes for name in box.part.layers}
    for box in boxes:
        for link in box.part.links:
            source = box_of[link.layer]
            line = source.part if isinstance(source.part, Group) else link
            box.sources.setdefault(line, []).append(link)
            source.outputs.append(line)
    weights = [sum(WEIGHTS_COUNT_AS if unit.has_weights else 1 for unit in part.units) for part in parts]
    rows = lay_out(boxes, WIDTH, weights)
    spots = {spot.node: spot for row in rows for spot in row}
    tops = [0]
    for row in rows[1:]:
        forks = any(abs(spot.x - source.x) > FORK_REACH for spot in row for source in spot.above)
        tops.append(tops[-1] + PITCH + FORK_ROOM * forks)
    return Placement({box: spots[box] for box in boxes}, rows, tops)


def fits(parts: Sequence[Part], canvas_height: int) -> bool:
    """Return whether all these parts can be visible at once, at a size that is large enough to read."""
    if len(parts) > MOST_BOXES:
        return False
    placement = place(parts)
    across = [spot.x for spot in placement.spots.values()] or [0]
    width, height = max(across) - min(across) + WIDTH, placement.tops[-1] + HEIGHT
    room = 2 * MARGIN
    return width * READABLE_SCALE + room <= USUAL_CANVAS_WIDTH and height * READABLE_SCALE + room <= canvas_height
