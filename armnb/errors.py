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


class Cancelled(Error):
    """`Model.cancel` stopped the call."""


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Put the layer, tensor or file at fault in front of any armnb error that is raised inside."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{culprit}: {error}") from None
