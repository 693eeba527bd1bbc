"""This module has the Template, which holds what a region's plans have in common, and checks each new size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnb.backends import Workload
from armnb.backends.steps import Step
from armnb.errors import Error, InputError, LimitError
from armnb.graph import Array
from armnb.graph.guards import RELATIONS
from armnb.graph.limits import limits
from armnb.graph.sizes import LARGEST
from armnb.runtime.arena import Arena
from armnb.runtime.formulas import Formulas
from armnb.runtime.memory import ArenaLayout
from armnb.runtime.options import Options
from armnb.runtime.regions import Region
from armnb.runtime.schedule import LateWorkload
from armnb.runtime.words import StepWords

Shapes = Sequence[tuple[int, ...]]


class Unfit(Exception):
    """Unfit is raised for sizes that a program was not made for. The planner then finds another program."""

    def __init__(self, reason: str, error: type[Error] = InputError) -> None:
        super().__init__(reason)
        self.error = error
        """The class of the error that the user gets if no program suits."""


@dataclass
class Segment:
    """A Segment is the steps from `begin` to `end`, which one call into C runs.

    For a workload that runs `in_python`, the segment is a single blank step that holds the workload's times.
    """

    begin: int
    end: int
    in_python: Workload | None


class Template:
    """A Template holds everything that the plans of one region have in common."""

    def __init__(self, region: Region, options: Options, kept_bytes: int = 0) -> None:
        self.region, self.options = region, options
        self.kept_bytes = kept_bytes
        """The memory that the model needs beside that of a run."""
        self.formulas = formulas = Formulas(region.symbols)
        self.layout = ArenaLayout(region, formulas)
        self.idle_arenas: list[Arena] = []

        self.first_steps: list[int] = []
        self.segments: list[Segment] = []
        self.owners: list[Workload] = []
        """The workload of each step."""
        steps: list[Step | None] = []
        for workload in region.workloads:
            self.first_steps.append(len(steps))
            steps += workload.steps or [None]  # a blank step holds the timestamps of a workload that has no steps
            self.owners += [workload] * (len(steps) - len(self.owners))
            in_python = workload if workload.function or isinstance(workload, LateWorkload) else None
            if in_python or not self.segments or self.segments[-1].in_python:
                self.segments.append(Segment(self.first_steps[-1], len(steps), in_python))
            self.segments[-1].end = len(steps)
        self.step_count = len(steps)
        self.words = StepWords(steps, region, self.layout, formulas)

        distinct = dict.fromkeys(tensor.shape for tensor in (*region.arriving, *region.outputs))
        shape_numbers = {shape: number for number, shape in enumerate(distinct)}
        self._shapes = [formulas.places(shape) for shape in distinct]
        self._arriving = [shape_numbers[tensor.shape] for tensor in region.arriving]
        self._outputs = [(shape_numbers[tensor.shape], tensor.dtype) for tensor in region.outputs]
        self._guards = [(RELATIONS[guard.relation], formulas.place(guard.value)) for guard in region.guards]
        self.result_bytes = formulas.place(sum(tensor.nbytes for tensor in region.outputs))
        # Sizes that are plain numbers were checked against the limits when the program was made.
        nodes = [node for workload in region.workloads for node in workload.nodes] if region.symbols else []
        tensors = [*self.layout.positions, *region.outputs, *region.arriving] if region.symbols else []
        self._tensor_bytes = set(formulas.places(tensor.nbytes for tensor in tensors))
        self._operations = set(formulas.places(node.operations for node in nodes))

    def bind(self, earlier: tuple[int, ...], shapes: Shapes) -> tuple[int, ...]:
        """Return the values of the region's symbols: the earlier regions', then those that the arriving shapes give."""
        try:
            return *earlier, *(shapes[position][axis] for position, axis in self.region.bindings)
        except IndexError:
            raise Unfit("a tensor has another rank than the network declares") from None

    def evaluate(self, sizes: tuple[int, ...], arriving: Shapes) -> tuple[Array, list[tuple[tuple[int, ...], Any]]]:
        """Return the formulas' numbers, and each output's shape and type. Raise Unfit if the sizes do not suit."""
        numbers = self.formulas.evaluate(sizes)
        shapes = [tuple(map(numbers.__getitem__, places)) for places in self._shapes]
        if (expected := [shapes[number] for number in self._arriving]) != list(arriving):
            names = [tensor.name for tensor in self.region.arriving]
            name, given, wanted = next(
                each for each in zip(names, arriving, expected, strict=True) if each[1] != each[2]
            )
            raise Unfit(f"the tensor {name!r} has the shape {list(given)}, where the network needs {list(wanted)}")
        if max(sizes, default=0) > LARGEST or not all(holds(numbers[place], 0) for holds, place in self._guards):
            raise Unfit("a guard does not hold")
        for places, limit in (self._tensor_bytes, limits.tensor_bytes), (self._operations, limits.operations):
            if max(map(numbers.__getitem__, places), default=0) > limit:
                raise Unfit("a tensor or a layer is beyond armnb.limits", LimitError)
        try:
            return np.array(numbers, np.int64), [(shapes[number], dtype) for number, dtype in self._outputs]
        except OverflowError:
            raise Unfit("a size does not fit 64 bits", LimitError) from None

    def new_arena(self) -> Arena:
        """Return a new arena. Each call that runs at the same time as others needs its own."""
        region, options = self.region, self.options
        return Arena(self.step_count, len(region.inputs), len(region.outputs), options.threads, options.cores)
