"""This module has `compile`, and the Model that it returns."""

import copy
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from armnb._native import ffi, lib
from armnb.backends import BackendSpec
from armnb.backends.store import WeightStore
from armnb.errors import Error, GraphError, InputError, LimitError
from armnb.graph import Array, Network, Node, Output
from armnb.layers import StandIn
from armnb.layers.control import ControlLayer
from armnb.optimizer import Optimization, pipeline
from armnb.optimizer.symbolic import has_open_sizes, without_symbols
from armnb.runtime import frames
from armnb.runtime.assignment import assign, require_matches
from armnb.runtime.calls import Call, Token
from armnb.runtime.engine import Log
from armnb.runtime.inputs import InputReader, Inputs
from armnb.runtime.options import Options
from armnb.runtime.plan import Plan
from armnb.runtime.planner import Planner
from armnb.runtime.program import Program
from armnb.runtime.results import Arrays, Inner, named
from armnb.runtime.samples import Sizes, sample_inputs, sample_shapes
from armnb.runtime.state import State
from armnb.runtime.streaming import Stream
from armnb.runtime.template import Unfit

if TYPE_CHECKING:
    import pandas as pd

    from armnb.engines import PeerModel
    from armnb.profiling import Conditions, Profile, Recording
    from armnb.profiling.trace import Trace

NOT_COMPUTED = "; if it is a constant or inside a fused workload, compile with optimize=False to see it"

# Making a Stream takes as long as several calls, so a model gets none while its input sizes keep changing.
REPEATS_BEFORE_STREAMING = 2

_changing_logs = threading.Lock()


@overload
def compile(
    net: Network,
    backends: BackendSpec | Sequence[BackendSpec] = ...,
    threads: int | None = ...,
    optimize: bool = ...,
    skip: str | Iterable[str] = ...,
    cores: Iterable[int] | None = ...,
    state_of: "Model | None" = ...,
    kernels: Mapping[str, str] | None = ...,
) -> "Model": ...


@overload
def compile(
    net: Network,
    backends: BackendSpec | Sequence[BackendSpec] = ...,
    threads: int | None = ...,
    optimize: bool = ...,
    *,
    engine: str,
) -> "Model | PeerModel": ...


def compile(
    net: Network,
    backends: BackendSpec | Sequence[BackendSpec] = ("CpuAcc", "CpuRef"),
    threads: int | None = None,
    optimize: bool = True,
    skip: str | Iterable[str] = (),
    cores: Iterable[int] | None = None,
    state_of: "Model | None" = None,
    kernels: Mapping[str, str] | None = None,
    engine: str = "armnb",
) -> "Model | PeerModel":
    """Prepare a network to run, for inputs of any size that it takes.

    Each layer goes to the first of `backends` that takes it. `threads` defaults to the cores that this process
    may use. With `optimize=False` nothing is folded or fused: every layer has a workload of its own. `skip`
    turns single passes off, by the names in `armnb.optimizer.PASSES`. `cores` pins the threads, one to each of those
    cores, while the model runs. `state_of` is another model, with which this one shares the variables of equal name.
    `kernels` forces a kernel on the layers whose names match a pattern: `{"conv*": "direct"}`.

    With `engine="onnxruntime"` or `"litert"` that runtime computes, and only `threads` and `optimize` apply.
    """
    if not isinstance(net, Network):
        hint = "; read a file with armnb.load(path) first" if isinstance(net, str | os.PathLike) else ""
        raise Error(f"compile takes a Network, not {type(net).__name__}{hint}")
    if not net.outputs:
        raise GraphError("the network has no output; mark one with net.output(tensor, name)")
    if state_of is not None and not (isinstance(state_of, Model) and state_of.source.variables):
        raise Error(f"state_of is a compiled model that has variables, not {state_of!r}")
    options = Options.checked(backends, threads, optimize, skip, cores, kernels)
    if engine != "armnb":
        from armnb.engines import on_engine

        return on_engine(engine, net, options, threads is not None, state_of)
    return Model(net, options, has_own_threads=threads is not None, state_of=state_of)


