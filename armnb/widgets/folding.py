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
PARTS = (re.compile(r"/?[^/]+/"), re.compile(r"[^.]+\."), re.compile(r"[^_]*\d_"))


@dataclass(frozen=True)
class Group:
    title: str
    layers: tuple[str, ...]
    children: tuple["Group | str", ...]

    @property
    def key(self) -> str:
        return f"{self.title}\n{self.layers[0]}"


Tree = Sequence[Group | str]


def _path(item: Item) -> tuple[str, ...]:
    """A TFLite layer's own name has no parts, but that of its tensor has."""
    in_file = item.node.origin.tensors[:1] if item.node and item.node.origin else ()
    name = next((tensor.split(";")[0] for tensor in in_file if "/" in tensor and "/" not in item.name), item.name)
    for pattern in PARTS:
        parts, at = [], 0
        while found := pattern.match(name, at):
            parts.append(name[: (at := found.end()) - 1].lstrip("/"))
        if parts:
            return tuple(parts)
    return ()


def grouped(items: Collection[Item]) -> Tree:
    return _level([(item.name, _path(item)) for item in items], 0, len(items))


def _level(paths: list[tuple[str, tuple[str, ...]]], depth: int, whole: int) -> tuple[Group | str, ...]:
    children: list[Group | str] = []
    for title, run in groupby(paths, lambda each: each[1][depth : depth + 1]):
        members = list(run)
        names = tuple(name for name, _ in members)
        if not title or len(members) < LEAST_LAYERS or depth > 20:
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
    """Level by level, unfold as long as the whole can still be taken in."""
    unfolded: set[str] = set()
    while (more := unfolded | {each.key for each in visible(tree, unfolded) if isinstance(each, Group)}) != unfolded:
        if sum(1 for _ in visible(tree, more)) > MOST_BOXES:
            break
        unfolded = more
    return unfolded
