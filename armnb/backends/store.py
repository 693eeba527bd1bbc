"""This module stores a model's packed weights."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from armnb.graph import Node, Tensor
from armnb.graph.limits import spent_bytes
from armnb.graph.mapped import release

Made = TypeVar("Made")


@dataclass(frozen=True)
class Packed:
    """This class holds one layer's `constants`, packed as `data` in the `form` that one kernel reads.

    The data takes `nbytes` of memory.
    """

    layer: str
    form: str
    constants: tuple[Tensor, ...]
    data: Any
    nbytes: int


class WeightStore(dict[Hashable, Any]):
    """A WeightStore is shared by all programs of one model. A user's backend may keep anything in it, as in a dict."""

    def packed(self, owner: Node, part: Node, form: str, make: Callable[[], Made]) -> Made:
        """Return a layer's constants packed in this form. `make` packs them, and is called only the first time.

        `part` is the layer itself, or one of the layers that a backend runs in its place.
        """
        constants = tuple(tensor for tensor in owner.inputs if tensor.value is not None)
        entry = self.get(key := (Packed, owner.name, part.name, form))
        if entry is None or not _hold_the_same(entry.constants, constants):
            before = spent_bytes()
            data = make()
            entry = self[key] = Packed(part.name, form, constants, data, spent_bytes() - before)
            for tensor in constants:
                release(np.asarray(tensor.value))
        return entry.data

    def entries(self) -> list[Packed]:
        """Return all packed weights."""
        return [entry for entry in list(self.values()) if isinstance(entry, Packed)]


def _hold_the_same(old: Sequence[Tensor], new: Sequence[Tensor]) -> bool:
    """Return whether two layers have equal constants.

    Passes fold constants anew for each program, and those that follow from shapes can differ.
    """

    def is_same(a: Tensor, b: Tensor) -> bool:
        return a.value is b.value or np.array_equal(np.asarray(a.value), np.asarray(b.value))

    return len(old) == len(new) and all(a.same_encoding(b) and is_same(a, b) for a, b in zip(old, new, strict=True))
