"""This module defines the exceptions that armnb raises."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Error(Exception):
    """This is the base class of every error that armnb raises for a bad file, graph, argument or input."""


class GraphError(Error):
    """A layer's parameters or operands do not fit together."""


class FileError(Error):
    """A model file cannot be read."""


class UnsupportedError(Error):
    """A valid model needs something that armnb, or the chosen backends, cannot do."""


class InputError(Error):
    """The data given to a model does not match the model's inputs."""


class LimitError(Error):
    """A model needs more than `armnb.limits` allows, or more memory than the system gives."""


class Cancelled(Error):
    """`Model.cancel` stopped the call."""


def out_of_memory(error: MemoryError) -> LimitError:
    detail = f" ({error})" if str(error) else ""
    return LimitError(f"out of memory{detail}; free some, or use a smaller model or input")


def did_you_mean(wish: object, names: Iterable[str], otherwise: str) -> str:
    """Return a hint for a name that is not among `names`: the closest names, or `otherwise` if none is close."""
    close = difflib.get_close_matches(str(wish), list(names), 3)
    return f"did you mean {' or '.join(map(repr, close))}?" if close else otherwise


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Return a context that puts `culprit`, a layer, tensor or file, in front of the message of any armnb error."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{culprit}: {error}") from None
    except MemoryError as error:
        raise LimitError(f"{culprit}: {out_of_memory(error)}") from None
