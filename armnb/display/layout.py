"""Places a graph's layers in rows, from inputs at the top to outputs at the bottom."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from armnb.graph import Node, Tensor

GAP = 14.0
LANE_WIDTH = 6.0
SWEEPS = 4


@dataclass(eq=False)
class Spot:
    """A place in a row: a layer, or the lane in which a tensor passes through on its way to a later row."""

    row: int
    width: float
    node: Node | None = None
    x: float = 0.0
    above: list["Spot"] = field(default_factory=list)
    below: list["Spot"] = field(default_factory=list)


def lay_out(nodes: Sequence[Node], box_width: float) -> list[list[Spot]]:
    """The rows of spots, each from left to right. Edges join only neighbouring rows, so none crosses a box."""
    rows: dict[int, list[Spot]] = defaultdict(list)
    trails: dict[Tensor, list[Spot]] = {}  # a tensor's producer, then its lane in each row below

    def place(spot: Spot, above: list[Spot]) -> Spot:
        spot.above = above
        for source in above:
            source.below.append(spot)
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
    for sweep in range(SWEEPS + 1):
        downwards = sweep % 2 == 0
        for spots in ordered if downwards else reversed(ordered):
            _settle(spots, downwards, reorder=sweep == 0)
    left = min((spot.x - spot.width / 2 for spots in ordered for spot in spots), default=0)
    for spots in ordered:
        for spot in spots:
            spot.x -= left
    return ordered


def _settle(spots: list[Spot], downwards: bool, reorder: bool) -> None:
    """Move each spot as close to its neighbours in the previous row as it can be without overlapping."""

    def wish(spot: Spot) -> float:
        neighbours = spot.above if downwards else spot.below
        # Boxes line up with boxes, and lanes go around them.
        boxes = [other for other in neighbours if other.node] if spot.node else []
        return fmean(other.x for other in boxes or neighbours or [spot])

    if reorder:
        spots.sort(key=lambda spot: (wish(spot), spot.node is None))
    # Spots that would overlap form a cluster, which sits at the weighted mean of its members' wishes.
    clusters: list[tuple[float, float, int]] = []  # left edge of the row it wishes for, weight, members
    offsets, edge = [], 0.0
    for spot in spots:
        offsets.append(edge + spot.width / 2)
        edge += spot.width + GAP
        start, weight, members = wish(spot) - offsets[-1], 1000.0 if spot.node else 1.0, 1
        while clusters and clusters[-1][0] > start:
            other_start, other_weight, others = clusters.pop()
            start = (start * weight + other_start * other_weight) / (weight + other_weight)
            weight, members = weight + other_weight, members + others
        clusters.append((start, weight, members))
    starts = [start for start, _, members in clusters for _ in range(members)]
    for spot, start, offset in zip(spots, starts, offsets, strict=True):
        spot.x = start + offset
