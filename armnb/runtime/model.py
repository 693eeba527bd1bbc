"""`compile`, and the Model that it returns."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from armnb._native import ffi, lib
from armnb.backends import Backend, BackendSpec, as_backends
from armnb.backends.base import Cache
from armnb.backends.native.cpu import allowed_cores, core_count
from armnb.errors import Error, GraphError, InputError, LimitError
from armnb.graph import Array, Constant, Network, Node, Output, shapes
from armnb.graph.limits import budget, require_operations, require_tensor, spend
from armnb.layers import StandIn
from armnb.optimizer import Optimization, pipeline
from armnb.runtime.inputs import InputReader, Inputs, sample_inputs
from armnb.runtime.plan import Entry, Plan, Token
from armnb.runtime.results import Inner, inner_tensors, named
from armnb.runtime.schedule import assign, fused_schedule, plain_schedule
from armnb.runtime.state import STATE_COPIES, State

if TYPE_CHECKING:
    import pandas as pd

    from armnb.profiling import Profile, Recording

CACHED_PLANS = 8
NOT_COMPUTED = "; if it is a constant or inside a fused workload, compile with optimize=False to see it"

InputShapes = tuple[tuple[int, ...], ...]


def compile(
    net: Network,
    backends: BackendSpec | Sequence[BackendSpec] = ("CpuAcc", "CpuRef"),
    threads: int | None = None,
    optimize: bool = True,
    skip: str | Iterable[str] = (),
    cores: Iterable[int] | None = None,
    state_of: "Model | None" = None,
) -> "Model":
    """Prepare a network to run.

    Each layer goes to the first of `backends` that takes it. `threads` defaults to the cores that this process
    may use. With `optimize=False` nothing is folded or fused: every layer has a workload of its own. `skip`
    turns single passes off, by the names in `armnb.optimizer.PASSES`. `cores` pins the threads, one to each of those
    cores, while the model runs. `state_of` is another model, with which this one shares the variables of equal name.
    """
    if not isinstance(net, Network):
        hint = "; read a file with armnb.load(path) first" if isinstance(net, str | os.PathLike) else ""
        raise Error(f"compile takes a Network, not {type(net).__name__}{hint}")
    if not net.outputs:
        raise GraphError("the network has no output; mark one with net.output(tensor, name)")
    pinned = () if cores is None else _checked_cores(cores, threads)
    if threads is not None and threads not in range(1, lib.ARMNB_MAX_THREADS + 1):
        raise Error(f"threads is a whole number from 1 to {lib.ARMNB_MAX_THREADS}, not {threads!r}")
    if state_of is not None and not (isinstance(state_of, Model) and state_of.network.variables):
        raise Error(f"state_of is a compiled model that has variables, not {state_of!r}")
    skipped = pipeline.pass_names(skip)
    return Model(net, as_backends(backends), threads and int(threads), optimize, skipped, pinned, state_of)


def _checked_cores(cores: Iterable[int], threads: int | None) -> tuple[int, ...]:
    chosen, allowed = tuple(cores) if isinstance(cores, Iterable) else (cores,), sorted(allowed_cores())
    if not hasattr(os, "sched_setaffinity"):
        raise Error("cores= needs Linux: other systems do not let a program choose its cores")
    if not chosen or any(core not in allowed for core in chosen) or len(set(chosen)) < len(chosen):
        raise Error(f"cores is a list of different cores out of {allowed}, not {cores!r}")
    if threads is not None and threads not in range(1, len(chosen) + 1):
        raise Error(f"threads={threads!r} does not fit {len(chosen)} cores; each thread has one to itself")
    return tuple(map(int, chosen))


class Model:
    """A compiled network. Made by `armnb.compile`.

    Any number of threads may call it at once. If it has state, their calls take turns.
    """

    def __init__(
        self,
        net: Network,
        backends: Sequence[Backend],
        threads: int | None,
        optimize: bool,
        skip: frozenset[str],
        cores: tuple[int, ...],
        state_of: "Model | None" = None,
    ) -> None:
        self._options = list(backends), threads, optimize, sorted(skip), cores or None
        threads = threads or min(len(cores) or core_count(), lib.ARMNB_MAX_THREADS)
        self._optimization = pipeline.optimize(net, skip if optimize else pipeline.PASSES)
        self.network = net = self._optimization.after
        """The network that runs, after the portable passes."""
        assign([node for node in net.nodes if isinstance(node.layer, StandIn)], backends)  # before their sizes matter
        self.backends = tuple(backend.name for backend in backends)
        self.threads, self.cores = threads, cores
        self._reader = InputReader(net)
        self._output_names = [tensor.name for tensor in net.outputs]
        self._aliases = {
            alias: node.output.name
            for node in net.nodes
            if isinstance(node.layer, Output) and node.layer.alias
            for alias in (node.layer.alias, *node.layer.more_aliases)
        }
        self._token: Token = ffi.new("int *")
        self._plan_for = lru_cache(CACHED_PLANS)(partial(_make_plan, net, backends, threads, cores, optimize, skip, {}))
        self._state: State | None = State(net, state_of._state if state_of else None) if net.variables else None
        self._latest: Plan | None = None
        self._logs: tuple[list[Entry], ...] = ()
        is_open = not all(shapes.is_fixed(tensor.shape) for tensor in net.inputs)
        with suppress(InputError, *[LimitError] * is_open):  # example sizes need not suit free dimensions
            self._latest_plan()

    def run(self, inputs: Inputs = ()) -> dict[str, Array]:
        """The outputs by name, for a mapping by name, a list in order, or one array. They are yours to keep."""
        plan, arrays, token = self._prepare(inputs)
        outputs = (
            self._state.run(plan, arrays, token, self._logs) if self._state else plan.run(arrays, token, self._logs)
        )
        if len(outputs) == 1 and not self._aliases:  # a small model's whole run takes a few microseconds
            return {self._output_names[0]: outputs[0]}
        return named(zip(self._output_names, outputs), self._aliases)  # noqa: B905 (the keyword is slow)

    def __call__(self, *inputs: Any) -> Any:
        """The output array, or a tuple of them, for the inputs in order."""
        plan, arrays, token = self._prepare(inputs[0] if len(inputs) == 1 and self._holds_all(inputs[0]) else inputs)
        outputs = (
            self._state.run(plan, arrays, token, self._logs) if self._state else plan.run(arrays, token, self._logs)
        )
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def inspect(self, inputs: Inputs = ()) -> dict[str, Array]:
        """Every tensor that the plan computes, by its own name or its layer's, in the file's own layout.

        Tensors inside a fused workload never exist; compile with `optimize=False` to see those too.
        """
        found = self._inner_tensors(inputs)
        by_layer = {inner.nodes[-1].members[-1]: inner.name for inner in reversed(found)}
        return named(((inner.name, inner.value) for inner in found), by_layer | self._aliases, NOT_COMPUTED)

    def reset(self) -> None:
        """Put the model's state, if it has any, back to its initial values."""
        if self._state:
            self._state.reset()

    @property
    def optimization(self) -> Optimization:
        """The network `before` and `after` the passes, and their `changes`, for the shapes of the latest run."""
        schedule = self._latest_plan().schedule
        return Optimization(self._optimization.before, schedule.network, (*self._optimization.log, *schedule.changes))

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
        """Time every workload in `runs` inferences, after `warmup` that are kept apart. Inputs default to noise."""
        plan, arrays, token = self._prepare(sample_inputs(self.network) if inputs is None else inputs)
        from armnb.profiling.record import record  # slow the first time, so only after the cancel flag is taken

        return record(self, plan, self._with_state(arrays), token, runs, warmup)

    def record(self, warmup: int = 0) -> "Recording":
        """For `with model.record() as recording:`. Calls in the block, from any thread, make `recording.profile`."""
        from armnb.profiling.record import Recording

        return Recording(self, warmup)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is compiled anew, for the CPU that it arrives on, and starts from this model's present state."""
        return compile, (self._optimization.before, *self._options), self._state and self._state.values()

    def __setstate__(self, values: dict[str, Array]) -> None:
        assert self._state
        self._state.restore(values)

    def __repr__(self) -> str:
        return f"<Model {self.network.name!r} on {' then '.join(self.backends)}, threads={self.threads}>"

    def _prepare(self, inputs: Inputs) -> tuple[Plan, list[Array], Token]:
        """What `Plan.run` needs for one call: the plan for these shapes, the checked arrays, the cancel flag."""
        token, plan = self._token, self._latest
        if plan is None or (arrays := plan.as_they_are(inputs)) is None:
            arrays = self._reader.read(inputs)
            self._latest = plan = self._plan_for(tuple([array.shape for array in arrays]))
        return plan, arrays, token

    def _with_state(self, arrays: list[Array]) -> list[Array]:
        """A plan's inputs for a run that leaves the state as it is."""
        return arrays + self._state.copies() if self._state else arrays

    def _inner_tensors(self, inputs: Inputs) -> list[Inner]:
        plan, arrays, token = self._prepare(inputs)
        with budget():
            roomy = Plan(plan.schedule, self.threads, self.cores, reuse_memory=False)
            spend(2 * roomy.arena_size, "keeping every tensor")
            values = roomy.inspect(self._with_state(arrays), token)
        return list(inner_tensors(plan.schedule, values))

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


