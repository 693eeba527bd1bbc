"""`compile`, and the Model that it returns."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from armnb._native import ffi, lib
from armnb.backends import Backend, CpuRef, as_backend, reference
from armnb.backends.base import Cache
from armnb.backends.native.cpu import core_count
from armnb.errors import Error, GraphError, InputError
from armnb.graph import Array, Network, Node, Output
from armnb.layers import checks
from armnb.optimizer import fold_constants, remove_dead_layers
from armnb.runtime.inputs import InputReader, Inputs, sample_inputs
from armnb.runtime.memory import require_room
from armnb.runtime.plan import Plan, Token
from armnb.runtime.results import Arrays
from armnb.runtime.schedule import fused_schedule, plain_schedule

if TYPE_CHECKING:
    import pandas as pd

    from armnb.profiling import Profile

CACHED_PLANS = 8
NOT_COMPUTED = "; if it is a constant or inside a fused workload, compile with optimize=False to see it"

InputShapes = tuple[tuple[int, ...], ...]


def compile(
    net: Network,
    backends: str | Backend | Sequence[str | Backend] = ("CpuAcc", "CpuRef"),
    threads: int | None = None,
    optimize: bool = True,
) -> "Model":
    """Prepare a network to run.

    Each layer goes to the first of `backends` that takes it. `threads` defaults to the cores that this process
    may use. With `optimize=False` nothing is folded or fused: every layer has a workload of its own.
    """
    if not isinstance(net, Network):
        hint = "; read a file with armnb.load(path) first" if isinstance(net, str | os.PathLike) else ""
        raise Error(f"compile takes a Network, not {type(net).__name__}{hint}")
    if not net.outputs:
        raise GraphError("the network has no output; mark one with net.output(tensor, name)")
    if threads is None:
        threads = min(core_count(), lib.ARMNB_MAX_THREADS)
    if threads not in range(1, lib.ARMNB_MAX_THREADS + 1):
        raise Error(f"threads is a whole number from 1 to {lib.ARMNB_MAX_THREADS}, not {threads!r}")
    chosen = [as_backend(spec) for spec in checks.items(backends)]
    if not chosen:
        raise Error("backends is empty; use for example ['CpuAcc', 'CpuRef']")
    return Model(net, chosen, int(threads), optimize)


class Model:
    """A compiled network. Any number of threads may call it at once. Made by `armnb.compile`."""

    def __init__(self, net: Network, backends: Sequence[Backend], threads: int, optimize: bool) -> None:
        net = net.rebuilt()  # layers that the user adds later are not this model's
        if optimize:
            net = remove_dead_layers(fold_constants(remove_dead_layers(net), _evaluate))
        self.network = net
        """The network that runs, after the portable passes."""
        self.backends = tuple(backend.name for backend in backends)
        self.threads = threads
        self._reader = InputReader(net)
        self._output_names = [tensor.name for tensor in net.outputs]
        self._aliases = {
            node.layer.alias: node.output.name
            for node in net.nodes
            if isinstance(node.layer, Output) and node.layer.alias
        }
        self._token: Token = ffi.new("int *")
        self._plan_for = lru_cache(CACHED_PLANS)(partial(_make_plan, net, backends, threads, optimize, {}))
        self._latest: Plan | None = None
        with suppress(InputError):  # example sizes need not suit a network with free dimensions
            self._latest_plan()

    def run(self, inputs: Inputs = ()) -> dict[str, Array]:
        """The outputs by name, for a mapping by name, a list in order, or one array. They are yours to keep."""
        plan, arrays, token = self._prepare(inputs)
        results = dict(zip(self._output_names, plan.run(arrays, token)))  # noqa: B905 (the keyword is slow)
        return Arrays(results, self._aliases) if self._aliases else results

    def __call__(self, *inputs: Any) -> Any:
        """The output array, or a tuple of them, for the inputs in order."""
        plan, arrays, token = self._prepare(inputs[0] if len(inputs) == 1 and self._holds_all(inputs[0]) else inputs)
        outputs = plan.run(arrays, token)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def inspect(self, inputs: Inputs = ()) -> dict[str, Array]:
        """Every tensor that the plan computes, by its own name or its layer's.

        Tensors inside a fused workload never exist; compile with `optimize=False` to see those too.
        """
        plan, arrays, token = self._prepare(inputs)
        values = Plan(plan.schedule, self.threads, reuse_memory=False).inspect(arrays, token)
        results = {tensor.name: value for tensor, value in values.items()}
        by_layer = {node.name: node.output.name for node in self.network.nodes if node.output.name in results}
        return Arrays(results, by_layer | self._aliases, NOT_COMPUTED)

    def cancel(self) -> None:
        """From another thread: make the calls now running raise `armnb.Cancelled` after their current workload."""
        token, self._token = self._token, ffi.new("int *")
        lib.armnb_cancel(token)

    @property
    def workloads(self) -> "pd.DataFrame":
        """A frame with a row for each workload, in running order, for the shapes of the latest run."""
        from armnb.profiling.workloads import describe_workloads

        return describe_workloads(self._latest_plan().schedule.workloads)

    @property
    def arena_bytes(self) -> int:
        """The memory that one call needs for its inner tensors, for the shapes of the latest run."""
        return self._latest_plan().arena_size

    def profile(self, inputs: Inputs | None = None, runs: int = 20, warmup: int = 2) -> "Profile":
        """Time every workload in `runs` inferences, after `warmup` that are not kept. Inputs default to noise."""
        plan, arrays, token = self._prepare(sample_inputs(self.network) if inputs is None else inputs)
        from armnb.profiling.record import record  # slow the first time, so only after the cancel flag is taken

        return record(self.network.name, self.threads, plan, arrays, token, runs, warmup)

    def __repr__(self) -> str:
        return f"<Model {self.network.name!r} on {' then '.join(self.backends)}, threads={self.threads}>"

    def _prepare(self, inputs: Inputs) -> tuple[Plan, list[Array], Token]:
        """What `Plan.run` needs for one call: the plan for these shapes, the checked arrays, the cancel flag."""
        token, arrays = self._token, self._reader.read(inputs)
        self._latest = plan = self._plan_for(tuple([array.shape for array in arrays]))
        return plan, arrays, token

    def _latest_plan(self) -> Plan:
        if self._latest is None:
            self._latest = self._plan_for(tuple(self.network.example_shapes().values()))
        return self._latest

    def _holds_all(self, value: Any) -> bool:
        """Whether a call's only argument is a collection of inputs, as `run` takes, and not one input's values."""
        if isinstance(value, list | tuple):
            tensors = self._reader.tensors
            return len(tensors) != 1 or (len(value) == 1 and getattr(value[0], "ndim", None) == tensors[0].rank)
        return type(value) is not np.ndarray and isinstance(value, Mapping)


def _evaluate(node: Node, arrays: Sequence[Array]) -> list[Array] | None:
    require_room(node)
    return None if CpuRef().declines(node) else reference.evaluate(node, arrays)


def _make_plan(
    net: Network, backends: Sequence[Backend], threads: int, optimize: bool, cache: Cache, input_shapes: InputShapes
) -> Plan:
    by_name = {tensor.name: shape for tensor, shape in zip(net.inputs, input_shapes, strict=True)}
    try:
        net = net.specialized(by_name)
    except GraphError as error:
        raise InputError(f"the network cannot take the input shapes {by_name}: {error}") from None
    for node in net.nodes:
        require_room(node)
    return Plan((fused_schedule if optimize else plain_schedule)(net, backends, cache), threads)
