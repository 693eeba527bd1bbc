"""This module stores a region's C steps, with a gap wherever a number depends on the sizes of a call.

All steps and their parameters lie in one array of 8-byte words. To make a plan, that array is copied, and a few numpy
operations fill all its gaps at once. So a new size costs no Python for each workload.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armnb._native import ffi, lib
from armnb.backends.steps import WORD, Inner, Step, Struct, Table, word_of
from armnb.graph import Array, Tensor
from armnb.graph.sizes import Size
from armnb.graph.substitution import SymbolValues, substitute
from armnb.runtime.arena import ABSOLUTE, ARENA, FIRST_ARRAY
from armnb.runtime.formulas import Formulas
from armnb.runtime.memory import ArenaLayout
from armnb.runtime.regions import Region

STEP, COST = "armnb_step *", "armnb_cost *"
STEP_WORDS, COST_WORDS = ffi.sizeof("armnb_step") // WORD, ffi.sizeof("armnb_cost") // WORD

Address = tuple[int, int]
"""The base and the offset of an `armnb_address`."""
NOWHERE, OWN_OUTPUT = (ABSOLUTE, 0), (lib.ARMNB_OWN_OUTPUT, 0)


class _Gaps:
    """This class lists gaps of one kind, which a plan fills that a plan fills: `words[positions] = values[sources]`."""

    def __init__(self) -> None:
        self.positions: Any = []
        self.sources: Any = []

    def add(self, position: int, source: int) -> None:
        self.positions.append(position)
        self.sources.append(source)

    def close(self) -> None:
        self.positions, self.sources = np.array(self.positions, np.intp), np.array(self.sources, np.intp)


class StepWords:
    """This class holds the array of words: first the steps, then the nested steps, the costs and the parameters."""

    def __init__(self, steps: Sequence[Step | None], region: Region, layout: ArenaLayout, formulas: Formulas) -> None:
        self._formulas, self._owner = formulas, region.owner
        self._arena_positions, self._array_positions = layout.positions, region.array_positions
        self._numbers, self._offsets, self._pointers, self._table_addresses = _Gaps(), _Gaps(), _Gaps(), _Gaps()
        self._tables: dict[Table, int] = {}
        self._nested: list[dict[str, Any]] = []
        self._params: list[Array] = []

        self._first_nested = len(steps) * STEP_WORDS
        self.first_cost = self._first_nested + STEP_WORDS * sum(step.nested_count for step in steps if step)
        self._end = self.first_cost + len(steps) * COST_WORDS
        described = [self._step(step, i * STEP_WORDS, {}) if step else {} for i, step in enumerate(steps)]
        costs = [self._cost(step, self.first_cost + i * COST_WORDS) if step else {} for i, step in enumerate(steps)]
        structs = ffi.new("armnb_step[]", described + self._nested), ffi.new("armnb_cost[]", costs)
        self._words = np.concatenate([*map(_as_words, structs), *self._params])
        for gaps in self._numbers, self._offsets, self._pointers, self._table_addresses:
            gaps.close()

    def filled(self, numbers: Array, offsets: Array, values: SymbolValues) -> tuple[Array, list[Array]]:
        """Return a copy of the words with every gap filled, and the tables that the copy points to."""
        words = self._words.copy()
        words[self._numbers.positions] = numbers[self._numbers.sources]
        words[self._offsets.positions] = offsets[self._offsets.sources]
        words[self._pointers.positions] = words.ctypes.data + WORD * self._pointers.sources
        tables = [table.make(*substitute(table.arguments, values)) for table in self._tables]
        if tables:
            addresses = np.array([table.ctypes.data for table in tables], np.int64)
            words[self._table_addresses.positions] = addresses[self._table_addresses.sources]
        return words, tables

    def _step(self, step: Step, at: int, given: Mapping[Tensor, Address]) -> dict[str, Any]:
        """Return the fields of an `armnb_step` that starts at word `at`. Some tensors' addresses may be `given`."""

        def address(tensor: Tensor | None, *field: str | int) -> Address:
            return given[tensor] if tensor is not None and tensor in given else self._address(tensor, at, *field)

        inputs = dict(zip(step.input_places or range(len(step.inputs)), step.inputs, strict=True))
        before = at
        for follower in step.followers:
            before = self._nest(follower, before + word_of(STEP, "then"), {step.output: OWN_OUTPUT})
        return {
            "run": step.kernel.run,
            "params": self._struct(step.params, at),
            "inputs": [address(inputs.get(i), "inputs", i) for i in range(max(inputs, default=-1) + 1)],
            "output": address(step.output, "output"),
            "more_outputs": [address(tensor, "more_outputs", i) for i, tensor in enumerate(step.more_outputs)],
            "items": self._number(step.items, at + word_of(STEP, "items")),
            "cycles": self._number(step.cycles, at + word_of(STEP, "cycles")),
            "flushes": step.flushes_subnormals,
        }

    def _nest(self, step: Step, pointer_at: int, given: Mapping[Tensor, Address]) -> int:
        """Add a step that another step's kernel runs, make the word `pointer_at` point to it, and return its place."""
        number = len(self._nested)
        place = self._first_nested + number * STEP_WORDS
        self._pointers.add(pointer_at, place)
        self._nested.append({})  # its own followers come after it
        self._nested[number] = self._step(step, place, given)
        return place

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
        start = self._end
        self._pointers.add(step_at + word_of(STEP, "params"), start)
        self._params.append(_as_words(params.data))
        self._end += len(self._params[-1])
        for word, value in params.open_fields:
            if isinstance(value, Table):
                self._table_addresses.add(start + word, self._tables.setdefault(value, len(self._tables)))
            elif isinstance(value, Inner):
                self._nest(value.step, start + word, dict.fromkeys(value.hidden, NOWHERE))
            else:
                self._number(value, start + word)
        return ffi.NULL

    def _address(self, tensor: Tensor | None, step_at: int, *field: str | int) -> Address:
        """Return the address of a tensor, which stands in this field of a step."""
        if tensor is None:
            return NOWHERE
        owner = self._owner(tensor)
        if owner in self._arena_positions:
            self._offsets.add(step_at + word_of(STEP, *field, "offset"), self._arena_positions[owner])
            return ARENA, 0
        if owner.value is None or owner in self._array_positions:
            return FIRST_ARRAY + self._array_positions[owner], 0
        return ABSOLUTE, owner.value.ctypes.data


def _as_words(data: Any) -> Array:
    return np.frombuffer(ffi.buffer(data), np.int64)