class Model:
    """A Model is a compiled network. `armnb.compile` makes one.

    Any number of threads may call a model at once. If the model has state, their calls take turns.
    """

    def __init__(self, net: Network, options: Options, has_own_threads: bool, state_of: "Model | None" = None) -> None:
        self.source = net = copy.copy(net)
        """The network as it was given."""
        self.backends = tuple(backend.name for backend in options.backends)
        self.threads, self.cores = options.threads, options.cores
        self._options, self._has_own_threads = options, has_own_threads
        self._reader = InputReader(net)
        self._output_names = [tensor.name for tensor in net.outputs]
        self._aliases = {
            alias: node.output.name
            for node in net.nodes
            if isinstance(node.layer, Output) and node.layer.alias
            for alias in (node.layer.alias, *node.layer.more_aliases)
        }
        self._token: Token = ffi.new("int *")
        self._logs: tuple[Log, ...] = ()
        self._latest: Plan | None = None
        self._stream: Stream | None = None
        self._repeats = 0
        """How many calls in a row have used the latest plan."""
        require_matches(net.nodes, options)
        _refuse_stand_ins(net, options)
        self._state: State | None = State(net, state_of._state if state_of else None) if net.variables else None
        self._state_shapes = self._state.shapes if self._state else ()
        self._planner = Planner(net, options, WeightStore())
        if not net.sizes:
            with suppress(InputError):
                self.plan()
        elif self._planner.general is None:
            with suppress(InputError, LimitError):  # example sizes need not suit free dimensions
                self.plan()

    def run(self, inputs: Inputs = ()) -> dict[str, Array]:
        """Run the model, and return its outputs by name.

        Give a mapping by name, a list in order, or one array. No later call changes the results.
        """
        stream = self._stream
        if stream and stream.has_one_input_and_output and stream.plan is self._latest and not self._logs:
            output = stream.run_one(inputs, self._token)
            if output is not None:
                # This is `named`, written out, since calling it would add up to a tenth to a tiny model's run.
                if not self._aliases:
                    return {self._output_names[0]: output}
                results = Arrays()
                results.aliases = self._aliases
                results[self._output_names[0]] = output
                return results
        outputs = self._timed_call(inputs) if self._logs else self._call(inputs, None)
        return named(zip(self._output_names, outputs), self._aliases)  # noqa: B905 (the keyword is slow)

    def __call__(self, *inputs: Any) -> Any:
        """Run the model on the inputs in order, and return the output array, or a tuple of several."""
        given = inputs[0] if len(inputs) == 1 and self._holds_all(inputs[0]) else inputs
        outputs = self._timed_call(given) if self._logs else self._call(given, None)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def inspect(self, inputs: Inputs = ()) -> dict[str, Array]:
        """Return every tensor that the plan computes, by its own name or its layer's, in the file's own layout.

        Tensors inside a fused workload never exist; compile with `optimize=False` to see those too.
        """
        found = self.inner_tensors(inputs)
        by_layer = {inner.nodes[-1].members[-1]: inner.name for inner in reversed(found)}
        return named(((inner.name, inner.value) for inner in found), by_layer | self._aliases, NOT_COMPUTED)

    def inner_tensors(self, inputs: Inputs = ()) -> list[Inner]:
        """Return the same tensors as `inspect`, in running order, each with the layers and backend that computed it."""
        token = self._token
        return self._planner.inner_tensors(self._with_present_state(inputs), token)

    def reset(self) -> None:
        """Put the model's state, if it has any, back to its initial values."""
        if self._state:
            self._state.reset()

    def cancel(self) -> None:
        """Make the calls that are running in other threads raise `armnb.Cancelled`, after their current workload."""
        token, self._token = self._token, ffi.new("int *")
        lib.armnb_cancel(token)

    # ---- What was compiled ----

    @cached_property
    def network(self) -> Network:
        """The network after the portable passes, with its free dimensions still free."""
        program, options = self._planner.general, self._options
        if program and not has_open_sizes(self.source):
            return program.network
        return pipeline.optimize(self.source, options.skip if options.optimize else pipeline.PASSES).after

    @property
    def program(self) -> Program:
        """The part of the model that does not depend on input sizes: the optimized network, kernels and weights."""
        return self._latest.program if self._latest else self._planner.general or self.plan().program

    def plan(self, inputs: Inputs | None = None, sizes: Sizes | None = None) -> Plan:
        """Return the sizes, offsets and threads for these inputs, or for these `sizes`, or else for the latest run."""
        if inputs is not None:
            _require_no_sizes(sizes)
            input_shapes = tuple(array.shape for array in self._reader.read(inputs))
        elif sizes is None and self._latest:
            return self._latest
        else:
            input_shapes = tuple(sample_shapes(self.source, sizes).values())
        self._latest = plan = self._planner.plan(input_shapes + self._state_shapes)
        return plan

    @property
    def optimization(self) -> Optimization:
        """The network `before` and `after` the passes, and their `changes`, for the shapes of the latest run."""
        plan = self.plan()
        after = without_symbols(plan.program.network, plan.region_plans[-1].substitution)
        return Optimization(self.source, after, plan.program.changes)

    @property
    def workloads(self) -> "pd.DataFrame":
        """A frame with a row for each workload, in running order."""
        return frames.workloads(self.program.schedule.workloads)

    @property
    def choices(self) -> "pd.DataFrame":
        """A frame with a row for each `kernel` considered for a `workload`: whether it was `chosen`, and why."""
        return frames.choices(self.program.schedule.workloads)

    @property
    def arena_bytes(self) -> int:
        """The memory that one call needs for its inner tensors, for the shapes of the latest run."""
        return self.plan().arena_bytes

    # ---- Profiling ----

    def profile(
        self, inputs: Inputs | None = None, runs: int = 20, warmup: int = 2, sizes: Sizes | None = None
    ) -> "Profile":
        """Time every workload in `runs` inferences, after `warmup` that are kept apart.

        Without `inputs` it runs on noise, and `sizes` gives the free dimensions their sizes: `{"sequence": 16}`.
        """
        if inputs is None:
            inputs = sample_inputs(self.source, sizes)
        else:
            _require_no_sizes(sizes)
        rehearse = self.rehearsal(inputs)
        from armnb.profiling.record import record  # slow the first time, so only after the cancel flag is taken

        return record(self, rehearse, inputs, runs, warmup)

    def record(self, warmup: int = 0) -> "Recording":
        """Return a context for `with model.record() as recording:`.

        `recording.profile` then describes the calls that any thread made during the block.
        """
        from armnb.profiling.record import Recording

        return Recording(self, warmup)

    def rehearsal(self, inputs: Inputs) -> Callable[[Log | None], None]:
        """Return a function that runs these inputs once, and leaves the state as it is.

        If the function is given a log, it adds its call to the log.
        """
        token, arrays = self._token, self._with_present_state(inputs)
        sizes = self.plan().sizes

        def rehearse(log: Log | None) -> None:
            call = None if log is None else Call()
            self._planner.call(arrays, token, call)
            if call and log is not None:
                call.end, call.sizes = lib.armnb_now(), sizes
                log.append(call)

        return rehearse

    @contextmanager
    def logging(self, log: Log) -> Iterator[None]:
        """Return a context in which every call, from any thread, is timed and added to the log."""
        with _changing_logs:
            self._logs += (log,)
        try:
            yield
        finally:
            with _changing_logs:
                self._logs = tuple(other for other in self._logs if other is not log)

    def trace(
        self, log: Sequence[Call], warmup: int, conditions: "Conditions | None", inputs: Inputs | None = None
    ) -> "Trace":
        """Return the tables of a log's calls.

        If all calls had the same `inputs`, those inputs are searched for subnormal numbers.
        """
        from armnb.profiling.log import read_log

        return read_log(self, log, warmup, conditions, None if inputs is None else self._reader.read(inputs))

    # ---- Copying ----

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model as its network and options.

        A copy is compiled for the CPU that it arrives on, and starts from this model's present state.
        """
        options = self._options
        threads = options.threads if self._has_own_threads else None
        choices = list(options.backends), threads, options.optimize, sorted(options.skip), options.cores or None
        return compile, (self.source, *choices, None, options.kernels), self._state and self._state.values()

    def __setstate__(self, values: dict[str, Array]) -> None:
        assert self._state
        self._state.restore(values)

    def __repr__(self) -> str:
        return f"<Model {self.source.name!r} on {' then '.join(self.backends)}, threads={self.threads}>"

    # ---- One call ----

    def _call(self, inputs: Inputs, call: Call | None) -> list[Array]:
        token, stream = self._token, self._stream
        if stream and (outputs := stream.run(inputs, token, call)) is not None:
            self._latest = stream.plan
            return outputs
        plan = latest = self._latest
        if plan is None or (arrays := plan.matching_arrays(inputs)) is None:
            arrays = self._reader.read(inputs)
            self._latest = plan = self._planner.plan(tuple([x.shape for x in arrays]) + self._state_shapes, call)
            # Inputs that had to be converted can go through the Stream now.
            if stream and stream.plan is plan and (outputs := stream.run(arrays, token, call)) is not None:
                return outputs
        self._repeats = self._repeats + 1 if plan is latest else 0
        if self._repeats == REPEATS_BEFORE_STREAMING and not (stream and stream.plan is plan):
            self._stream = Stream.of(plan, self._state)
        if call:
            call.sizes = plan.sizes
        if self._state:
            return self._state.advance(partial(self._run, plan, arrays, token, call))
        return self._run(plan, arrays, token, call)

    def _run(
        self, plan: Plan, arrays: list[Array], token: Token, call: Call | None, state: list[Array] | None = None
    ) -> list[Array]:
        if state:
            arrays = arrays + state
        try:
            return plan.runner()(arrays, token, call)
        except Unfit:
            results = self._planner.call_cautiously(arrays, token, call)
            self._latest = self._planner.plan(plan.input_shapes)
            return results

    def _timed_call(self, inputs: Inputs) -> list[Array]:
        logs, call = self._logs, Call()
        outputs = self._call(inputs, call)
        call.end = lib.armnb_now()
        for log in logs:
            log.append(call)
        return outputs

    def _with_present_state(self, inputs: Inputs) -> list[Array]:
        """Return the checked inputs, and after them a copy of each variable. Their plan becomes the latest."""
        arrays = self._reader.read(inputs)
        self.plan(arrays)
        return [*arrays, *self._state.values().values()] if self._state else arrays

    def _holds_all(self, value: Any) -> bool:
        """Return whether a call's only argument holds all inputs, as for `run`, and not one input's values."""
        if isinstance(value, list | tuple):
            tensors = self._reader.tensors
            return len(tensors) != 1 or (len(value) == 1 and getattr(value[0], "ndim", None) == tensors[0].rank)
        return type(value) is not np.ndarray and isinstance(value, Mapping)


def _require_no_sizes(sizes: Sizes | None) -> None:
    if sizes is not None:
        raise InputError("give either inputs or sizes=, since inputs have their own sizes")


def _refuse_stand_ins(net: Network, options: Options) -> None:
    """Raise one error that names every operator that no backend can run, including those in child networks.

    This check comes before sizing, so that an error about sizes cannot hide it.
    """

    def stand_ins(within: Network) -> Iterator[Node]:
        if not any(isinstance(node.layer, StandIn | ControlLayer) for node in within.nodes):
            return
        alive = pipeline.without_dead_layers(within).after if options.runs_pass("remove_dead_layers") else within
        for node in alive.nodes:
            if isinstance(node.layer, StandIn):
                yield node
            for child in node.layer.children.values() if isinstance(node.layer, ControlLayer) else ():
                yield from stand_ins(child)

    assign(list(stand_ins(net)), options.backends)
