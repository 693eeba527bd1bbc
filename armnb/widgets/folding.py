"""Groups of layers, by the beginnings that their names share.

A group is a run of layers that follow each other, so folding it into one box can make no loop.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from armnb.editing.items import Item

LEAST_LAYERS = 3
MOST_BOXES = 40
LARGE = 1 / 6
DEEPEST = 12
SEPARATOR = re.compile(r"[/.]|(?<=\d)_")


@dataclass(frozen=True)
class Group:
    title: str
    layers: tuple[str, ...]
    children: tuple["Group | str", ...]

    @property
    def key(self) -> str:
        return f"{self.title}\n{self.layers[0]}"


Tree = Sequence[Group | str]


def grouped(items: Collection[Item]) -> Tree:
    """A TFLite layer's own name has no parts, but that of its operator's result has."""
    origins = {item.name: item.node.origin for item in items if item.node and item.node.origin}
    results = {origin.operator: origin.tensors[0].split(";")[0] for origin in origins.values() if origin.tensors}
    paths = []
    for item in items:
        operator = origins[item.name].operator if item.name in origins else None
        in_file = "" if operator is None or "/" in item.name else results.get(operator, "")
        name = (in_file if "/" in in_file else item.name).lstrip("/")
        paths.append((item.name, tuple(name[: found.start()] for found in SEPARATOR.finditer(name))[:DEEPEST]))
    return _level(paths, 0, len(items))


def _level(paths: list[tuple[str, tuple[str, ...]]], depth: int, whole: int) -> tuple[Group | str, ...]:
    children: list[Group | str] = []
    for title, run in groupby(paths, lambda each: each[1][depth : depth + 1]):
        members = list(run)
        names = tuple(name for name, _ in members)
        if not title or len(members) < LEAST_LAYERS:
            children += names
            continue
        inner = _level(members, depth + 1, len(members))
        children += inner if len(inner) == 1 or len(members) == whole else [Group(title[0], names, inner)]
    return tuple(children)


def visible(tree: Tree, unfolded: Collection[str]) -> Iterator[Group | str]:
    for child in tree:
        if isinstance(child, Group) and child.key in unfolded:
            yield from visible(child.children, unfolded)
        else:
            yield child


def around(tree: Tree, layer: str) -> Iterator[Group]:
    """The groups that hold a layer, the outermost first."""
    for child in tree:
        if isinstance(child, Group) and layer in child.layers:
            yield child
            yield from around(child.children, layer)


def every_group(tree: Tree) -> Iterator[Group]:
    for child in tree:
        if isinstance(child, Group):
            yield child
            yield from every_group(child.children)


def at_first(tree: Tree) -> set[str]:
    """A small graph is shown whole. Of a large one, the groups are unfolded that hold much of it."""
    everything = {group.key for group in every_group(tree)}
    if (total := len(list(visible(tree, everything)))) <= MOST_BOXES:
        return everything
    return {group.key for group in every_group(tree) if len(group.layers) > LARGE * total}
