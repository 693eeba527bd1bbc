"""This package reads profiles from files: armnb's own, Arm NN's, ONNX Runtime's and LiteRT's."""

import json
import re
from dataclasses import replace
from pathlib import Path

from armnb.errors import Error, FileError, blaming
from armnb.files import PathLike, as_path
from armnb.formats import load
from armnb.graph import Network
from armnb.profiling.files import armnn, benchmark_model, onnxruntime, trace_events
from armnb.profiling.files.completing import with_network, without_first_runs
from armnb.profiling.machine import Machine
from armnb.profiling.profile import Profile
from armnb.profiling.record import require_whole_number
from armnb.profiling.trace import Trace
from armnb.runtime.samples import Sizes

NO_PROFILE = (
    "it is not a profile; armnb reads profiles from Profile.save, from Arm NN's profiler (ExecuteNetwork -e), from "
    "ONNX Runtime (enable_profiling) and from LiteRT's benchmark_model (--enable_op_profiling=true). For a model, "
    "use armnb.load"
)
TRACE_START = re.compile(r'\s*(\[\s*\{\s*"|\{\s*"(traceEvents|metadata|displayTimeUnit)")')


def load_profile(
    path: PathLike,
    document: int = -1,
    network: Network | PathLike | None = None,
    warmup: int = 0,
    sizes: Sizes | None = None,
    machine: Machine | Profile | None = None,
) -> Profile:
    """Read a profile that armnb saved, or that Arm NN, ONNX Runtime or LiteRT's `benchmark_model` wrote.

    An Arm NN profile may be mixed with log lines. If a log holds several profiles, `document` picks one, by default the
    last. Figures that the file lacks are left missing. The first `warmup` inferences are treated as the warm-up.

    If you give the `network` that was profiled, and its `sizes`, the workloads get its layers' names, operations and
    bytes, which a roofline needs. The roofline's limits come from `machine`: a Machine, or any profile that armnb took
    on the same machine.
    """
    require_whole_number("warmup", warmup, 0)
    if not isinstance(machine, Machine | Profile | None):
        raise Error(
            f"machine must be a profile that armnb took on that machine, or its .machine, not {type(machine).__name__}"
        )
    trace = _read_file(as_path(path), document)
    with blaming(path):
        if network is not None and not len(trace.layers):
            trace = with_network(trace, network if isinstance(network, Network) else load(network), sizes)
        if machine is not None:
            if not len(trace.layers):
                raise Error("machine= needs the layers' operation counts; give network= too")
            trace = replace(trace, machine=machine.machine if isinstance(machine, Profile) else machine)
        return Profile(without_first_runs(trace, warmup) if warmup else trace)


def _read_file(file: Path, document: int) -> Trace:
    try:
        content = file.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {file}: {error.strerror}") from None
    with blaming(file):
        try:
            return _read(content, file.stem, document)
        except json.JSONDecodeError as error:
            is_cut = error.msg.startswith("Unterminated") or not re.search(r"[]}]", error.doc[error.pos :])
            fault = "cut short; copy all of it, after its program has ended" if is_cut else f"damaged ({error.msg})"
            raise FileError(f"at line {error.lineno}, the profile is {fault}") from None
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
            raise FileError(f"the profile is damaged ({type(error).__name__}: {error})") from None


def _read(data: bytes, name: str, document: int) -> Trace:
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    if not text.strip():
        raise FileError("it is empty")
    if TRACE_START.match(text):
        content = json.loads(text)
        if trace_events.is_ours(content):
            return trace_events.read_trace(content)
        if onnxruntime.is_theirs(content):
            return onnxruntime.read_trace(content, name)
    elif documents := armnn.documents(text):
        if document not in range(-len(documents), len(documents)):
            raise FileError(f"it holds the documents 0 to {len(documents) - 1}, not {document!r}")
        return armnn.read_trace(documents[document], name)
    elif benchmark_model.is_text(text):
        return benchmark_model.read_text(text, name)
    elif benchmark_model.may_be_proto(data):
        return benchmark_model.read_proto(data, name)
    raise FileError(NO_PROFILE)
