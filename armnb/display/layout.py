"""This module places a graph's layers in rows, from inputs at the top to outputs at the bottom."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Generic, Protocol, TypeVar

GAP = 14.0
LANE_WIDTH = 6.0
LANE_PULL = 0.02  # compared with 1 for a box, so that lanes bend and chains of boxes stay straight
TRUNK_PULL = 1e9


class Connected(Protocol):
    @property
    def inputs(self) -> Sequence[Hashable]: ...
    @property
    def outputs(self) -> Sequence[Hashable]: ...


Box = TypeVar("Box", bound=Connected)


@dataclass(eq=False)
class Spot(Generic[Box]):
    """A Spot is a place in a row: a layer, or the lane in which a tensor passes through on its way to a later row."""

    row: int
    width: float
    node: Box | None = None
    x: float = 0.0
    above: list["Spot[Box]"] = field(default_factory=list)
    """The spot in the row above for each distinct input that another layer writes, in operand order."""


def lay_out(nodes: Sequence[Box], box_width: float, weights: Sequence[float] | None = None) -> list[list[Spot[Box]]]:
    """Return the rows of spots, each from left to right. Edges join only neighbouring rows, so none crosses a box.

    Rows are packed to the left, which keeps a deep network narrow. If `weights` gives a weight for each node, the
    heaviest path becomes the trunk. It runs straight down at x = 0, and the other spots stand beside it, each under the
    spots that it reads.
    """
    rows: dict[int, list[Spot[Box]]] = defaultdict(list)
    trails: dict[Hashable, list[Spot[Box]]] = {}  # a tensor's producer, then its lane in each row below

    def place(spot: Spot[Box], above: list[Spot[Box]]) -> Spot[Box]:
        spot.above = above
        rows[spot.row].append(spot)
        return spot

    for node, row in zip(nodes, _rows(nodes), strict=True):
        incoming = [trails[tensor] for tensor in dict.fromkeys(node.inputs) if tensor in trails]
        for trail in incoming:
            while trail[-1].row < row - 1:
                trail.append(place(Spot(trail[-1].row + 1, LANE_WIDTH), [trail[-1]]))
        spot = place(Spot(row, box_width, node), [trail[row - 1 - trail[0].row] for trail in incoming])
        trails.update((tensor, [spot]) for tensor in node.outputs)

    ordered = [rows[row] for row in range(len(rows))]
    trunk = _trunk(ordered, dict(zip(map(id, nodes), weights, strict=True))) if weights else None
    for spots in ordered:
        if trunk is None:
            _pack(spots)
        else:
            _centre(spots, trunk)
    return ordered


def _rows(nodes: Sequence[Connected]) -> list[int]:
    """Return the highest row for each layer that its inputs allow.

    A layer that reads only constants moves down to the row just above its first reader.
    """
    producers = {tensor: position for position, node in enumerate(nodes) for tensor in node.outputs}
    sources = [[producers[tensor] for tensor in node.inputs if tensor in producers] for node in nodes]
    rows: list[int] = []
    first_readers: dict[int, int] = {}
    for above in sources:
        rows.append(row := 1 + max((rows[source] for source in above), default=-1))
        first_readers.update({source: min(row, first_readers.get(source, row)) for source in above})
    for position, reader in first_readers.items():
        if nodes[position].inputs and not sources[position]:
            rows[position] = reader - 1
    return rows


def _pack(spots: list[Spot[Box]]) -> None:
    spots.sort(key=lambda spot: (fmean(source.x for source in spot.above or [spot]), spot.node is None))
    _pack_in_order(spots)


def _pack_in_order(spots: list[Spot[Box]]) -> None:
    edge = 0.0
    for spot in spots:
        spot.x = edge + spot.width / 2
        edge += spot.width + GAP


def _trunk(rows: Sequence[Sequence[Spot[Box]]], weights: Mapping[int, float]) -> set[Spot[Box]]:
    """Return the spots of the heaviest path, with its lanes. `weights` are by the id of the node."""
    totals: dict[Spot[Box], float] = {}
    for spot in (spot for spots in rows for spot in spots):
        totals[spot] = weights.get(id(spot.node), 0) + max((totals[source] for source in spot.above), default=0)
    path = [max(totals, key=totals.__getitem__)]
    while path[-1].above:
        path.append(max(path[-1].above, key=totals.__getitem__))
    return set(path)


def _centre(spots: list[Spot[Box]], trunk: set[Spot[Box]]) -> None:
    """Place each spot under the spots that it reads.

    Neighbours that would overlap move together, to the mean of their ideal places.
    """

    def pull(spot: Spot[Box]) -> float:
        return TRUNK_PULL if spot in trunk else LANE_PULL if spot.node is None else 1

    wishes = dict.fromkeys(spots, 0.0)
    for spot in spots:
        if beside := [source for source in spot.above if source not in trunk and spot not in trunk]:
            wishes[spot] = fmean([source.x for source in beside], [pull(source) for source in beside])
    # Among the spots that branch off the trunk, lanes go to the left, where there are no labels. Boxes go to the
    # emptier side.
    balance = sum(1 if wishes[spot] > 0 else -1 for spot in spots if spot.node and wishes[spot])
    for spot in spots:
        if wishes[spot] or spot in trunk:
            continue
        if spot.node is None:
            wishes[spot] = -0.5
        else:
            side = 1 if balance <= 0 else -1
            wishes[spot], balance = side * (spot.width + GAP), balance + side
    spots.sort(key=lambda spot: round(wishes[spot], 1))
    _pack_in_order(spots)
    blocks: list[tuple[float, float, int]] = []  # each is (shift from packed position, pull, number of spots)
    for spot in spots:
        shift, weight, count = wishes[spot] - spot.x, pull(spot), 1
        while blocks and blocks[-1][0] > shift:
            other, other_weight, other_count = blocks.pop()
            shift = fmean([shift, other], [weight, other_weight])
            weight, count = weight + other_weight, count + other_count
        blocks.append((shift, weight, count))
    for spot, shift in zip(spots, (shift for shift, _, count in blocks for _ in range(count)), strict=True):
        spot.x += shift
