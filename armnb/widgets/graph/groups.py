"""This module defines groups of units, which can be folded into one box, and finds groups from the layers' names.

A group's units are consecutive in running order, so folding a group cannot create a cycle.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal

from armnb.editing.items import Item, Link
from armnb.layers.elementwise import ElementwiseLayer
from armnb.widgets.graph.units import Unit

LEAST_UNITS = 3
DEEPEST = 12
SHORT_TYPES = {
    "Convolution1d": "Conv1d",
    "BatchNormalization": "BatchNorm",
    "Pooling2d": "Pool",
    "Convolution2d": "Conv",
    "DepthwiseConvolution2d": "Depthwise",
}
SEPARATOR = re.compile(r"[/.]|(?<=\d)_")


@dataclass(frozen=True, eq=False)
class Group:
    """A Group is a run of units that can be folded into one box.

    A "module" has a name in the model. A "repeat" holds similar "block"s. A "section" is any other run of layers.
    """

    kind: Literal["module", "repeat", "block", "section"]
    title: str
    children: tuple["Part", ...]
    about: str = ""

    @cached_property
    def units(self) -> tuple[Unit, ...]:
        return tuple(unit for child in self.children for unit in child.units)

    @cached_property
    def layers(self) -> tuple[str, ...]:
        return tuple(name for unit in self.units for name in unit.layers)

    @cached_property
    def links(self) -> list[Link]:
        """Return the links by which the group reads layers outside itself."""
        inside = set(self.layers)
        return [link for child in self.children for link in child.links if link.layer not in inside]

    @property
    def key(self) -> str:
        """Return an identifier that stays the same through most edits."""
        return f"{self.title if self.kind == 'module' else self.kind}\n{self.units[0].host.name}"


Part = Group | Unit
NamedUnits = list[tuple[Unit, tuple[str, ...]]]


def every_group(parts: Sequence[Part]) -> Iterator[Group]:
    """Yield each group, followed by the groups inside it."""
    for part in parts:
        if isinstance(part, Group):
            yield part
            yield from every_group(part.children)


def types_in(parts: Sequence[Part], width: int = 26, is_brief: bool = False) -> str:
    """Return a short text that counts the layers in these parts by type, such as "2 Conv, Pool".

    If `is_brief`, or if the text is wider than `width`, only the layers with weights are counted.
    """
    units = [unit for part in parts for unit in part.units]
    weighted = [unit for unit in units if unit.has_weights] or units
    for chosen in [weighted] if is_brief else [units, weighted]:
        counts = Counter(_short_type(unit.host) for unit in chosen)
        words = [f"{count} {kind}" if count > 1 else kind for kind, count in counts.items()]
        if len(", ".join(words)) <= width:
            return ", ".join(words)
    while len(words) > 1 and len(", ".join([*words, "…"])) > width:
        words.pop()
    return ", ".join([*words, "…"])


def _short_type(item: Item) -> str:
    layer = item.node and item.node.layer
    kind = layer.type if layer else item.kind.__name__
    return layer.variant if isinstance(layer, ElementwiseLayer) and layer.variant else SHORT_TYPES.get(kind, kind)


def modules(units: Sequence[Unit]) -> tuple[Part, ...]:
    """Group the units whose names have the same prefix.

    A TFLite layer's own name is not a path, so the name of its operator's output is used.
    """
    origins = {unit: unit.host.node.origin for unit in units if unit.host.node and unit.host.node.origin}
    results = {origin.operator: origin.tensors[0].split(";")[0] for origin in origins.values() if origin.tensors}
    named: NamedUnits = []
    for unit in units:
        operator = origins[unit].operator if unit in origins else None
        in_file = "" if operator is None or "/" in unit.host.name else results.get(operator, "")
        name = (in_file if "/" in in_file else unit.host.name).lstrip("/")
        prefixes = tuple(name[: found.start()] for found in SEPARATOR.finditer(name))
        named.append((unit, prefixes[:DEEPEST]))
    return _level(named, 0)


def _level(named: NamedUnits, depth: int) -> tuple[Part, ...]:
    parts: list[Part] = []
    for prefix, run in groupby(named, lambda each: each[1][depth : depth + 1]):
        members = list(run)
        if not prefix or len(members) < LEAST_UNITS:
            parts += [unit for unit, _ in members]
            continue
        inner = _level(members, depth + 1)
        is_needless = len(inner) == 1 or len(members) == len(named)
        parts += inner if is_needless else [Group("module", prefix[0], inner)]
    return tuple(parts)
