"""This module finds layer classes by name. It finds only classes that are already defined in this process."""

import sys
from collections.abc import Iterator

from armnb import layers
from armnb.errors import FileError
from armnb.graph import Layer

BUILT_IN: dict[str, type[Layer]] = {name: getattr(layers, name) for name in layers.__all__ if name != "Layer"}


class UnknownLayer(Exception):
    """This error means that a saved layer's class is not defined. Its argument is the class's name."""


def find_class(name: str, module: str | None) -> type[Layer]:
    """Return the class of a saved layer.

    A user's class may have moved since it was saved, such as from a notebook to a module. So if the saved module has no
    such class, a class of the same name in another module is used.
    """
    if module is None:
        found = [BUILT_IN[name]] if name in BUILT_IN else []
    else:
        found = [kind for kind in _subclasses(Layer) if kind.__name__ == name and not _is_ours(kind)]
        found = [kind for kind in found if kind.__module__ == module] or found
    if not found:
        raise UnknownLayer(name)
    if len(modules := sorted({kind.__module__ for kind in found})) > 1:
        raise FileError(f"its class was {module}.{name}, which could now be the one in {' or in '.join(modules)}")
    # Running a notebook cell again leaves its earlier classes behind, so prefer the class that the module has now.
    current = getattr(sys.modules.get(modules[0]), "__dict__", {}).get(name)
    return next((kind for kind in found if kind is current), found[-1])


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("armnb.")


def _subclasses(base: type[Layer]) -> Iterator[type[Layer]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
