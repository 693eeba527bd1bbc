"""This module shows a progress bar while a cell of the course is working."""

import io
from collections.abc import Collection, Iterator
from typing import TypeVar

from IPython.core.getipython import get_ipython
from IPython.display import display
from tqdm import tqdm

Item = TypeVar("Item")
BAR = "{desc} |{bar:20}| {n_fmt} of {total_fmt} done, {elapsed}"


class _OutputLine(io.StringIO):
    """An _OutputLine is a file that shows only its latest text, in one line of a cell's output.

    tqdm's own bars do not suit the course. Its text bar looks like an error, and its widget leaves a remnant in a saved
    notebook.
    """

    def __init__(self) -> None:
        super().__init__()
        self._handle = display({"text/plain": ""}, raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def write(self, text: str) -> int:
        self._handle.update({"text/plain": text.strip()}, raw=True)
        return len(text)


def progress(items: Collection[Item], description: str) -> Iterator[Item]:
    """Yield the items, and show a progress bar until the loop ends. Outside a notebook, there is no bar."""
    if getattr(get_ipython(), "kernel", None) is None:
        yield from items
        return
    yield from tqdm(items, description, file=_OutputLine(), leave=False, mininterval=0, ascii=False, bar_format=BAR)
