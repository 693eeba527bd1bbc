"""This module checks a student's backend or C kernel with the layer tests, and measures a kernel that passes."""

import numpy as np

from armnb import backends, layertests
from armnb.backends import Backend
from armnb.backends.reference import CpuRef
from armnb.cells import CellKernel
from armnb.cells.sizes import can_resize, case_of
from armnb.course.verdicts import check, hint_for
from armnb.course.waiting import progress
from armnb.course.watching import ARITHMETIC, LOADS, watch, why_unused
from armnb.graph import Array, Network, Node
from armnb.layertests import Case
from armnb.runtime import compile

NO_KERNEL = "there is no such kernel. Run its %%kernel cell, and fix any errors that the compiler reports there."
WATCHED_LENGTH = 1024  # so long that even a much unrolled loop leaves only a small tail


@check
def check_layer_tests(backend: Backend, pattern: str) -> str | None:
    """Check that a backend passes every layer test whose name matches the pattern."""
    for name in layertests.names(pattern):
        case = layertests.case(name)
        outcome = layertests.check(case, backend)
        if outcome.status == "unsupported":
            return f"{name} is unsupported: {outcome.reason}"
        if outcome.status == "failed":
            return f"{name} fails: {outcome.reason}. {_quantization_hint(case, outcome.actual)}".strip()
    return None if layertests.names(pattern) else f"no layer test matches {pattern!r}."


def _quantization_hint(case: Case, actual: dict[str, Array]) -> str:
    """Return a hint if a comparison's result shows that its quantized operands were misread, and otherwise ""."""
    node = case.nodes[0]
    if not actual or node.layer.type != "Comparison" or not all(tensor.quantization for tensor in node.inputs):
        return ""
    readings: dict[str, list[Array]] = {}
    for tensor in node.inputs:
        assert tensor.quantization
        stored, scale = case.inputs[tensor.name], tensor.quantization.scales()
        wrapped = stored - np.array(tensor.quantization.zero_point, stored.dtype)
        for hint, values in {
            "You compare the stored bytes. Compare the real values that they stand for.": stored,
            f"Subtracting the zero point wraps around in {tensor.dtype}. Convert to float first.": wrapped * scale,
            "The zero points are missing.": stored * scale,
            "The scales are missing.": tensor.steps(stored),
        }.items():
            readings.setdefault(hint, []).append(values)
    mistakes = {hint: _in_float(node, operands) for hint, operands in readings.items()}
    return hint_for(next(iter(actual.values())), mistakes, "")


def _in_float(node: Node, operands: list[Array]) -> Array:
    """Return the layer's result for operands that are taken as real values."""
    net = Network()
    net.output(net.add(node.layer, *(net.input(f"x{i}", x.shape) for i, x in enumerate(operands))))
    return compile(net, CpuRef)(*(x.astype(np.float32) for x in operands))


def find_kernel(kernel: Backend | str | None) -> CellKernel | None:
    """Return the kernel, which may be given by its name. Return None if its cell has not compiled."""
    found = backends.registered(kernel) if isinstance(kernel, str) else kernel
    return found if isinstance(found, CellKernel) else None


def first_failure(kernel: CellKernel) -> str | None:
    """Return why a kernel does not pass its layer tests, or None if it passes."""
    outcomes = {test: outcome for test, outcome in kernel.test().items() if outcome.status != "unsupported"}
    for test, outcome in outcomes.items():
        if outcome.status == "failed":
            return f"{test} fails: {outcome.reason.removeprefix(f'in {test}, ')}"
    return None if outcomes else "the kernel takes no layer test. Keep the function's parameters as they were."


@check
def check_neon_kernel(kernel: CellKernel | str) -> str | None:
    """Check that a kernel passes its layer's tests, and that NEON intrinsics compute most of its results."""
    if (found := find_kernel(kernel)) is None:
        return NO_KERNEL
    for step in progress([first_failure, _missing_neon], "Checking"):
        if hint := step(found):
            return hint
    return None


def _missing_neon(kernel: CellKernel) -> str | None:
    """Return a hint unless NEON intrinsics compute at least half of the results. The kernel must pass its tests."""
    case = layertests.case(next(test for test, outcome in kernel.test().items() if outcome.status == "passed"))
    if can_resize(case):
        case = case_of(case, np.arange(WATCHED_LENGTH) % case.nodes[0].output.size)
    usage = watch(kernel, ARITHMETIC, case.network, case.inputs)
    if usage.reach >= 0.5:
        return None
    advice = "the results are right. Now compute four at a time, with an intrinsic such as vmaxq_f32."
    reason = why_unused(kernel, ARITHMETIC, usage)
    if not reason and len((loads := watch(kernel, LOADS, case.network, case.inputs)).results) == 0:
        reason = why_unused(kernel, LOADS, loads)
    return f"{advice} {reason}".strip()


def measure(backend: str, net: Network, rates: dict[str, float]) -> None:
    """Time a network of one layer on the named backend. Print the rate, and store it in the dictionary `rates`.

    A kernel that fails its layer tests gets no rate, because a wrong result can be computed at any speed.
    """
    for label in backend, f"{backend}\n(translated)":
        rates.pop(label, None)
    if backend not in ("CpuAcc", "CpuRef"):
        kernel = find_kernel(backend)
        if failure := NO_KERNEL if kernel is None else first_failure(kernel):
            print(f"No rate: {failure}")
            return
    profile = compile(net, backend, threads=1).profile()
    rates[backend + "\n(translated)" * profile.is_translated] = rate = profile.workloads.gops[0]
    print(f"{rate:.3f} billion operations a second")
