"""This module has the Plan, which is a Program with the sizes of one call."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armnb._native import lib
from armnb.graph import Array, Tensor
from armnb.runtime import frames
from armnb.runtime.calls import Call, LayerEvent, Token
from armnb.runtime.execution import RegionPlan, require_not_cancelled
from armnb.runtime.program import Program
from armnb.runtime.recent import Recent
from armnb.runtime.template import Shapes, Template

if TYPE_CHECKING:
    import pandas as pd

USABLE = 0x101  # numpy's flags for C-contiguous and aligned


class Plan:
    """A Plan has the sizes, offsets and threads of a `program` for some input shapes. `model.plan(inputs)` gives one.

    Sizes that depend on the inputs' values are found by each run, and the frames show the latest run's.
    """

    def __init__(
        self, program: Program, input_shapes: tuple[tuple[int, ...], ...], sizes: dict[str, int], keep_all: bool = False
    ) -> None:
        self.program, self.input_shapes = program, input_shapes
        self.sizes = sizes
        """The size of each free dimension, by the names in `net.sizes`."""
        self._templates = program.templates_keeping_all if keep_all else program.templates
        self._first = RegionPlan(self._templates[0], (), input_shapes)
        self._later: list[Recent[RegionPlan]] = [Recent() for _ in self._templates[1:]]
        self.region_plans = [self._first]
        self._inputs = list(zip(program.inputs, input_shapes, strict=False))

    def runner(self) -> Callable[[Sequence[Array], Token, Call | None], list[Array]]:
        """Return the function that runs the plan. It takes checked inputs and any state, and gives the results."""
        return self._run_regions if self._later else self._first.run

    def native_region(self) -> RegionPlan | None:
        """Return the plan's one region if that is an unbroken run of C steps, and else None."""
        is_native = not self._later and not any(segment.in_python for segment in self._first.template.segments)
        return self._first if is_native else None

    def matching_arrays(self, inputs: Any) -> list[Array] | None:
        """Return the inputs in order if they have exactly the plan's types and shapes, as is usual, and else None."""
        by_name = type(inputs) is dict
        if not (by_name or type(inputs) is tuple) or len(inputs) != len(self._inputs):
            return self.matching_arrays((inputs,)) if type(inputs) is np.ndarray else None
        arrays: list[Array] = []
        for tensor, shape in self._inputs:
            x = inputs.get(tensor.name) if by_name else inputs[len(arrays)]
            if type(x) is not np.ndarray or x.dtype is not tensor.dtype or x.shape != shape:
                return None
            if x.flags.num & USABLE != USABLE:
                return None
            arrays.append(x)
        return arrays

    def inspect(self, arrays: Sequence[Array], token: Token) -> dict[Tensor, Array]:
        """Return every tensor that a run computes. The plan must have been made with `keep_all`."""
        values, schedule = self._compute(arrays, token, None), self.program.schedule
        computed = [tensor for workload in schedule.workloads for tensor in workload.outputs]
        return {t: _view(t, values, self.region_plans[-1]).copy() for t in [*computed, *schedule.outputs]}

    @property
    def arena_bytes(self) -> int:
        """The memory that one call needs for its inner tensors."""
        return sum(plan.arena_size for plan in self.region_plans)

    @property
    def steps(self) -> "pd.DataFrame":
        """A frame with a row for each call of a C kernel: its output's `shape`, its `items` and its `threads`."""
        return frames.sized_steps(self.region_plans)

    @property
    def offsets(self) -> "pd.DataFrame":
        """A frame with a row for each tensor in the arena: its `offset` and `bytes`, and the workloads that use it."""
        return frames.offsets(self.region_plans)

    def _run_regions(self, arrays: Sequence[Array], token: Token, call: Call | None) -> list[Array]:
        values = self._compute(arrays, token, call)
        return [values[tensor] for tensor in self.program.schedule.outputs]

    def _compute(self, arrays: Sequence[Array], token: Token, call: Call | None) -> dict[Tensor, Array]:
        values = dict(zip(self.program.schedule.inputs, arrays, strict=True))
        plans = [self._first]
        for number, template in enumerate(self._templates):
            region = template.region
            if number:
                results = _run_opener(template, plans[-1], values, token, call)
                values.update(zip(region.arriving, results, strict=True))
                plans.append(self._region_plan(number, plans[-1].sizes, tuple([x.shape for x in results]), call))
            if region.workloads:
                outputs = plans[-1].run([values[tensor] for tensor in region.inputs], token, call)
                values.update(zip(region.outputs, outputs, strict=True))
            for tensor in region.released:
                del values[tensor]
        self.region_plans = plans
        return values

    def _region_plan(self, number: int, earlier: tuple[int, ...], arriving: Shapes, call: Call | None) -> RegionPlan:
        recent = self._later[number - 1]
        if (plan := recent.get((earlier, arriving))) is None:
            start = lib.armnb_now()
            plan = recent.put((earlier, arriving), RegionPlan(self._templates[number], earlier, arriving))
            if call:
                call.plan_ns += lib.armnb_now() - start
        return plan

    def __repr__(self) -> str:
        return f"<{frames.plan_headline(self.program.network, self.sizes, self.region_plans)}>"

    def _repr_html_(self) -> str:
        headline = frames.plan_headline(self.program.network, self.sizes, self.region_plans)
        return frames.as_html(headline, {"steps": self.steps, "offsets": self.offsets})


def _run_opener(
    template: Template, before: RegionPlan, values: dict[Tensor, Array], token: Token, call: Call | None
) -> list[Array]:
    """Run the dynamic layer that lies between the region `before` and the region of `template`."""
    opener = template.region.opener
    assert opener is not None
    require_not_cancelled(token, opener)
    start = lib.armnb_now()
    operands = [_view(tensor, values, before) for tensor in opener.inputs]
    results = opener.runner.run(operands, before.substitution.values, token, call)
    if call:
        call.add(LayerEvent(opener.runner.latest, template.region.parent, before.substitution, start, lib.armnb_now()))
    return results


def _view(tensor: Tensor, values: dict[Tensor, Array], plan: RegionPlan) -> Array:
    owner = plan.template.region.owner(tensor)
    view = (values[owner] if owner.value is None else owner.value).reshape(plan.substitution.tensor(tensor).sizes)
    view.flags.writeable = False
    return view
