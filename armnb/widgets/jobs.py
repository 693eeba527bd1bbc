"""This module runs a widget's long work in the background, with progress and a way to stop it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from armnb.errors import Cancelled
from armnb.runtime import Engine

LOCK = threading.RLock()
"""The lock to hold while a widget changes. Cells, browser messages and background work run on different threads."""

AT_WORK: set["Job"] = set()
"""The jobs that are running in the background, for any widget, and have not been stopped."""
CANCEL_AGAIN_S = 0.05


class Job:
    """A Job is one piece of background work. It calls `report(text, done, total)` before each step."""

    def __init__(self, report: Callable[[str, int, int], None] | None = None) -> None:
        self.is_stopped = False
        self._report = report
        self._running_model: Engine | None = None

    def step(self, text: str, done: int = 0, total: int = 0) -> None:
        """Report the next step, or raise Cancelled if the job was stopped."""
        if self.is_stopped:
            raise Cancelled("stopped")
        if self._report:
            self._report(text, done, total)

    @contextmanager
    def running(self, model: Engine) -> Iterator[None]:
        """Return a context in which `stop` also interrupts this model's calls."""
        self._running_model = model
        try:
            yield
        finally:
            self._running_model = None

    def stop(self) -> None:
        """End the work at its next step, or after the running model's current workload."""
        self.is_stopped = True
        AT_WORK.discard(self)
        if model := self._running_model:
            model.cancel()
            # `cancel` misses a call that is just about to begin, so try again shortly.
            threading.Timer(CANCEL_AGAIN_S, self.stop).start()
