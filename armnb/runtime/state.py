"""This module holds a model's state: the values that it keeps between runs."""

import os
import threading
from collections.abc import Callable
from weakref import WeakSet

from armnb.errors import Error
from armnb.graph import Array, Assign, Network, Tensor, Variable
from armnb.graph.limits import budget, require_memory

LARGEST_IN_PLACE = 16 * 1024  # bytes
STATE_COPIES = 3  # the initial values, the old and the new


class Slot:
    """A Slot is one variable's memory.

    A run reads `present` and writes a new array, so a run that fails changes nothing.
    """

    def __init__(self, tensor: Tensor, initial: Array) -> None:
        self.tensor, self.initial = tensor, initial
        self.present = initial.copy()
        self.stays_in_place = initial.nbytes <= LARGEST_IN_PLACE
        """Whether new values are copied into `present`, so that a Stream can keep pointing at it."""

    def assign(self, value: Array) -> None:
        """Make `value` the variable's present value."""
        if self.stays_in_place:
            self.present[...] = value
        else:
            self.present = value


class Store:
    """A Store holds the variables of one model, or of several that share their state, by name."""

    def __init__(self) -> None:
        self.slots: dict[str, Slot] = {}
        self.lock = threading.Lock()
        _STORES.add(self)

    def slot(self, tensor: Tensor, initial: Array) -> Slot:
        """Return the variable of this tensor's name. If there is none yet, it starts at `initial`."""
        slot = self.slots.get(tensor.name) or self.slots.setdefault(tensor.name, Slot(tensor, initial))
        if slot.tensor.shape != tensor.shape or not slot.tensor.same_encoding(tensor):
            raise Error(f"the state cannot be shared: one model has {slot.tensor!r}, and the other {tensor!r}")
        return slot


class State:
    """A State gives one model access to its variables."""

    @budget()
    def __init__(self, net: Network, shared_with: "State | None" = None) -> None:
        require_memory(STATE_COPIES * sum(tensor.nbytes for tensor in net.variables), "keeping its state")
        self.store: Store = shared_with.store if shared_with else Store()
        self.slots = {
            node.output.name: self.store.slot(node.output, node.layer.initial)
            for node in net.nodes
            if isinstance(node.layer, Variable)
        }
        self.assigned = [self.slots[node.layer.variable] for node in net.nodes if isinstance(node.layer, Assign)]

    def reset(self) -> None:
        """Put every variable back to its initial value."""
        self.restore({name: slot.initial for name, slot in self.slots.items()})

    def values(self) -> dict[str, Array]:
        """Return a copy of each variable's present value."""
        with self.store.lock:
            return {name: slot.present.copy() for name, slot in self.slots.items()}

    def restore(self, values: dict[str, Array]) -> None:
        """Give the variables these values, by name."""
        with self.store.lock:
            for name, slot in self.slots.items():
                slot.present[...] = values[name].view(slot.present.dtype).reshape(slot.present.shape)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The variables' shapes, in order."""
        return tuple(slot.initial.shape for slot in self.slots.values())

    def advance(self, run: Callable[[list[Array]], list[Array]]) -> list[Array]:
        """Call `run` with the variables' present values, and return the model's outputs.

        The last results of `run` are the variables' new values, which are stored.
        """
        with self.store.lock:
            results = run([slot.present for slot in self.slots.values()])
            count = len(results) - len(self.assigned)
            for slot, value in zip(self.assigned, results[count:], strict=True):
                slot.assign(value)
        return results[:count]


_STORES: WeakSet[Store] = WeakSet()


def _unlock_after_fork() -> None:
    """Give a forked child process new locks.

    A thread that held a lock in the parent does not exist in the child, so it would never release the lock. Its
    unfinished run changes nothing in the child.
    """
    for store in _STORES:
        store.lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_after_fork)
