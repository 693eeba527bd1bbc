"""This module has the records of a timed call, which the profiler reads."""

import threading
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armnb._native import lib
from armnb.backends import Workload
from armnb.graph import Array
from armnb.graph.substitution import Substitution

if TYPE_CHECKING:
    from armnb.runtime.template import Template

Token = Any
"""A Token is a pointer to a C int. Setting the int cancels every call that was given the token."""

EVENT_BYTES = 100
MOST_EVENTS = 1000
"""Once a call has this many events, each loop adds up the times of its remaining iterations."""


class Sizing:
    """A Sizing holds what a profile needs from a region's plan. A log keeps it instead of the far larger plan."""

    def __init__(self, template: "Template", sizes: tuple[int, ...], step_threads: Array) -> None:
        self.template, self.sizes, self.step_threads = template, sizes, step_threads


class RegionEvent(NamedTuple):
    """A RegionEvent records one run of a region.

    `clock` holds int64 times. Its axes are [the whole step or one thread, step, start or end].
    """

    sizing: Sizing
    clock: bytes
    repeats: int = 1
    """How many iterations of a loop were added up."""


class LayerEvent(NamedTuple):
    """A LayerEvent records one run of a layer that lies between two regions, such as an If or a NonZero."""

    workload: Workload
    parent: str | None
    sized: Substitution
    """The sizes that were known when the layer began."""
    start: int
    end: int
    repeats: int = 1


Event = RegionEvent | LayerEvent


class Call:
    """A Call records one timed call of a model. Times are in nanoseconds."""

    __slots__ = ("end", "events", "plan_ns", "sizes", "start", "thread")

    def __init__(self) -> None:
        self.thread = threading.current_thread()
        self.events: list[Event] = []
        self.sizes: dict[str, int] = {}
        self.plan_ns = 0
        self.start = self.end = lib.armnb_now()

    def add(self, event: Event) -> None:
        """Note an event that has just ended."""
        self.events.append(event)

    @property
    def nbytes(self) -> int:
        """The approximate memory that this record takes, in bytes."""
        return sum(EVENT_BYTES + len(getattr(event, "clock", b"")) for event in self.events)

    @property
    def is_full(self) -> bool:
        """Whether a loop should now add up its iterations."""
        return len(self.events) >= MOST_EVENTS


class Totals(Call):
    """A Totals replaces the a Call during the later iterations of a long loop. It keeps one event for each region."""

    __slots__ = ("_totals",)

    def __init__(self) -> None:
        super().__init__()
        self._totals: dict[Any, tuple[Event, Any, int]] = {}

    def add(self, event: Event) -> None:
        key: Any
        durations: Any
        if isinstance(event, LayerEvent):
            key, durations = event.workload.name, event.end - event.start
        else:
            key, times = event.sizing.template, np.frombuffer(event.clock, np.int64, 2 * len(event.sizing.step_threads))
            durations = times[1::2] - times[::2]
        _, earlier, repeats = self._totals.get(key, (event, 0, 0))
        self._totals[key] = event, earlier + durations, repeats + 1

    def hand_to(self, call: Call) -> None:
        """Add the totals to the real call."""
        call.plan_ns += self.plan_ns
        parents = {key for key, (event, _, _) in self._totals.items() if isinstance(event, LayerEvent)}
        outermost = {_parent_of(event) for event, _, _ in self._totals.values()} - parents
        for loop in outermost:
            self._lay_out(call, loop, self.start)

    def _lay_out(self, call: Call, parent: str | None, start: int) -> None:
        """Add the totals of one If's or Loop's children to `call`.

        The children are placed end to end, so that a timeline shows them inside their parent.
        """
        for event, durations, repeats in self._totals.values():
            if _parent_of(event) != parent:
                continue
            if isinstance(event, LayerEvent):
                self._lay_out(call, event.workload.name, start)
                call.add(LayerEvent(event.workload, parent, event.sized, start, start + durations, repeats))
            else:
                ends = start + durations.cumsum()
                call.add(RegionEvent(event.sizing, np.stack([ends - durations, ends], axis=1).tobytes(), repeats))
            start += int(np.sum(durations))


def _parent_of(event: Event) -> str | None:
    return event.parent if isinstance(event, LayerEvent) else event.sizing.template.region.parent
