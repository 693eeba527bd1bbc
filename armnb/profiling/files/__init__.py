"""Profiles in files: armnb's own, Arm NN's and ONNX Runtime's."""

import json
import re

from armnb.errors import FileError, blaming
from armnb.files import PathLike, as_path
from armnb.profiling.files import armnn, onnxruntime, trace_events
from armnb.profiling.profile import Profile
from armnb.profiling.trace import Trace

NO_PROFILE = (
    "it is no profile; armnb reads those from Profile.save, from Arm NN's profiler (ExecuteNetwork -e) and from "
    "ONNX Runtime (enable_profiling). For a model, use armnb.load"
)
TRACE_START = re.compile(r'\s*(\[\s*\{\s*"|\{\s*"(traceEvents|metadata|displayTimeUnit)")')


def load_profile(path: PathLike, document: int = -1) -> Profile:
    """Read a profile that armnb saved, or that Arm NN or ONNX Runtime wrote. What a file lacks is left missing.

    Arm NN's may stand among log lines. If a log holds several, `document` picks one: by default the last.
    """
    file = as_path(path)
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise FileError(f"cannot read {file}: {error.strerror}") from None
    with blaming(file):
        try:
            return Profile(_read(text, file.stem, document))
        except json.JSONDecodeError as error:
            is_cut = error.msg.startswith("Unterminated") or not re.search(r"[]}]", error.doc[error.pos :])
            fault = "cut short; copy all of it, after its program has ended" if is_cut else f"damaged ({error.msg})"
            raise FileError(f"at line {error.lineno}, the profile is {fault}") from None
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
            raise FileError(f"the profile is damaged ({type(error).__name__}: {error})") from None


def _read(text: str, name: str, document: int) -> Trace:
    if not text.strip():
        raise FileError("it is empty, and no profile")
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
    raise FileError(NO_PROFILE)
