"""This module defines Sketch, a graph under construction."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from armnb.editing.building import Build
from armnb.editing.forms import as_text, family_field, kinds
from armnb.editing.items import Item, Link, Operand, Seeded, items_of
from armnb.editing.seeding import is_seeded_at_first, natural_shape, sizes_of
from armnb.errors import GraphError
from armnb.graph import Constant, Network, Output

Items = Mapping[str, Item]


@dataclass(frozen=True, eq=False)
class Opening:
    """An Opening identifies the network that was opened. Edits keep it, and undoing an `open` restores the last one."""

    name: str
    source: str
    """Where the network came from, such as a file's path. It may be ""."""


class State(NamedTuple):
    opening: Opening
    items: Items
    unedited: Network | None
    """The network that was opened, or None after the first edit."""


class Sketch:
    """A Sketch is a graph that may be unfinished or wrong, with undo and redo.

    A mistake raises no error. It is listed in `problems`, under the name of its layer.
    """

    def __init__(self, net: Network | None = None, source: str = "") -> None:
        self._past: list[State] = []
        self._future: list[State] = []
        self._seeds = count(1)
        self._become(_opened(Network() if net is None else net, source))

    @property
    def items(self) -> Items:
        """Return every layer, valid or not, by name and in running order."""
        return self._state.items

    @property
    def opening(self) -> Opening:
        """Return the Opening of the network that the graph started from."""
        return self._state.opening

    @property
    def is_edited(self) -> bool:
        """Return whether the graph has been changed since it was opened."""
        return self._state.unedited is None

    @property
    def network(self) -> Network:
        """Return the Network of all layers, except those that have a problem or depend on a layer that has one."""
        return self._state.unedited or self.build.network

    @property
    def problems(self) -> dict[str, str]:
        """Return what is wrong with each layer that has a problem, by the layer's name."""
        return self.build.problems

    @property
    def can_undo(self) -> bool:
        """Return whether there is an edit to undo."""
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        """Return whether there is an undone edit to redo. A new edit discards it."""
        return bool(self._future)

    def undo(self) -> None:
        """Undo the latest edit."""
        if self._past:
            self._future.append(self._state)
            self._become(self._past.pop())

    def redo(self) -> None:
        """Redo the edit that was last undone."""
        if self._future:
            self._past.append(self._state)
            self._become(self._future.pop())

    def open(self, net: Network, source: str = "") -> None:
        """Replace the whole graph with a network. This can be undone."""
        self._advance(_opened(net, source))

    def add(
        self,
        kind: str,
        variant: str = "",
        after: Link | str | None = None,
        into: tuple[str, int] | None = None,
        in_chain: bool = False,
    ) -> str:
        """Add a layer, such as ("Activation", "ReLu"), with random weights, and return its name.

        The new layer reads the output of `after`. Or it is inserted `into` a connection, which is given as the (layer,
        operand position) at which it ends. With `in_chain`, the layers that read `after` read the new layer instead.
        """
        if kind not in (known := kinds()):
            raise GraphError(f"there is no type of layer {kind!r}")
        stem, family = (variant or kind).lower(), family_field(known[kind])
        taken = {*self.items, *(tensor.name for node in self.network.nodes for tensor in node.outputs)}
        name = next(name for number in count(1) if (name := f"{stem}_{number}" if number > 1 else stem) not in taken)
        item = self._seeded(Item(name, known[kind], {family.name: variant} if family and variant else {}), ())
        if issubclass(item.kind, Constant):
            item = replace(item, seed=next(self._seeds))
        source = self._item(into[0]).operand(into[1]) if into else None if after is None else self._link(after)
        items = dict(self.items)
        if in_chain and isinstance(source, Link) and item.roles and not issubclass(item.kind, Output):
            items = {key: _redirected(other, source, Link(name)) for key, other in items.items()}
        items[name] = _with(item, 0, source) if item.roles else item
        if into:
            if issubclass(item.kind, Output):
                raise GraphError("an Output ends a graph, so it cannot go between two layers; choose a layer instead")
            items[into[0]] = _with(items[into[0]], into[1], Link(name))
        self._change(items.values())
        return name

    def remove(self, name: str, *more: str) -> None:
        """Delete a layer, or several in one edit.

        A deleted layer's readers are connected to its first input instead.
        """
        items = dict(self.items)
        for gone in dict.fromkeys(self._item(each).name for each in (name, *more)):
            links = items.pop(gone).links
            bridge = {Link(gone): links[0]} if links else {}
            items = {key: _relinked(item, gone, bridge) for key, item in items.items()}
        self._change(items.values())

    def rename(self, name: str, new: str) -> None:
        """Give a layer another name. Its connections stay."""
        if not new.strip() or (new != name and new in self.items):
            raise GraphError(f"a layer needs a name of its own, not {new!r}")
        links = {link: replace(link, layer=new) for item in self.items.values() for link in item.links}
        items = (_relinked(item, name, links) for item in self.items.values())
        self._change(replace(item, name=new) if item.name == name else item for item in items)

    def set(self, name: str, **fields: Any) -> None:
        """Set a layer's parameters, as values or as typed text."""
        item = self._item(name)
        if unknown := fields.keys() - {field.name for field in item.fields()}:
            raise GraphError(f"{item.kind.__name__} has no parameter {min(unknown)!r}")
        changed = replace(item, texts={**item.texts, **{field: as_text(value) for field, value in fields.items()}})
        by_role = dict(zip((role.name for role in item.roles), item.operands, strict=False))
        if any(role.name.startswith("operand ") for role in (*item.roles, *changed.roles)):
            self._put(changed)
        else:  # an LSTM's options add and remove operands
            operands = tuple(by_role.get(role.name) for role in changed.roles)
            self._put(self._seeded(replace(changed, operands=operands), {role.name for role in item.roles}))

    def connect(self, source: Link | str | None, name: str, place: int | None = None) -> None:
        """Connect `source` to an operand of a layer, by default its first free operand.

        A `source` of None disconnects.
        """
        item = self._item(name)
        if not item.roles:
            raise GraphError(f"{name!r} ({item.kind.__name__}) reads nothing; connect from it instead")
        if place is None:
            place = next((free for free in range(len(item.roles)) if item.operand(free) is None), 0)
        self._put(_with(item, place, None if source is None else self._link(source)))

    def seed(self, name: str, place: int, shape: Any = None) -> None:
        """Make an operand a random constant. Sizes that equal their defaults keep adapting to the layer's input."""
        item, sizes = self._item(name), None
        old, before = item.operand(place), self.build.operands.get(name, [])[:place]
        if shape is not None:
            chosen, natural = sizes_of(shape), tuple[int, ...]()
            if len(before) == place and name in self.build.operands:
                known = {role.name: tensor for role, tensor in zip(item.roles, before, strict=False)}
                natural = natural_shape(item.layer, item.roles[place].name, known)
            follows = len(natural) == len(chosen)
            sizes = tuple(None if follows and size == natural[axis] else size for axis, size in enumerate(chosen))
        seed = old.seed if isinstance(old, Seeded) else next(self._seeds)
        self._put(_with(item, place, Seeded(seed, sizes)))

    def set_constant(self, name: str, operand: int | str, values: ArrayLike, **encoding: Any) -> None:
        """Set an operand, such as "weights", to an array. `dtype` and `quantization` are as for `net.constant`."""
        item, scratch = self._item(name), Network()
        roles = [role.name for role in item.roles]
        if operand not in (*roles, *range(len(roles))):
            raise GraphError(f"the operands of {name!r} are {', '.join(roles)}, not {operand!r}")
        place = roles.index(operand) if isinstance(operand, str) else operand
        scratch.constant(values, f"{name}_{roles[place]}", **encoding)
        self._put(_with(item, place, scratch.nodes[0]))

    def _item(self, name: str) -> Item:
        if name not in self.items:
            raise GraphError(f"there is no layer {name!r}")
        return self.items[name]

    def _link(self, source: Link | str) -> Link:
        link = source if isinstance(source, Link) else Link(source)
        if issubclass(self._item(link.layer).kind, Output):
            raise GraphError(f"{link.layer!r} is an Output, which ends a graph; connect from the layer in front of it")
        return link

    def _seeded(self, item: Item, but: Collection[str]) -> Item:
        for place, role in enumerate(item.roles):
            if place and role.name not in but and is_seeded_at_first(role.name):
                item = _with(item, place, Seeded(next(self._seeds)))
        return item

    def _put(self, item: Item) -> None:
        self._change({**self.items, item.name: item}.values())

    def _change(self, items: Iterable[Item]) -> None:
        self._advance(State(self.opening, _in_running_order({item.name: item for item in items}), None))

    def _advance(self, state: State) -> None:
        before = self._state
        self._become(state)
        self._past.append(before)
        self._future.clear()

    def _become(self, state: State) -> None:
        self.build, self._state = Build(state.opening.name, state.items), state


