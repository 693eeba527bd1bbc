"""This module defines Outline: a graph's tree of groups, and which of them are unfolded."""

from collections.abc import Collection, Iterator, Sequence

from armnb.display.text import counted
from armnb.editing import Sketch
from armnb.graph import Assign, Input, Output, Variable
from armnb.widgets.graph.groups import Group, Part, every_group, modules, types_in
from armnb.widgets.graph.placing import MOST_BOXES, fits
from armnb.widgets.graph.repeats import crossings, follows_closely, with_repeats
from armnb.widgets.graph.units import Unit, units_of

MOST_ENDS = 4
"""The most inputs or outputs that each get their own box at first. A language model's caches need far more."""
LARGE = 0.6
"""A module with more than this share of the graph would hide too much when folded, so its parts are shown instead."""
LEAST_SECTIONS = 5
"""Sections are not joined below this number, even if the graph is still too wide."""


class Outline:
    """An Outline is a graph's tree of groups, with the set of groups that are unfolded.

    At first the groups are folded so that the whole graph is readable in a canvas of this `height`.

    After an edit, `before` is the earlier outline. Layers that were visible in it stay visible, and new layers are
    visible too.
    """

    def __init__(
        self, sketch: Sketch, height: int, hides_helpers: bool = True, before: "Outline | None" = None
    ) -> None:
        self.sketch, self.items = sketch, sketch.items
        self.units = units_of(sketch, hides_helpers)
        self._unit_of = {name: unit for unit in self.units for name in unit.layers}
        is_small = fits(self.units, height)
        self.tree = _tree(self.units, height, is_small)
        self.groups = {group.key: group for group in every_group(self.tree)}
        self.unfolded: set[str]
        if before:
            folded_away = {name for part in before.visible() if isinstance(part, Group) for name in part.layers}
            showing = {key for key, group in self.groups.items() if not folded_away.issuperset(group.layers)}
            self.unfolded = showing | (before.unfolded & self.groups.keys())
        else:
            self.unfolded = set(self.groups) if is_small else set()

    def visible(self) -> list[Part]:
        """Return the parts that have a box, in running order."""
        return list(_visible(self.tree, self.unfolded))

    def unfolded_groups(self) -> list[Group]:
        """Return the visible unfolded groups, each followed by the unfolded groups inside it."""
        found: list[Group] = []
        waiting = list(reversed(self.tree))
        while waiting:
            if isinstance(part := waiting.pop(), Group) and part.key in self.unfolded:
                found.append(part)
                waiting += reversed(part.children)
        return found

    def unit_of(self, layer: str) -> Unit:
        return self._unit_of[layer]

    def around(self, layer: str) -> list[Group]:
        """Return the groups that hold a layer, the outermost first."""
        return [group for group in self.groups.values() if layer in group.layers]

    def fold(self, key: str | None, unfold: bool = False) -> None:
        """Fold or unfold one group, or all groups if `key` is None."""
        keys = self.groups.keys() if key is None else self.groups.keys() & {key}
        self.unfolded = self.unfolded | keys if unfold else self.unfolded - keys

    def reveal(self, target: str) -> bool:
        """Unfold the groups that hide a layer, or that hide the group with this key.

        Return whether anything changed.
        """
        group = self.groups.get(target)
        around = self.around(group.layers[0] if group else target)
        hiding = {each.key for each in (around[: around.index(group)] if group else around)} - self.unfolded
        self.unfolded |= hiding
        return bool(hiding)


def _visible(parts: Sequence[Part], unfolded: Collection[str]) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, Group) and part.key in unfolded:
            yield from _visible(part.children, unfolded)
        else:
            yield part


def _tree(units: Sequence[Unit], height: int, is_small: bool) -> list[Part]:
    inner = [unit for unit in units if not issubclass(unit.host.kind, Input | Output)]
    inputs = _ends([unit for unit in units if issubclass(unit.host.kind, Input)], "input", is_small)
    outputs = _ends([unit for unit in units if issubclass(unit.host.kind, Output)], "output", is_small)
    if is_small:
        return [*inputs, *modules(inner), *outputs]
    sections = _Sections(list(_without_large_modules(with_repeats(modules(inner)), len(inner))))
    while len(sections.runs) > MOST_BOXES or (
        len(sections.runs) > LEAST_SECTIONS and not fits([*inputs, *sections.parts(), *outputs], height)
    ):
        sections.join_two()
    return [*inputs, *sections.parts(), *outputs]


def _without_large_modules(parts: Sequence[Part], total: int) -> Iterator[Part]:
    """Yield the parts, with each large module replaced by its children.

    A module that consists of a single repeat is kept, because its box says what is inside.
    """
    for part in parts:
        if isinstance(part, Group) and part.kind == "module" and not part.about and len(part.units) > LARGE * total:
            yield from _without_large_modules(part.children, total)
        else:
            yield part


def _ends(units: Sequence[Unit], noun: str, is_small: bool) -> list[Part]:
    if is_small or len(units) <= MOST_ENDS:
        return list(units)
    first = [unit for unit in units if not issubclass(unit.host.kind, Variable | Assign)][: MOST_ENDS - 2]
    others = tuple(unit for unit in units if unit not in first)
    return [*first, Group("section", counted(len(others), f"more {noun}"), others)]


class _Sections:
    """_Sections joins neighbouring parts into sections, to shorten a graph that modules and repeats leave too long."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.runs = [[part] for part in parts]
        self._sizes = [float(len(part.units)) for part in parts]
        # A border between parts is worth more if few tensors cross it, or if it is next to a group with its own title.
        self._worths = [
            (0.2 if follows_closely(part) else 1) * (3 if isinstance(part, Group) else 1) / max(count, 1) ** 2
            for part, count in zip(parts, crossings(parts), strict=True)
        ]
        for place, part in enumerate(parts[:-1]):
            self._worths[place + 1] *= 3 if isinstance(part, Group) else 1

    def join_two(self) -> None:
        """Join two neighbouring sections, preferring a small result and a border that is worth little."""
        sizes, worths = self._sizes, self._worths
        place = min(range(1, len(sizes)), key=lambda place: (sizes[place - 1] + sizes[place]) * worths[place])
        self.runs[place - 1] += self.runs.pop(place)
        sizes[place - 1] += sizes.pop(place)
        del worths[place]

    def parts(self) -> list[Part]:
        return [run[0] if len(run) == 1 else Group("section", types_in(run, 17), tuple(run)) for run in self.runs]
