"""What the widgets share: their scripts, messages from the browser, and errors."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import anywidget
import numpy as np
import pandas as pd
from traitlets import Unicode

from armnb.errors import Error
from armnb.widgets.stills import Pictured

STATIC = files("armnb.widgets") / "static"


def script(*names: str) -> str:
    """A widget's module is loaded from a blob, where it cannot import its siblings. So they are joined here."""
    return "\n".join((STATIC / f"{name}.js").read_text(encoding="utf-8") for name in ("common", *names))


def plain(value: Any) -> Any:
    """As JSON can hold it: what is missing or not finite is None."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, np.generic):
        return plain(value.item())
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value


class Widget(Pictured, anywidget.AnyWidget):
    """A message {"action": "add", ...} from the browser calls the method `_on_add(...)`.

    All that is drawn is in traits, so a saved notebook draws it again without a kernel.
    """

    _css = (STATIC / "style.css").read_text(encoding="utf-8")
    error = Unicode().tag(sync=True)
    """What went wrong in the latest action, as the widget shows it."""

    def __init__(self) -> None:
        super().__init__()
        self.on_msg(self._receive)

    def _receive(self, widget: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        self.error = ""
        with self.reporting():
            arguments = {key: value for key, value in message.items() if key != "action"}
            getattr(self, f"_on_{message['action']}")(**arguments, **({"data": bytes(buffers[0])} if buffers else {}))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Jupyter would put a callback's exception into a log that no one looks at."""
        try:
            yield
        except Error as error:
            self.error = str(error)
        except (Exception, KeyboardInterrupt) as error:
            self.error = f"{type(error).__name__}: {error}"
