"""This module runs cases on one backend at a time, without fallback and without the optimizer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Literal

import numpy as np

from armnb.backends import Backend, BackendSpec, as_backends
from armnb.graph import Array, Tensor
from armnb.layertests import catalog
from armnb.layertests.catalog import Case
from armnb.layertests.errors import allowance, distances
from armnb.optimizer import PASSES
from armnb.runtime import compile

if TYPE_CHECKING:
    import pandas as pd

Backends = BackendSpec | Sequence[BackendSpec]
Row = tuple[str, str, str, float, str, str, str]
BOTH = ("CpuAcc", "CpuRef")


@dataclass(frozen=True)
class Outcome:
    """An Outcome is the result of one layer test on one backend.

    `reason` says why the backend declined the case, or which values were wrong. For a quantized output, `max_error` is
    in steps.
    """

    status: Literal["passed", "failed", "unsupported"]
    max_error: float = math.nan
    reason: str = ""
    actual: dict[str, Array] = field(default_factory=dict, repr=False)


def check(case: Case | str, backend: BackendSpec = "CpuAcc") -> Outcome:
    """Run one case on one backend."""
    case, alone = case if isinstance(case, Case) else catalog.case(case), as_backends(backend)[0]
    try:
        if reason := _declined(case, alone):
            return Outcome("unsupported", reason=reason)
        actual = compile(case.network, alone, skip=PASSES).run(case.inputs)
    except Exception as error:  # a backend under test may do anything, and the other cases should still run
        return Outcome("failed", reason=f"{type(error).__name__}: {error}")

    worst, mismatches = 0.0, []
    for tensor in case.network.outputs:
        ours, expected = actual[tensor.name], case.expected[tensor.name]
        worst = max(worst, distances(ours, expected).max(initial=0))
        wrong = np.argwhere(np.atleast_1d(is_wrong(case, tensor, ours)))
        if len(wrong):
            at = tuple(wrong[0].tolist())[: expected.ndim]
            where = f"{tensor.name}{list(at)} is {ours[at]!s}, not {expected[at]!s}"
            mismatches.append(f"{where}; {len(wrong)} of {expected.size} values are wrong")
    return Outcome("failed" if mismatches else "passed", float(worst), ". ".join(mismatches), dict(actual))


def is_wrong(case: Case, output: Tensor, actual: Array) -> Array:
    """Return, for each element, whether it is further from the expected value than the case allows."""
    expected = case.expected[output.name]
    return distances(actual, expected) > (allowance(output, expected) if case.tolerance is None else case.tolerance)


def _declined(case: Case, backend: Backend) -> str | None:
    reasons = (backend.declines(node) for node in case.nodes)
    return next((str(reason) or "it gives no reason" for reason in reasons if reason is not None), None)


def _matching(pattern: str) -> list[Case]:
    if not (found := catalog.names(pattern)):
        raise catalog.no_such_case(pattern)
    return [catalog.case(name) for name in found]


def run(pattern: str = "*", backends: Backends = BOTH) -> "pd.DataFrame":
    """Return a frame with a row for each matching case on each backend: `test`, `backend`, `status` and `max_error`.

    The status is "passed", "failed" or "unsupported"; `reason` explains the last two.
    """
    pairs = product(_matching(pattern), by_label(backends).items())
    return as_frame([result_row(case, backend, label) for case, (label, backend) in pairs])


def by_label(backends: Backends) -> dict[str, Backend]:
    """Return the backends by their names.

    Where several share a name, the later ones are labelled "Name #2" and so on.
    """
    labelled: dict[str, Backend] = {}
    for backend in as_backends(backends):
        label, number = backend.name, 1
        while label in labelled:
            number += 1
            label = f"{backend.name} #{number}"
        labelled[label] = backend
    return labelled


def result_row(case: Case, backend: Backend, label: str) -> Row:
    outcome = check(case, backend)
    return case.name, label, outcome.status, outcome.max_error, case.layer, case.dtype, outcome.reason


def as_frame(rows: Sequence[Row]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=["test", "backend", "status", "max_error", "layer", "dtype", "reason"])


def support(pattern: str = "*", backends: Backends = BOTH) -> "pd.DataFrame":
    """Return a frame that says which layers and data types each backend supports, without running anything.

    For each `layer`, `dtype` and `backend`, `takes` says whether the backend accepts "all", "some" or "none" of the
    cases. `reasons` says why it declines the others.
    """
    import pandas as pd

    answers: dict[tuple[str, str, str], list[str | None]] = {}
    for case, (label, backend) in product(_matching(pattern), by_label(backends).items()):
        answers.setdefault((case.layer, case.dtype, label), []).append(_declined(case, backend))
    rows = [
        (*key, "none" if all(said) else "some" if any(said) else "all", tuple(dict.fromkeys(filter(None, said))))
        for key, said in sorted(answers.items())
    ]
    return pd.DataFrame(rows, columns=["layer", "dtype", "backend", "takes", "reasons"])
