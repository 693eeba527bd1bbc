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
    """Add the cell magic `%%kernel` to an IPython shell."""

    def kernel(line: str, cell: str) -> None:
        """%%kernel NAME LAYER [compiler flags]: compile the cell's C as a backend for a layer, and test it.

        LAYER is a variant such as Abs, a type such as FullyConnected, or a layer such as Softmax(beta=2). The cell
        must define a function such as `void kernel(const float *x, float *y, size_t count)`. The backend is stored in
        the variable NAME. You can also choose it by name: `armnb.compile(net, ["NAME", "CpuAcc"])`.
        """
        try:
            print(report(define(line, cell, shell.user_ns)))
        except Error as error:
            raise UsageError(str(error)) from None  # IPython shows these without a traceback

    shell.register_magic_function(kernel, "cell")


def define(line: str, cell: str, variables: dict[str, Any]) -> CellKernel:
    """Compile a `%%kernel` cell, register its backend, and store the backend in the notebook's variables."""
    if not (found := LINE.fullmatch(line)) or not found[1].isidentifier() or keyword.iskeyword(found[1]):
        raise Error(USAGE)
    name, target = found[1], _target(found[2], variables)
    # Remove the old kernel first. If the new source does not compile, the old kernel must not run in its place.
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
    """Return the layers that LAYER stands for, in the first line of a `%%kernel` cell."""
    known = {word.lower(): word for kind, variant, _ in palette() for word in (kind, variant) if word}
    if text.lower() in known:
        return known[text.lower()]
    try:
        target = eval(text, {"layers": layers} | kinds() | variables)
    except Exception as error:
        raise Error(f"{text} is not a layer; {did_you_mean(text, known.values(), str(error))}") from None
    if not (isinstance(target, Layer) or (isinstance(target, type) and issubclass(target, Layer))):
        raise Error(f"{text} is not a layer; {USAGE}")
    return target


def report(kernel: CellKernel) -> str:
    """Run a kernel's layer tests, and return the text that its cell prints."""
    outcomes = kernel.test()
    counts = Counter(outcome.status for outcome in outcomes.values())
    others = f"{counts['failed']} failed, {counts['unsupported']} unsupported"
    lines = [f"{kernel.name} in its layer tests: {counts['passed']} passed, {others}."]
    telling = "failed" if counts["failed"] else None if counts["passed"] else "unsupported"
    tests: dict[str, str] = {}
    for test, outcome in outcomes.items():
        if outcome.status == telling and not outcome.reason.startswith("in "):  # "in ..." repeats an earlier crash
            tests.setdefault(outcome.reason, test)
    lines += [f"  {test}: {reason}" for reason, test in tests.items()][:MOST_FAILURES]
    if not outcomes:
        lines.append("  No layer test has this layer; armnb.layertests.register adds one.")
    translation = ", with NEON translated by SIMDe: its times say nothing about Arm" if kernel.is_translated else ""
    return "\n".join(filter(None, [kernel.warnings, *lines, f"Compiled for {kernel.isa}{translation}."]))
