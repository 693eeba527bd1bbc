"""The values that a model keeps between runs."""

import os
import threading
from weakref import WeakSet

import numpy as np

from armnb.graph import Array, Network, Variable
from armnb.graph.limits import budget, require_memory
from armnb.runtime.plan import Logs, Plan, Token
from armnb.runtime.schedule import state_offsets

STATE_COPIES = 3  # the initial values, the old and the new


class State:
    """All variables lie in one buffer. A run reads one such and writes another, so one that fails changes nothing."""

    @budget()
    def __init__(self, net: Network) -> None:
        offsets, size = state_offsets(net)
        require_memory(STATE_COPIES * size, "keeping its state")
        self._places = {t.name: slice(offsets[t.name], offsets[t.name] + t.nbytes) for t in net.variables}
        self._initial = np.zeros(size, np.uint8)
        for node in net.nodes:
            if isinstance(node.layer, Variable):
                self._initial[self._places[node.output.name]] = node.layer.initial.reshape(-1).view(np.uint8)
        self._lock = threading.Lock()
        _STATES.add(self)
        self.reset()

    def reset(self) -> None:
        with self._lock, budget():
            self._buffers = [self._initial.copy(), self._initial.copy()]

    def values(self) -> dict[str, Array]:
        """Each variable's bytes."""
        present = self.copies()[0]
        return {name: present[place] for name, place in self._places.items()}

    def restore(self, values: dict[str, Array]) -> None:
        with self._lock:
            for name, place in self._places.items():
                self._buffers[0][place] = self._buffers[1][place] = values[name]

    def copies(self) -> list[Array]:
        """For a run that leaves the state as it is."""
        with self._lock:
            return [buffer.copy() for buffer in self._buffers]

    def run(self, plan: Plan, inputs: list[Array], token: Token, logs: Logs) -> list[Array]:
        with self._lock:
            results = plan.run(inputs + self._buffers, token, logs)
            self._buffers.reverse()
        return results


_STATES: WeakSet[State] = WeakSet()


def _unlock_after_fork() -> None:
    """The thread that held a lock does not exist in the child. Its run never ends there, and so changes nothing."""
    for state in _STATES:
        state._lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_after_fork)
