"""This module finds the blocks that repeat in a graph, from the graph's structure alone.

The graph is cut into pieces wherever only one tensor passes, so a residual connection stays within one piece. Two
blocks count as alike if they have the same layers with weights in the same order. They may differ in their sizes, and
in layers without weights, such as an Add or a Pad.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from armnb.layers import BatchNormalization
from armnb.layers.elementwise import ElementwiseLayer
from armnb.widgets.graph.groups import Group, Part, types_in
from armnb.widgets.graph.units import Unit

MOST_PIECES_IN_A_BLOCK = 6
LEAST_PARTS_TO_SEARCH = 5
LONG_SHARE, LONG_LEAST = 0.25, 10
"""A connection that skips this share of the parts, and at least this many, does not hold a block together."""
TIMES = "\N{MULTIPLICATION SIGN}"

Signature = tuple[str, ...]


@dataclass
class Piece:
    parts: list[Part]

    @property
    def signature(self) -> Signature:
        """Return the types of the piece's layers with weights, or of all its layers if none has weights."""
        units = [unit for part in self.parts for unit in part.units]
        return tuple(unit.host.kind.__name__ for unit in [unit for unit in units if unit.has_weights] or units)


def with_repeats(parts: Sequence[Part]) -> tuple[Part, ...]:
    """Return the same parts, with each run of similar blocks as one group. Modules are searched too."""
    parts = [_searched(part) if isinstance(part, Group) else part for part in parts]
    if len(parts) < LEAST_PARTS_TO_SEARCH:
        return tuple(parts)
    pieces = _pieces(parts)
    repeats = {bounds[0]: bounds for bounds in _repeats([piece.signature for piece in pieces])}
    result: list[Part] = []
    place = 0
    while place < len(pieces):
        bounds = repeats.get(place, [place, place + 1])
        blocks = [[part for piece in pieces[start:end] for part in piece.parts] for start, end in pairwise(bounds)]
        result += [_repeat(blocks)] if place in repeats else blocks[0]
        place = bounds[-1]
    return tuple(result)


def crossings(parts: Sequence[Part]) -> list[int]:
    """Return, for each part, how many earlier parts are read by it or by later parts.

    Long connections do not count.
    """
    place_of = {name: place for place, part in enumerate(parts) for name in part.layers}
    longest = max(LONG_LEAST, LONG_SHARE * len(parts))
    last_readers: dict[int, int] = {}
    for reader, part in enumerate(parts):
        sources = (place_of[link.layer] for link in part.links if link.layer in place_of)
        last_readers.update((source, reader) for source in sources)
    counts = [0] * len(parts)
    for source, reader in last_readers.items():
        for place in range(source + 1, reader + 1) if reader - source <= longest else ():
            counts[place] += 1
    return counts


def follows_closely(part: Part) -> bool:
    """Return whether the part is a layer such as an activation, which belongs with the layer before it."""
    return isinstance(part, Unit) and issubclass(part.host.kind, ElementwiseLayer | BatchNormalization)


def _searched(module: Group) -> Group:
    children = with_repeats(module.children)
    if len(children) == 1 and isinstance(repeat := children[0], Group):
        return replace(module, children=repeat.children, about=repeat.title)
    return replace(module, children=children)


def _pieces(parts: Sequence[Part]) -> list[Piece]:
    pieces: list[Piece] = []
    has_weights = False
    for part, count in zip(parts, crossings(parts), strict=True):
        if count > 1 or (has_weights and follows_closely(part)):
            pieces[-1].parts.append(part)
        else:
            pieces.append(Piece([part]))
            has_weights = False
        has_weights = has_weights or any(unit.has_weights for unit in part.units)
    return pieces


def _blocks_from(signatures: Sequence[Signature], start: int) -> Iterator[tuple[Signature, int]]:
    """Yield the signature and the end of each block that can begin at `start`: one piece, or a chain of single
    layers.
    """
    joined = signatures[start]
    yield joined, start + 1
    for end in range(start + 1, min(start + MOST_PIECES_IN_A_BLOCK, len(signatures))):
        if len(signatures[start]) > 1 or len(signatures[end]) > 1:
            return
        joined += signatures[end]
        yield joined, end + 1


def _repeats(signatures: Sequence[Signature]) -> Iterator[list[int]]:
    """Yield, for each repeat, the indices of the pieces at which its blocks begin, followed by its end.

    The repeats that cover the most layers are chosen first.
    """
    ends: dict[tuple[int, Signature], int] = {}
    counts: dict[tuple[int, Signature], int] = {}
    for start in reversed(range(len(signatures))):
        for signature, end in _blocks_from(signatures, start):
            ends[start, signature] = end
            counts[start, signature] = 1 + counts.get((end, signature), 0)

    def merit(candidate: tuple[int, Signature]) -> tuple[int, int, int]:
        start, signature = candidate
        return counts[candidate] * len(signature), counts[candidate], start

    taken: set[int] = set()
    for start, signature in sorted((key for key in counts if counts[key] > 1), key=merit, reverse=True):
        bounds = [start]
        while (after := ends.get((bounds[-1], signature))) and taken.isdisjoint(range(bounds[-1], after)):
            bounds.append(after)
        least_blocks = 2 if len(signature) > 1 else 3
        if len(bounds) > least_blocks:
            taken.update(range(start, bounds[-1]))
            yield bounds


def _repeat(blocks: Sequence[Sequence[Part]]) -> Group:
    children = tuple(
        parts[0] if len(parts) == 1 else Group("block", f"block {number}", tuple(parts))
        for number, parts in enumerate(blocks, 1)
    )
    return Group(
        "repeat",
        f"{len(children)} {TIMES} {_common_name(children)}",
        children,
        f"each: {types_in(children[:1], is_brief=True)}",
    )


def _common_name(blocks: Sequence[Part]) -> str:
    """Return the name that the blocks share without their numbers, such as "fire" for fire2 and fire3."""
    names = [part.title if isinstance(part, Group) else part.host.kind.__name__ for part in blocks]
    stems = {name.rstrip("0123456789._/ ").rpartition("/")[2] for name in names}
    return stems.pop() if len(stems) == 1 and len(min(stems)) > 1 else "block"
