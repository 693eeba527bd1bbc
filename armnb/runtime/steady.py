"""This module runs a loop's body more quickly, once the carried values have stopped changing their shapes.

Such a body is often tiny, like one step of an LSTM. Python then takes longer to make the arrays and pass their
addresses than C takes to compute. So here two sets of results take turns: each iteration reads one set and writes the
other.
"""

import numpy as np

from armnb._native import ffi
from armnb.graph import Array
from armnb.runtime.arena import FIRST_ARRAY
from armnb.runtime.calls import Call, Token
from armnb.runtime.execution import BYTES, RegionPlan, pointer_to


class SteadyBody:
    """A SteadyBody runs the remaining iterations of one execution of a loop.

    `values` are the latest iteration's inputs: its number, a condition, the carried values, and any others. `results`
    are its outputs: a condition, the carried values, and the scanned values. `fed` has the positions of the values that
    the body reads.
    """

    def __init__(
        self, region: RegionPlan, values: list[Array], results: list[Array], carried: int, fed: list[int]
    ) -> None:
        self._region, self._number, self._arena = region, values[0].copy(), region.borrow_arena()
        self._turns = []
        spare = [np.empty_like(result) for result in results]
        for read, written in (results, spare), (spare, results):
            given = [self._number, values[1], *read[1 : 1 + carried], *values[2 + carried :]]
            arrays = [*(given[position] for position in fed), *written]
            bases = ffi.new("void *[]", [*self._arena.bases[0:FIRST_ARRAY], *(pointer_to(BYTES, x) for x in arrays)])
            self._turns.append((arrays, bases, written))

    def run(self, number: Array, token: Token, call: Call | None) -> list[Array]:
        """Run the next iteration, and return its results. The second iteration after it overwrites them."""
        arrays, self._arena.call.bases, results = self._turns[0]
        self._turns.reverse()
        self._number[...] = number
        self._region.run_in(self._arena, arrays, token, call)
        return results

    def close(self) -> None:
        """Give the arena back as it was."""
        self._arena.call.bases = self._arena.bases
        self._region.give_back(self._arena)
