"""Places a graph's layers in rows, from inputs at the top to outputs at the bottom."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from armnb.graph import Node, Tensor

GAP = 14.0
LANE_WIDTH = 6.0


@dataclass(eq=False)
class Spot:
    """A place in a row: a layer, or the lane in which a tensor passes through on its way to a later row."""

    row: int
    width: float
    node: Node | None = None
    x: float = 0.0
    above: list["Spot"] = field(default_factory=list)


def lay_out(nodes: Sequence[Node], box_width: float) -> list[list[Spot]]:
    """The rows of spots, each from left to right. Edges join only neighbouring rows, so none crosses a box."""
    rows: dict[int, list[Spot]] = defaultdict(list)
    trails: dict[Tensor, list[Spot]] = {}  # a tensor's producer, then its lane in each row below

    def place(spot: Spot, above: list[Spot]) -> Spot:
        spot.above = above
        rows[spot.row].append(spot)
        return spot

    for node in nodes:
        incoming = [trails[tensor] for tensor in dict.fromkeys(node.inputs) if tensor in trails]
        row = 1 + max((trail[0].row for trail in incoming), default=-1)
        for trail in incoming:
            while trail[-1].row < row - 1:
                trail.append(place(Spot(trail[-1].row + 1, LANE_WIDTH), [trail[-1]]))
        spot = place(Spot(row, box_width, node), [trail[row - 1 - trail[0].row] for trail in incoming])
        trails.update((tensor, [spot]) for tensor in node.outputs)

    ordered = [rows[row] for row in range(len(rows))]
    for spots in ordered:
        _arrange(spots)
    return ordered


def _arrange(spots: list[Spot]) -> None:
    """Order a row as the row above suggests, and pack it to the left: that keeps a deep network narrow."""
    spots.sort(key=lambda spot: (fmean(source.x for source in spot.above or [spot]), spot.node is None))
    edge = 0.0
    for spot in spots:
        spot.x = edge + spot.width / 2
        edge += spot.width + GAP