@budget()
def _make_plan(
    net: Network,
    backends: Sequence[Backend],
    threads: int,
    cores: tuple[int, ...],
    optimize: bool,
    skip: frozenset[str],
    cache: Cache,
    input_shapes: InputShapes,
) -> Plan:
    by_name = {tensor.name: shape for tensor, shape in zip(net.inputs, input_shapes, strict=True)}
    try:
        sized = net.specialized(by_name)
    except GraphError as error:
        raise InputError(f"the network cannot take the input shapes {by_name}: {error}") from None
    spend(sum(node.output.nbytes for node in sized.nodes if isinstance(node.layer, Constant)), "keeping its constants")
    spend(STATE_COPIES * sum(tensor.nbytes for tensor in sized.variables), "keeping its state")
    _check_work(sized.nodes)
    if not optimize:
        return Plan(plain_schedule(sized, backends, cache), threads, cores)
    # Known sizes turn shape arithmetic into constants, which opens the way for the other passes too.
    again = Optimization(net, net, ()) if sized is net else pipeline.optimize(sized, skip)
    schedule = fused_schedule(again.after, backends, cache, skip)
    schedule.changes[:0] = again.log
    return Plan(schedule, threads, cores)


def _check_work(nodes: Iterable[Node]) -> None:
    for node in nodes:
        try:
            require_operations(node.operations)
            for tensor in node.outputs:  # the limit may be lower than when the network was built
                require_tensor(tensor)
        except LimitError as error:
            raise LimitError(f"{node}: {error}") from None