def _opened(net: Network, source: str) -> State:
    if not isinstance(net, Network):
        raise GraphError(f"expected a Network, not {type(net).__name__}; read a file with armnb.load(path)")
    return State(Opening(net.name, source), items_of(net), net)


def _with(item: Item, place: int, operand: Operand) -> Item:
    if place not in range(len(item.roles)):
        raise GraphError(f"{item.name!r} has no operand {place}")
    operands = [item.operand(each) for each in range(max(place + 1, len(item.operands)))]
    operands[place] = operand
    return replace(item, operands=tuple(operands))


def _redirected(item: Item, old: Link, new: Link) -> Item:
    return replace(item, operands=tuple(new if operand == old else operand for operand in item.operands))


def _relinked(item: Item, name: str, links: Mapping[Link, Link]) -> Item:
    """Return the item with its links to the layer `name` replaced by the given links, or removed."""
    operands = (links.get(each) if isinstance(each, Link) and each.layer == name else each for each in item.operands)
    return replace(item, operands=tuple(operands))


def _in_running_order(items: Items) -> Items:
    """Return the items in their old order, except that each comes after the items that it reads."""
    ordered: dict[str, Item] = {}
    for start in items:
        path = {} if start in ordered else {start: items[start]}
        while path:
            name, item = next(reversed(path.items()))
            source = next((link.layer for link in item.links if link.layer not in ordered), None)
            if source in path:
                raise GraphError(f"that would make a loop, in which {source!r} reads its own result")
            if source is None:
                ordered[name] = path.pop(name)
            else:
                path[source] = items[source]
    return ordered
