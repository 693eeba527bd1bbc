"""This module runs a network on ONNX Runtime's CPU provider."""

import json
import time
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import onnxruntime

from armnb.engines.base import PeerModel
from armnb.engines.tracing import Call, Execution
from armnb.formats.onnx.reader import STATE_KEY
from armnb.graph import Array
from armnb.profiling.files.onnxruntime import CONTROL_FLOW, SUFFIX
from armnb.profiling.peers.onnx_nodes import Numbering, layers_in_file, layers_written
from armnb.profiling.peers.work import Timed

MOST_EVENTS = 500_000  # half of what ONNX Runtime's profiler can hold
CALIBRATION_S, MOST_TRIALS = 0.3, 10
ON_INTEGERS = ("QLinear", "QGemm", "MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul")
ONLY_FATAL_ERRORS = 4  # other errors arrive as exceptions, so they need no log


def _options(threads: int, optimize: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, ONLY_FATAL_ERRORS
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise its threads keep spinning after a run, on the cores that the next model to be timed needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _session(model: str | bytes, options: Any) -> Any:
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxRuntimeModel(PeerModel):
    engine, runtime, format_name = "onnxruntime", "ONNX Runtime", "onnx"
    _profiler: "_Profiler | None" = None

    def _open(self) -> None:
        self._session = _session(str(self.file), _options(self.threads, self._optimize))
        following = json.loads(self._session.get_modelmeta().custom_metadata_map.get(STATE_KEY, "{}"))
        self._following: dict[str, str] = following if self.source.variables else {}
        self._input_names = [tensor.name for tensor in self.source.inputs]
        self._wanted = [*(tensor.name for tensor in self.source.outputs), *self._following.values()]
        self._state: dict[str, Array] = {}

    def _feed(self, arrays: list[Array]) -> dict[str, Array]:
        return dict(zip(self._input_names, arrays, strict=True)) | self._state

    def _compute(self, arrays: list[Array]) -> list[Array]:
        results = self._session.run(self._wanted, self._feed(arrays))
        count = len(results) - len(self._following)
        self._state = dict(zip(self._following, results[count:], strict=True))
        return results[:count]

    def _timed(self, arrays: list[Array]) -> Call:
        feed = self._feed(arrays)
        if self._profiler and self._profiler.is_full:
            self._profiler.finish()
        if not (self._profiler and self._profiler.is_open):
            layers = layers_written(self._written) if self._written else layers_in_file(self.source)
            self._profiler = _Profiler(self.file, layers, _options(self.threads, self._optimize))
            self._profiler.calibrate(self._session, feed)
        return self._profiler.run(feed, tuple(array.shape for array in arrays))

    def _complete(self, calls: Sequence[Call]) -> list[str]:
        for profiler in {call.pending for call in calls if call.pending}:
            profiler.finish()
        return []


class _Profiler:
    """A _Profiler is a separate session for timing.

    ONNX Runtime's profiler can be started only with a new session, and returns its events only once.
    """

    def __init__(self, file: Path, layers: Any, options: Any) -> None:
        model, self._folder = onnx.load(file, "protobuf", load_external_data=False), TemporaryDirectory(prefix="armnb-")
        numbering = Numbering(model, layers)
        options.enable_profiling, options.profile_file_prefix = True, str(Path(self._folder.name, "profile"))
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(file.parent))
        with TemporaryDirectory(prefix="armnb-") as folder:
            options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
            self._session = _session(model.SerializeToString(), options)
            self._layers = numbering.attribute(
                onnx.load(options.optimized_model_filepath, load_external_data=False).graph
            )
        self._calls: list[Call] = []
        self.is_open = True
        self._overhead_ns, self._trial = 0, Call(0, 0, ())

    def calibrate(self, plain: Any, feed: dict[str, Array]) -> None:
        """Measure the profiler's overhead: the fastest of a few runs with it, minus the fastest run without it."""
        profiled, unprofiled, deadline = list[int](), list[int](), time.monotonic() + CALIBRATION_S
        while len(profiled) < MOST_TRIALS and (len(profiled) < 2 or time.monotonic() < deadline):
            start = time.monotonic_ns()
            plain.run(None, feed)
            unprofiled.append(time.monotonic_ns() - start)
            self._trial = self.run(feed, ())
            profiled.append(self._trial.end - self._trial.start)
        self._overhead_ns = max(0, min(profiled) - min(unprofiled))

    @property
    def is_full(self) -> bool:
        return len(self._calls) * len(self._layers) > MOST_EVENTS

    def run(self, feed: dict[str, Array], shapes: tuple[tuple[int, ...], ...]) -> Call:
        call = Call(0, 0, shapes, pending=self)
        self._calls.append(call)  # a run that fails has an event too
        call.start = time.monotonic_ns()
        self._session.run(None, feed)
        call.end = time.monotonic_ns()
        return call

    def finish(self) -> None:
        """End the session, and give each call its executions."""
        if not self.is_open:
            return
        self.is_open = False
        events = json.loads(Path(self._session.end_profiling()).read_text(encoding="utf-8", errors="replace"))
        del self._session
        self._folder.cleanup()
        runs = sorted((event for event in events if event["name"] == "model_run"), key=lambda event: event["ts"])
        starts, described = [run["ts"] for run in runs], dict[str, Timed]()
        around: list[tuple[float, Timed]] = []  # the If and Loop nodes that are running, with their ends
        nodes = (event for event in events if event["cat"] == "Node" and event["name"].endswith(SUFFIX))
        for node in sorted(nodes, key=lambda event: (event["ts"], event["args"]["op_name"] not in CONTROL_FLOW)):
            name, number = node["name"].removesuffix(SUFFIX), bisect_right(starts, node["ts"]) - 1
            timed = described.get(name) or described.setdefault(name, self._describe(name, node["args"]))
            around = [(end, parent) for end, parent in around if end > node["ts"]]
            start, parent = 1e3 * (node["ts"] - starts[number]), around[-1][1] if around else None
            self._calls[number].executions.append(Execution(timed, start, 1e3 * node["dur"], parent))
            if timed.kernel in CONTROL_FLOW:
                around.append((node["ts"] + node["dur"], timed))
        for_each_node = self._overhead_ns / max(len(self._trial.executions), 1)
        for call in self._calls:
            _take_out_overhead(call, for_each_node * len(call.executions))
            call.pending = None

    def _describe(self, name: str, details: dict[str, Any]) -> Timed:
        kernel, layers = details["op_name"], self._layers.get(name, ())
        dtype = "int8" if kernel.startswith(ON_INTEGERS) else None
        return Timed(f"{kernel} {name.replace('@', '')}", kernel, details["provider"], layers, dtype)


def _take_out_overhead(call: Call, overhead_ns: float) -> None:
    """Remove the profiler's overhead from a call, by shortening the gaps between nodes. The nodes' times stay."""
    outermost = [each for each in call.executions if each.parent is None]
    idle = call.end - call.start - sum(each.duration for each in outermost)
    if idle <= 0:
        return
    share, busy, shift = min(1, overhead_ns / idle), 0.0, 0.0
    for position, each in enumerate(call.executions):
        if each.parent is None:
            shift, busy = share * max(each.start - busy, 0), busy + each.duration
        call.executions[position] = Execution(each.timed, each.start - shift, each.duration, each.parent)
    call.end -= int(share * idle)
