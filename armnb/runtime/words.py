"""A region's C steps, with a gap wherever a number depends on the sizes of a call.

All steps and their parameters lie in one array of 8-byte words. To make a plan, that array is copied, and a few numpy
operations fill all its gaps at once. So a new size costs no Python for each workload.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.steps import WORD, Step, Struct, Table, word_of
from armnb.graph import Array, Tensor
from armnb.graph.sizes import Size
from armnb.graph.substitution import SymbolValues, substitute
from armnb.runtime.arena import ABSOLUTE, ARENA, FIRST_ARRAY
from armnb.runtime.formulas import Formulas
from armnb.runtime.memory import ArenaLayout
from armnb.runtime.regions import Region

STEP, COST = "armnb_step *", "armnb_cost *"
STEP_WORDS, COST_WORDS = ffi.sizeof("armnb_step") // WORD, ffi.sizeof("armnb_cost") // WORD


class _Gaps:
    """Words of one kind that a plan fills: `words[positions] = values[sources]`."""

    def __init__(self) -> None:
        self.positions: Any = []
        self.sources: Any = []

    def add(self, position: int, source: int) -> None:
        self.positions.append(position)
        self.sources.append(source)

    def close(self) -> None:
        self.positions, self.sources = np.array(self.positions, np.intp), np.array(self.sources, np.intp)


class StepWords:
    """The array of words: the steps, the steps that are fused behind those, the costs, and then the parameters."""

    def __init__(self, steps: Sequence[Step | None], region: Region, layout: ArenaLayout, formulas: Formulas) -> None:
        self._formulas, self._owner = formulas, region.owner
        self._arena_positions, self._array_positions = layout.positions, region.array_positions
        self._numbers, self._offsets, self._pointers, self._table_addresses = _Gaps(), _Gaps(), _Gaps(), _Gaps()
        self._tables: dict[Table, int] = {}
        self._followers: list[dict[str, Any]] = []
        self._params: list[Array] = []

        self._first_follower = len(steps) * STEP_WORDS
        self.first_cost = self._first_follower + STEP_WORDS * sum(len(step.followers) for step in steps if step)
        self._end = self.first_cost + len(steps) * COST_WORDS
        described = [self._step(step, i * STEP_WORDS) if step else {} for i, step in enumerate(steps)]
        costs = [self._cost(step, self.first_cost + i * COST_WORDS) if step else {} for i, step in enumerate(steps)]
        structs = ffi.new("armnb_step[]", described + self._followers), ffi.new("armnb_cost[]", costs)
        self._words = np.concatenate([*map(_as_words, structs), *self._params])
        for gaps in self._numbers, self._offsets, self._pointers, self._table_addresses:
            gaps.close()

    def filled(self, numbers: Array, offsets: Array, values: SymbolValues) -> tuple[Array, list[Array]]:
        """Return a copy without gaps, and the tables that the copy points to."""
        words = self._words.copy()
        words[self._numbers.positions] = numbers[self._numbers.sources]
        words[self._offsets.positions] = offsets[self._offsets.sources]
        words[self._pointers.positions] = words.ctypes.data + WORD * self._pointers.sources
        tables = [table.make(*substitute(table.arguments, values)) for table in self._tables]
        if tables:
            addresses = np.array([table.ctypes.data for table in tables], np.int64)
            words[self._table_addresses.positions] = addresses[self._table_addresses.sources]
        return words, tables

    def _step(self, step: Step, at: int) -> dict[str, Any]:
        """Return the fields of an `armnb_step` that starts at word `at`."""
        inputs = dict(zip(step.input_places or range(len(step.inputs)), step.inputs, strict=True))
        before = at
        for follower in step.followers:
            place = self._first_follower + len(self._followers) * STEP_WORDS
            self._pointers.add(before + word_of(STEP, "then"), place)
            self._followers.append(self._step(follower, place))
            before = place
        return {
            "run": step.kernel.run,
            "params": self._struct(step.params, at),
            "inputs": [self._address(inputs.get(i), at, "inputs", i) for i in range(max(inputs, default=-1) + 1)],
            "output": self._address(step.output, at, "output"),
            "more_outputs": [self._address(t, at, "more_outputs", i) for i, t in enumerate(step.more_outputs)],
            "items": self._number(step.items, at + word_of(STEP, "items")),
            "cycles": self._number(step.cycles, at + word_of(STEP, "cycles")),
            "flushes": step.flushes_subnormals,
        }

    def _cost(self, step: Step, at: int) -> dict[str, Any]:
        read_bytes = sum(tensor.nbytes for tensor in step.inputs if tensor.value is None)
        numbers = {"read_bytes": read_bytes, "pieces_per_thread": step.pieces_per_thread}
        fields = {name: self._number(number, at + word_of(COST, name)) for name, number in numbers.items()}
        return fields | {"scratch_size": step.kernel.scratch_size}

    def _number(self, number: Any, position: int) -> int:
        if not isinstance(number, Size):
            return number
        self._numbers.add(position, self._formulas.place(number))
        return 0

    def _struct(self, params: Struct, step_at: int) -> Any:
        """Return a step's pointer to its parameters. All plans share a struct that has no open field."""
        if not params.open_fields:
            return params.data
        self._pointers.add(step_at + word_of(STEP, "params"), self._end)
        for word, value in params.open_fields:
            if isinstance(value, Table):
                self._table_addresses.add(self._end + word, self._tables.setdefault(value, len(self._tables)))
            else:
                self._number(value, self._end + word)
        self._params.append(_as_words(params.data))
        self._end += len(self._params[-1])
        return ffi.NULL

    def _address(self, tensor: Tensor | None, step_at: int, *field: str | int) -> tuple[int, int]:
        """Return the base and the offset of an `armnb_address`."""
        if tensor is None:
            return ABSOLUTE, 0
        owner = self._owner(tensor)
        if owner in self._arena_positions:
            self._offsets.add(step_at + word_of(STEP, *field, "offset"), self._arena_positions[owner])
            return ARENA, 0
        if owner.value is None or owner in self._array_positions:
            return FIRST_ARRAY + self._array_positions[owner], 0
        return ABSOLUTE, owner.value.ctypes.data


def _as_words(data: Any) -> Array:
    return np.frombuffer(ffi.buffer(data), np.int64)
