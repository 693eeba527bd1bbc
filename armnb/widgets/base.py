"""This module has what all widgets share: their scripts, messages from the browser, background work, and errors."""

import json
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import anywidget
import numpy as np
import pandas as pd
from traitlets import Dict, Unicode

from armnb.errors import Cancelled, Error
from armnb.widgets.jobs import AT_WORK, LOCK, Job
from armnb.widgets.record import STATIC, Recorded, recorder

Work = Callable[[Job], Callable[[], object]]
"""A function that does the slow part of a task without changing any widget, and returns a function to show the
result.
"""


def script(*names: str) -> str:
    """Return one JavaScript module made of these scripts, and of the style sheets with the same names.

    They are joined because a widget's module cannot import other files.
    """

    def joined(suffix: str) -> str:
        paths = (STATIC / f"{name}.{suffix}" for name in ("common", "connection", "shell", *names))
        return "\n".join(path.read_text(encoding="utf-8") for path in paths if path.is_file())

    return f"const STYLE = {json.dumps(joined('css'))};\n{joined('js')}"


def plain(value: Any) -> Any:
    """Return the value in a form that JSON can hold. Missing and non-finite values become None."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, np.generic):
        return plain(value.item())
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value


class Widget(Recorded, anywidget.AnyWidget):
    """This is the base class of armnb's widgets.

    A widget keeps its state in Python, and derives from it the traits that the browser draws. A message {"action":
    "add", ...} from the browser calls the method `_on_add(...)`.
    """

    error = Unicode().tag(sync=True)
    """The error from the latest action, as the widget shows it."""
    _id = Unicode().tag(sync=True)
    _work = Dict().tag(sync=True)
    """The progress of the background work, if there is any."""
    _view = Dict().tag(sync=True)
    """The user's panning and zooming. Only the browser reads it, after a reload or in the saved record."""

    def __init__(self) -> None:
        identity = uuid4().hex  # the script needs the id from the start, to ask Jupyter about its connection
        super().__init__(model_id=identity, _id=identity)
        self._job: Job | None = None
        self._thread: threading.Thread | None = None
        self.on_msg(self._receive)

    def wait(self) -> None:
        """Wait for any background work that a button started."""
        if self._thread:
            self._thread.join()

    def _receive(self, widget: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        arguments = dict(message) | ({"data": bytes(buffers[0])} if buffers else {})
        action = str(arguments.pop("action"))
        with LOCK, self.reporting():
            if action == "record":
                recorder().update()
                return
            self.error = ""
            getattr(self, f"_on_{action}")(**arguments)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Return a context that shows any exception in the widget. Jupyter would only write it to a log."""
        try:
            yield
        except Error as error:
            self.error = str(error)
        except (Exception, KeyboardInterrupt) as error:
            self.error = f"{type(error).__name__}: {error}"

    def _start(self, title: str, work: Work) -> None:
        """Start the work on its own thread, so that the Stop button's message can arrive while it runs."""
        if self._job:
            raise Error(f"other work is still running ({self._work['text']}); wait for it, or press Stop")

        def report(text: str, done: int, total: int) -> None:
            with LOCK:
                if self._job is job:
                    self._work = {"text": text, "done": done, "total": total}

        def run() -> None:
            if previous:
                previous.join()  # stopped work may need a moment to end, and would disturb a measurement
            try:
                with self.reporting(), suppress(Cancelled):
                    show = work(job)
                    with LOCK:
                        if not job.is_stopped:
                            show()
            finally:
                with LOCK:
                    AT_WORK.discard(job)
                    if self._job is job:
                        self._job, self._work = None, {}

        self._job = job = Job(report)
        AT_WORK.add(job)
        job.step(title)
        previous, self._thread = self._thread, threading.Thread(target=run, daemon=True)
        self._thread.start()

    def _on_stop(self) -> None:
        if self._job:
            self._job.stop()
        self._job, self._work = None, {}
