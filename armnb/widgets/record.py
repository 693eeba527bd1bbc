"""This module keeps a widget's record: a copy of what the widget last showed, saved in its cell's output.

JupyterLab saves only the widgets of a running kernel, so the first save after a restart erases their state. An ordinary
output is never erased. So each widget has a second output, its record, which is replaced after every change. The record
holds a picture, and a script that draws the widget from its saved state if scripts may run. A style sheet shows the
record only if the widget itself could not be drawn.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display
from matplotlib.figure import Figure

from armnb.display.figures import as_png
from armnb.widgets.jobs import AT_WORK

STATIC = files("armnb.widgets") / "static"
FAILED = ":is(.jp-OutputArea-child, .output_area):not(:has(.armnb-view))"
STYLE = f"""<style>
.armnb-record {{ display: none }}
{FAILED}:has(+ * .armnb-record) {{ display: none }}
{FAILED} + * .armnb-record {{ display: block }}
</style>"""


class Recorded:
    """This mixin gives a widget a record. It must come before the widget's other base classes."""

    _record: "Record | None" = None

    def picture(self) -> Figure:
        """Return the widget as a figure, for a notebook that is read where no script can run."""
        raise NotImplementedError

    def parts(self) -> Sequence[Any]:
        """Return the widgets that make up this one, from top to bottom."""
        return [self]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self._live_view() | {"image/png": as_png(self.picture())}

    def _live_view(self) -> dict[str, Any]:
        bundle = super()._repr_mimebundle_()  # type: ignore[misc]
        return (bundle[0] if isinstance(bundle, tuple) else bundle) | {"text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        display(self._live_view(), raw=True)  # type: ignore[no-untyped-call]
        self._record = self._record or Record(self)
        self._record.display()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Record:
    """A Record is the cell output that holds the copy of one widget."""

    def __init__(self, widget: Recorded) -> None:
        self._widget, self._picture = widget, ""
        self._handle = DisplayHandle()  # type: ignore[no-untyped-call]
        for part in widget.parts():
            part.observe(self._note_change)

    def display(self) -> None:
        self._handle.display(**self._output())  # type: ignore[no-untyped-call]

    def update(self) -> None:
        self._handle.update(**self._output())  # type: ignore[no-untyped-call]

    def _note_change(self, change: Any) -> None:
        if change.owner.trait_metadata(change.name, "pictured"):
            self._picture = ""
        if change.owner.trait_metadata(change.name, "sync"):
            recorder().outdated.add(self)

    def _output(self) -> dict[str, Any]:
        recorder().outdated.discard(self)
        parts = self._widget.parts()
        self._picture = picture = self._picture or b64encode(as_png(self._widget.picture())).decode()
        states = packed([part.get_state() for part in parts])
        script = (STATIC / "record.js").read_text(encoding="utf-8")
        html = (
            f'{STYLE}<div class="armnb-record" data-states="{states}">'
            f'<img src="data:image/png;base64,{picture}" alt="A picture. Run the cell to use the widget.">'
            f"</div><script>{script}</script>"
        )
        data = {"text/html": html, "image/png": picture}
        return {"obj": data, "raw": True, "metadata": {"armnb": parts[0].model_id}}


def packed(states: Sequence[dict[str, Any]]) -> str:
    """Return the widgets' states as the record's script reads them."""
    return b64encode(zlib.compress(json.dumps(states, default=_as_json).encode(), 3)).decode()


def _as_json(buffer: bytes) -> dict[str, str]:
    return {"$bytes": b64encode(buffer).decode()}


class Recorder:
    """The Recorder updates outdated records after each cell, and when the browser has been quiet for a moment.

    It does nothing while a cell or a widget's job runs, since drawing a picture would disturb their measurements.
    """

    def __init__(self) -> None:
        self.outdated: set[Record] = set()
        self._is_in_cell = False
        if shell := get_ipython():
            shell.events.register("pre_run_cell", self._enter_cell)
            shell.events.register("post_run_cell", self._leave_cell)

    def update(self) -> None:
        while self.outdated and not self._is_in_cell and not AT_WORK:
            self.outdated.pop().update()

    def _enter_cell(self, info: object) -> None:
        self._is_in_cell = True

    def _leave_cell(self, result: object) -> None:
        self._is_in_cell = False
        self.update()


@cache
def recorder() -> Recorder:
    return Recorder()
