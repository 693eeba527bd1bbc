"""This module defines `sweep`, which collects many measurements in one frame, from this machine or from others."""

import fcntl
import os
import platform
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from armnb.backends import as_backends, registered
from armnb.backends.native.cpu import cpu
from armnb.errors import Error
from armnb.files import PathLike
from armnb.formats import load
from armnb.graph import Network
from armnb.graph.names import Names
from armnb.layers.checks import items
from armnb.profiling.record import require_whole_number
from armnb.profiling.trace import fell_back
from armnb.runtime import compile
from armnb.runtime.engine import require_engine
from armnb.runtime.inputs import InputReader, Inputs
from armnb.runtime.samples import Sizes, sample_inputs

Source = Network | PathLike
Shapes = Mapping[str, Sequence[int] | int] | Sequence[int] | None
Row = dict[str, Any]

COLUMNS = [
    "model", "threads", "backends", "shapes", "median_us", "min_us", "iqr_us", "workloads", "fallbacks", "busy",
    "translated", "error", "machine", "cpu", "isa", "started", "finished", "sizes", "engine",
]  # fmt: skip
TYPES = {"threads": "Int64", "workloads": "Int64", "fallbacks": "Int64", "busy": "boolean", "translated": "boolean"}


@dataclass(frozen=True)
class Job:
    network: Network
    threads: int | None
    backends: Any
    shapes: Shapes
    sizes: Sizes | None
    inputs: Inputs | None
    runs: int
    warmup: int
    keep_profile: bool
    engine: str


def sweep(
    models: Source | Iterable[Source] | Mapping[str, Source],
    threads: int | Iterable[int | None] | None = None,
    backends: Any = (("CpuAcc", "CpuRef"),),
    executor: Executor | None = None,
    shapes: Iterable[Shapes] = (None,),
    runs: int = 20,
    warmup: int = 2,
    keep_profiles: bool = False,
    progress: bool = True,
    sizes: Sizes | Iterable[Sizes] | None = None,
    inputs: Inputs | None = None,
    engines: str | Iterable[str] = "armnb",
) -> pd.DataFrame:
    """Profile every combination of model, engine, thread count, backends and input shapes, and return a frame of them.

    Models are Networks or paths. Each entry of `backends` is one backend, or a list as for `compile`. Only the engine
    "armnb" has backends, so other engines are not repeated for each entry.

    Each entry of `shapes` is the shape of the only input, a mapping from inputs to shapes, or a mapping from free
    dimensions to sizes. Each entry of `sizes` is as for `Model.profile`, which derives the sizes that follow from
    others. Models run on random data, unless you give real `inputs`.

    With an `executor`, its workers take the measurements, one at a time on each machine. A combination that fails gives
    a row with an `error`.
    """
    from tqdm.auto import tqdm

    require_whole_number("runs", runs, 1)
    require_whole_number("warmup", warmup, 0)
    if hasattr(executor, "get_executor"):  # a Dask client, which would otherwise answer from its cache
        executor = executor.get_executor(pure=False)  # type: ignore[union-attr]
    if executor is not None and not isinstance(executor, Executor):
        raise Error(f"executor must be a concurrent.futures.Executor or a Dask client, not {type(executor).__name__}")
    is_one_shape = isinstance(shapes, Mapping) or any(isinstance(size, Integral) for size in items(shapes))
    # A user's registered backend is sent as an object, because the workers do not know its name. The workers create the
    # built-in backends themselves.
    sendable = [
        [(isinstance(spec, str) and registered(spec)) or spec for spec in items(each)] for each in items(backends)
    ]
    all_shapes = [shapes] if is_one_shape else list(items(shapes))
    if sum([all_shapes != [None], sizes is not None, inputs is not None]) > 1:
        raise Error("give only one of shapes=, sizes= and inputs=, since each decides the inputs' shapes")
    runtimes: list[tuple[str, Any, str | None]] = []
    for engine in items(engines):
        require_engine(engine)
        own = [(engine, chosen, "+".join(backend.name for backend in as_backends(chosen))) for chosen in sendable]
        runtimes += own if engine == "armnb" else [(engine, ("CpuAcc", "CpuRef"), None)]
    choices = list(
        product(items(threads), runtimes, all_shapes, [sizes] if isinstance(sizes, Mapping) else items(sizes))
    )
    rows: list[Row] = []
    jobs: dict[int, Job] = {}
    for name, source in _named(models).items():
        try:
            network, problem = source if isinstance(source, Network) else load(source), {}
        except Error as error:
            network, problem = None, _here() | _failure(error)
        for count, (engine, chosen, label), shape, named in choices:
            if network is not None:
                sent = _with_its_file(network) if executor and engine != "armnb" else network
                jobs[len(rows)] = Job(sent, count, chosen, shape, named, inputs, runs, warmup, keep_profiles, engine)
            row = {"model": name, "engine": engine, "threads": count, "backends": label, "shapes": _shown(shape)}
            rows.append(row | {"sizes": named} | problem)

    results = _on_executor(jobs, executor) if executor else ((row, measure(job)) for row, job in jobs.items())
    for position, result in tqdm(results, "sweep", len(jobs), disable=not progress):
        rows[position] |= result
    return pd.DataFrame(rows, columns=[*COLUMNS, "profile"] if keep_profiles else COLUMNS).astype(TYPES)


