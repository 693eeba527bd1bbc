"""This module finds units. A unit is a layer of the model, with the helper layers that an importer or quantizer added.

A unit is drawn as one box. A helper joins a unit only if that cannot hide a connection or create a cycle.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from armnb.editing import Sketch
from armnb.editing.items import Item, Link
from armnb.graph import Input, Output
from armnb.layers import Dequantize, Quantize
from armnb.layers.weighted import WeightedLayer

Readers = Mapping[str, list[Item]]


@dataclass(frozen=True, eq=False)
class Unit:
    host: Item
    members: tuple[Item, ...]
    """The host and its helpers, in running order."""

    @cached_property
    def layers(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.members)

    @cached_property
    def links(self) -> list[Link]:
        """Return the links by which the unit reads other units."""
        return [link for item in self.members for link in item.links if link.layer not in self.layers]

    @property
    def units(self) -> tuple["Unit", ...]:
        return (self,)

    @property
    def has_weights(self) -> bool:
        return issubclass(self.host.kind, WeightedLayer)


def readers_of(sketch: Sketch) -> Readers:
    """Return, for each layer, the layers that read one of its outputs."""
    readers: dict[str, list[Item]] = {name: [] for name in sketch.items}
    for item in sketch.items.values():
        for link in item.links:
            readers[link.layer].append(item)
    return readers


def units_of(sketch: Sketch, hides_helpers: bool = True) -> list[Unit]:
    """Return the units in running order. Without `hides_helpers`, each layer is a unit of its own."""
    hosts = _hosts(sketch) if hides_helpers else {}
    members: dict[str, list[Item]] = {name: [] for name in sketch.items if name not in hosts}
    for name, item in sketch.items.items():
        members[hosts.get(name, name)].append(item)
    return [Unit(sketch.items[host], tuple(items)) for host, items in members.items()]


def _hosts(sketch: Sketch) -> dict[str, str]:
    """Return, for each helper, the layer inside whose box it is drawn.

    A layer with a problem always has its own box.
    """
    readers, position = readers_of(sketch), {name: place for place, name in enumerate(sketch.items)}
    imported = [item for item in sketch.items.values() if _may_hide(item) and item.name not in sketch.problems]
    hosts: dict[str, str] = {}
    hosting: set[str] = set()

    def host_of(name: str) -> str:
        return hosts.get(name, name)

    def join(helper: Item, host: str) -> None:
        if helper.name not in hosting:
            hosts[helper.name] = host
            hosting.add(host)

    for item in reversed(imported):  # helpers that prepare an operand for one unit
        served = {host_of(reader.name) for reader in readers[item.name]}
        is_weight = issubclass(item.kind, Dequantize) and not item.links
        if len(served) == 1 and (is_weight or served == {_owner(item)}):
            join(item, served.pop())
    for item in imported:  # helpers that convert a unit's result
        if item.name in hosts or not item.links:
            continue
        source = host_of(item.links[0].layer)
        owner = source if _is_in_qdq_pair(item, sketch, readers, hosts) else _owner(item)
        outside = [link.layer for link in item.links if host_of(link.layer) != owner]
        reads_owner = len(outside) < len(item.links)
        if reads_owner and all(position[name] < position[owner] for name in outside):
            join(item, owner)
    return hosts


def _may_hide(item: Item) -> bool:
    return bool(item.node and item.node.origin) and not issubclass(item.kind, Input | Output)


def _owner(item: Item) -> str:
    """Return the layer for which an importer added this one, or ""."""
    return (item.node and item.node.origin and item.node.origin.part_of) or ""


def _is_in_qdq_pair(item: Item, sketch: Sketch, readers: Readers, hosts: Mapping[str, str]) -> bool:
    """Return whether the layer is a Quantize whose result is only dequantized again, or a Dequantize of such a
    result.
    """
    if issubclass(item.kind, Quantize):
        return bool(readers[item.name]) and all(issubclass(reader.kind, Dequantize) for reader in readers[item.name])
    source = sketch.items[item.links[0].layer]
    return issubclass(item.kind, Dequantize) and issubclass(source.kind, Quantize) and source.name in hosts


def unused_layers(sketch: Sketch) -> Iterator[str]:
    """Yield the layers on which no output depends.

    A graph without outputs is unfinished, so none of its layers counts as unused.
    """
    needed = {name for name, item in sketch.items.items() if issubclass(item.kind, Output)}
    for name, item in reversed(list(sketch.items.items())) if needed else ():
        if name in needed:
            needed.update(link.layer for link in item.links)
        else:
            yield name
