"""This module runs a network on LiteRT. LiteRT's Python interpreter computes, and a child process takes profiles."""

import pickle
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ai_edge_litert
import numpy as np
import tflite
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from armnb.engines import litert_child
from armnb.engines.base import PeerModel
from armnb.engines.tracing import Call, Execution
from armnb.formats.tflite.newer_schema import raw
from armnb.graph import Array
from armnb.profiling.conditions import count_helper_time
from armnb.profiling.peers import xnnpack
from armnb.profiling.peers.work import Timed

KNOWN_VERSIONS = ("2.4",)
"""The LiteRT versions whose C interface is known to match `litert_child`. The profiler has no Python interface."""
CONTROL_FLOW = ("WHILE", "IF")
IS_VARIABLE, MUTATING_INPUTS, INTERMEDIATES = 14, 18, 20  # slots in the flatbuffer tables of tensors and operators


class _Interpreter:
    """An _Interpreter wraps LiteRT's interpreter, and resizes it for each call's inputs."""

    def __init__(self, file: Path, threads: int, optimize: bool) -> None:
        resolver = OpResolverType.AUTO if optimize else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._interpreter = Interpreter(str(file), num_threads=threads, experimental_op_resolver_type=resolver)
        self.inputs = list(dict.fromkeys(int(each["index"]) for each in self._interpreter.get_input_details()))
        self.outputs = [int(each["index"]) for each in self._interpreter.get_output_details()]
        self._shapes: list[tuple[int, ...]] | None = None

    def __call__(self, arrays: list[Array]) -> list[Array]:
        if (shapes := [array.shape for array in arrays]) != self._shapes:
            self._shapes = None  # stays None if resizing fails
            for index, shape in zip(self.inputs, shapes, strict=True):
                self._interpreter.resize_tensor_input(index, shape)
            self._interpreter.allocate_tensors()
            self._shapes = shapes
        for index, array in zip(self.inputs, arrays, strict=True):
            self._interpreter.set_tensor(index, array)
        self._interpreter.invoke()
        return [self._output(position) for position in range(len(self.outputs))]

    def _output(self, position: int) -> Array:
        try:
            return self._interpreter.get_tensor(self.outputs[position])
        except ValueError:  # LiteRT refuses to return an empty tensor
            if 0 not in (details := self._interpreter.get_output_details()[position])["shape"]:
                raise
            return np.empty(details["shape"], details["dtype"])


class _Child:
    """A _Child is the process in which LiteRT's C library runs. If the library crashes, only this process ends."""

    def __init__(self, file: Path, threads: int, optimize: bool) -> None:
        library = next(Path(ai_edge_litert.__file__).parent.glob("libLiteRt.*"), "libLiteRt")
        command = [sys.executable, "-I", "-S", litert_child.__file__, library, file, str(threads), str(int(optimize))]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True)
        self._cpu_s = 0.0
        weakref.finalize(self, _end, self._process)
        pickle.dump(_state_marker_offsets(file), self._process.stdin)  # type: ignore[arg-type]

    def ask(self, request: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        if isinstance(answer := pickle.load(self._process.stdout), str):
            raise OSError(answer)
        run, cpu_s = answer
        count_helper_time(cpu_s - self._cpu_s)
        self._cpu_s = cpu_s
        return run


def _state_marker_offsets(file: Path) -> list[int]:
    """Return the offsets of the bytes that mark variable tensors, and count operators' variables and intermediates."""
    model, places = tflite.Model.GetRootAs(file.read_bytes()), []
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for table in (raw(graph.Tensors(index)) for index in range(graph.TensorsLength())):
            places += [table.Pos + offset] if (offset := table.Offset(IS_VARIABLE)) else []
        for table in (raw(graph.Operators(index)) for index in range(graph.OperatorsLength())):
            offsets = filter(None, map(table.Offset, (MUTATING_INPUTS, INTERMEDIATES)))
            places += [table.Vector(offset) - 4 for offset in offsets if table.VectorLen(offset)]
    return [place for place in places if raw(model).Bytes[place]]


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:
        pass


class LiteRtModel(PeerModel):
    engine, runtime, format_name = "litert", "LiteRT", "tflite"
    _child: _Child | None = None
    _spare: _Interpreter | None = None
    _fed: list[Array] | None = None
    """The inputs that were last sent to the child process."""

    def _open(self) -> None:
        self._interpreter = _Interpreter(self.file, self.threads, self._optimize)
        self._described: dict[tuple[xnnpack.Event, ...], list[Timed]] = {}
        self._has_control_flow = False
        found = version("ai-edge-litert")
        is_known = ".".join(found.split(".")[:2]) in KNOWN_VERSIONS
        known = " and ".join(KNOWN_VERSIONS)
        self._obstacle = "" if is_known else f"armnb knows the profiler of ai-edge-litert {known}, and this is {found}"
        """The reason why single operators cannot be timed, or "" if they can."""

    def _compute(self, arrays: list[Array]) -> list[Array]:
        return self._interpreter(arrays)

    def _rehearse(self, arrays: list[Array]) -> list[Array]:
        """Run without a profiler, and without touching the model's state."""
        if not self.source.variables:
            return self._interpreter(arrays)
        self._spare = self._spare or _Interpreter(self.file, self.threads, self._optimize)
        return self._spare(arrays)

    def _timed(self, arrays: list[Array]) -> Call:
        shapes = tuple(array.shape for array in arrays)
        if not self._obstacle:
            request = None if arrays is self._fed else self._request(arrays)
            child, self._child, self._fed = self._child, None, None
            try:
                child = child or _Child(self.file, self.threads, self._optimize)
                start, end, events = child.ask(request)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self._obstacle = f"LiteRT's profiler failed on this model ({str(error) or 'it crashed'})"
            else:  # only now keep the child: after an interruption, its late answer would be taken for the next one
                self._child, self._fed = child, arrays
                return Call(start, end, shapes, self._executions(events))
        start = time.monotonic_ns()
        self._rehearse(arrays)
        return Call(start, time.monotonic_ns(), shapes)

    def _request(self, arrays: list[Array]) -> Any:
        """Return what the child process needs for one run.

        The Python interpreter runs first, because it reports bad inputs and gives the sizes of the outputs.
        """
        results, interpreter = self._rehearse(arrays), self._interpreter
        inputs = {index: (x.shape, x.tobytes()) for index, x in zip(interpreter.inputs, arrays, strict=True)}
        return inputs, {index: (y.shape, y.nbytes) for index, y in zip(interpreter.outputs, results, strict=True)}

    def _executions(self, events: list[tuple[str, int, bool, int, int]]) -> list[Execution]:
        kinds = tuple(xnnpack.Event(*event[:3]) for event in events)
        if kinds not in self._described:
            if self._written:
                operators = xnnpack.operators_written(self._written)
            else:
                operators = xnnpack.operators_in_file(self.file.read_bytes(), self.source)
            self._described[kinds] = xnnpack.attribute(operators, kinds)
            self._has_control_flow |= any(event.tag in CONTROL_FLOW for event in kinds)
        pairs = zip(self._described[kinds], events, strict=True)
        return [Execution(timed, 1e3 * start, 1e3 * duration) for timed, (*_, start, duration) in pairs]

    def _complete(self, calls: Sequence[Call]) -> list[str]:
        if self._obstacle:
            return [f"Only whole inferences were timed: {self._obstacle}."]
        return [
            "The time of the operators inside an IF or a WHILE is counted as part of the IF or WHILE."
        ] * self._has_control_flow