def _with_its_file(net: Network) -> Network:
    """Return a copy of the network that holds its model file's bytes, for sending to a worker.

    Other runtimes run the network's original file, and that file's path does not exist on a worker's machine.
    """
    sent = copy(net)
    sent.source_file = net.source_file and net.source_file.portable()
    return sent


def _named(models: Any) -> dict[str, Source]:
    if isinstance(models, Mapping):
        return dict(models)
    names = Names()
    return {
        names.claim(each.name if isinstance(each, Network) else Path(str(each)).name): each for each in items(models)
    }


def _shown(shapes: Any) -> str | None:
    each = shapes.values() if isinstance(shapes, Mapping) else [shapes]
    return None if shapes is None else ", ".join("x".join(map(str, items(shape))) for shape in each)


def _here() -> Row:
    return {"machine": platform.node(), "cpu": cpu().name, "isa": cpu().isa}


def _failure(error: BaseException) -> Row:
    return {"error": f"{type(error).__name__}: {error}"}


def _on_executor(jobs: Mapping[int, Job], executor: Executor) -> Iterator[tuple[int, Row]]:
    futures: dict[Future[Row], int] = {}
    try:
        for row, job in jobs.items():
            try:
                futures[executor.submit(measure, job)] = row
            except Exception as error:  # a pool refuses new jobs once a worker has died; keep the rows so far
                yield row, _failure(error)
        for future in as_completed(list(futures)):
            try:
                result = future.result()
            except Exception as error:
                result = _failure(error)
            yield futures.pop(future), result
    except KeyboardInterrupt:  # Dask waits forever for a worker that has gone; keep the rows so far
        if len(futures) == len(jobs):
            raise
        yield from (
            (row, {"error": "KeyboardInterrupt: the sweep was stopped before this row"}) for row in futures.values()
        )
    finally:
        for future in futures:
            future.cancel()


def measure(job: Job) -> Row:
    """Profile one combination, on the worker.

    Compiling would disturb another measurement on the machine, so it is done under the lock too.
    """
    row = _here()
    with _alone_on_this_machine():
        row["started"] = pd.Timestamp.now("UTC")
        try:
            row |= _figures(job)
        except Exception as error:  # a user's backend may raise anything
            row |= _failure(error)
        row["finished"] = pd.Timestamp.now("UTC")
    return row


def _input_shapes(net: Network, shapes: Any) -> dict[str, tuple[int, ...]]:
    """Return the shapes by input. A number under the name of a free dimension sets that dimension in every input."""
    names = [tensor.name for tensor in net.inputs]
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping):
        if len(names) != 1:
            raise Error(f"the model has the inputs {names}; give shapes by name")
        shapes = {names[0]: shapes}
    free = sorted({dim for tensor in net.inputs for dim in tensor.shape if isinstance(dim, str)})
    sizes, given = {}, {}
    for name, value in shapes.items():
        if name in free and isinstance(value, Integral):
            sizes[name] = int(value)
        elif name in names and isinstance(value, Iterable) and all(isinstance(size, Integral) for size in value):
            given[name] = tuple(map(int, value))
        else:
            raise Error(
                f"shapes has {name!r}: {value!r}; give a shape for one of the inputs {names}, "
                f"or a whole number for one of the free dimensions {free}"
            )
    for tensor, example in zip(net.inputs, net.example_shapes().values(), strict=True):
        if not sizes.keys().isdisjoint(tensor.shape):
            given.setdefault(tensor.name, tuple(map(sizes.get, tensor.shape, example)))
    return given


def _figures(job: Job) -> Row:
    net = job.network
    if job.inputs is not None:
        inputs = InputReader(net).read(job.inputs)
    elif job.shapes is not None:
        inputs = sample_inputs(net.specialized(_input_shapes(net, job.shapes)))
    else:
        inputs = sample_inputs(net, job.sizes)
    model = compile(net, job.backends, job.threads, engine=job.engine)
    profile = model.profile(inputs, job.runs, job.warmup)
    durations, workloads = profile.inferences.duration_us, profile.trace.workloads
    return {
        "threads": model.threads,
        "shapes": _shown({number: array.shape for number, array in enumerate(inputs)}),
        "sizes": profile.inferences.sizes[0],
        "median_us": profile.latency_us,
        "min_us": durations.min(),
        "iqr_us": durations.quantile(0.75) - durations.quantile(0.25),
        "translated": profile.is_translated,
        "workloads": len(workloads),
        "fallbacks": int(fell_back(workloads).sum()),
        "busy": profile.is_busy,
        "profile": profile if job.keep_profile else None,
    }


@contextmanager
def _alone_on_this_machine() -> Iterator[None]:
    """Hold a machine-wide lock, so that only one measurement runs at a time.

    The lock is on the folder for temporary files. Every user may take it, and it is released if the process is killed.
    """
    folder = os.open(tempfile.gettempdir(), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(folder, fcntl.LOCK_UN)  # otherwise a child that was forked meanwhile would keep the lock
        os.close(folder)
