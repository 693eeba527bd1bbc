"""This module has the cell magic `%%kernel`, which compiles a cell's C and tests it."""

import keyword
import re
import shlex
from collections import Counter
from typing import Any

from IPython.core.error import UsageError

from armnb import backends, layers
from armnb.cells.backend import CellKernel, Target
from armnb.editing.forms import kinds, palette
from armnb.errors import Error, did_you_mean
from armnb.graph import Layer

LINE = re.compile(r"\s*(\w+)\s+(\w[\w.]*(?:\(.*\))?)((?:\s+-\S+)*)\s*")
USAGE = "write `%%kernel NAME LAYER [compiler flags]`, such as `%%kernel NeonAbs Abs`"
MOST_FAILURES = 3


def register(shell: Any) -> None:
    def kernel(line: str, cell: str) -> None:
        """%%kernel NAME LAYER [compiler flags]: compile the cell's C as a backend for a layer, and test it.

        LAYER is a family's member (Abs), a type (FullyConnected), or a layer with its parameters (Softmax(beta=2)).
        The cell defines, for example, `void kernel(const float *x, float *y, size_t count)`. The backend is then the
        variable NAME, and can be given by that name too: `armnb.compile(net, ["NAME", "CpuAcc"])`.
        """
        try:
            print(report(define(line, cell, shell.user_ns)))
        except Error as error:
            raise UsageError(str(error)) from None  # IPython shows these without a traceback

    shell.register_magic_function(kernel, "cell")


def define(line: str, cell: str, variables: dict[str, Any]) -> CellKernel:
    if not (found := LINE.fullmatch(line)) or not found[1].isidentifier() or keyword.iskeyword(found[1]):
        raise Error(USAGE)
    name, target = found[1], _target(found[2], variables)
    # If this version does not compile, the one before must not pass for it.
    backends.unregister(name)
    if isinstance(variables.get(name), CellKernel):
        del variables[name]
    if name in variables:
        raise Error(f"{name} is already a variable of another kind; choose another name for the kernel")
    kernel = CellKernel(name, target, cell, shlex.split(found[3]))
    backends.register(kernel)
    variables[name] = kernel
    return kernel


def _target(text: str, variables: dict[str, Any]) -> Target:
    known = {word.lower(): word for kind, variant, _ in palette() for word in (kind, variant) if word}
    if text.lower() in known:
        return known[text.lower()]
    try:
        target = eval(text, {"layers": layers} | kinds() | variables)
    except Exception as error:
        raise Error(f"{text} is no layer; {did_you_mean(text, known.values(), str(error))}") from None
    if not (isinstance(target, Layer) or (isinstance(target, type) and issubclass(target, Layer))):
        raise Error(f"{text} is no layer; {USAGE}")
    return target


def report(kernel: CellKernel) -> str:
    outcomes = kernel.test()
    counts = Counter(outcome.status for outcome in outcomes.values())
    others = f"{counts['failed']} failed, {counts['unsupported']} unsupported"
    lines = [f"{kernel.name} in its layer tests: {counts['passed']} passed, {others}."]
    telling = "failed" if counts["failed"] else None if counts["passed"] else "unsupported"
    tests: dict[str, str] = {}
    for test, outcome in outcomes.items():
        if outcome.status == telling and not outcome.reason.startswith("in "):  # that repeats an earlier crash
            tests.setdefault(outcome.reason, test)
    lines += [f"  {test}: {reason}" for reason, test in tests.items()][:MOST_FAILURES]
    if not outcomes:
        lines.append("  No layer test has this layer; armnb.layertests.register adds one.")
    translation = ", with NEON translated by SIMDe: its times say nothing about Arm" if kernel.is_translated else ""
    return "\n".join(filter(None, [kernel.warnings, *lines, f"Compiled for {kernel.isa}{translation}."]))
