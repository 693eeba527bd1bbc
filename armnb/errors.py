"""The exceptions that armnb raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of every error raised for a bad file, graph, argument or input."""


class GraphError(Error):
    """A layer's parameters or operands do not fit together."""


class FileError(Error):
    """A model file cannot be read."""


class UnsupportedError(Error):
    """A valid model needs something that armnb, or the chosen backends, cannot do."""


class InputError(Error):
    """The data given to a model is not what it takes."""


class LimitError(Error):
    """A model needs more than `armnb.limits` allows, or more memory than the system gives."""


class Cancelled(Error):
    """`Model.cancel` stopped the call."""


def out_of_memory(error: MemoryError) -> LimitError:
    return LimitError(f"out of memory{f' ({error})' * bool(str(error))}; free some, or use a smaller model or input")


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Put the layer, tensor or file at fault in front of any armnb error that is raised inside."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{culprit}: {error}") from None
    except MemoryError as error:
        raise LimitError(f"{culprit}: {out_of_memory(error)}") from None
