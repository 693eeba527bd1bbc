"""This module checks a student's backend or C kernel with the layer tests, and measures a kernel that passes."""

import re

import numpy as np

from armnb import backends, layertests
from armnb.backends import Backend
from armnb.backends.reference import CpuRef
from armnb.cells import CellKernel
from armnb.cells.signature import COMMENT
from armnb.course.verdicts import check, hint_for
from armnb.graph import Array, Network, Node
from armnb.layertests import Case
from armnb.runtime import compile

NO_KERNEL = "there is no such kernel. Run its %%kernel cell, and fix any errors that the compiler reports there."
STRING_OR_DISABLED = re.compile(r'"[^"\n]*"|#\s*if\s+0\b.*?#\s*(?:else|endif)', re.DOTALL)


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
    """Name the mistake in reading a comparison's quantized operands that gives the wrong result, or return ""."""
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
    """Return the kernel itself or the kernel of that name, or None if its cell has not compiled."""
    found = backends.registered(kernel) if isinstance(kernel, str) else kernel
    return found if isinstance(found, CellKernel) else None


def first_failure(kernel: CellKernel) -> str | None:
    """Return why a kernel does not pass its layer tests, or None if it passes."""
    outcomes = {test: outcome for test, outcome in kernel.test().items() if outcome.status != "unsupported"}
    for test, outcome in outcomes.items():
        if outcome.status == "failed":
            return f"{test} fails: {outcome.reason}"
    return None if outcomes else "the kernel takes no layer test. Keep the function's parameters as they were."


def live_code(kernel: CellKernel) -> str:
    """Return a kernel's source without its comments, its strings, and what `#if 0` turns off."""
    return STRING_OR_DISABLED.sub(" ", COMMENT.sub(" ", kernel.source))


@check
def check_neon_kernel(kernel: CellKernel | str) -> str | None:
    """Check that a kernel passes its layer's tests, and that it loads and stores its values with NEON."""
    if (found := find_kernel(kernel)) is None:
        return NO_KERNEL
    if failure := first_failure(found):
        return failure
    if re.search(r"\bvld\dq_\w+\s*\(", live_code(found)) and re.search(r"\bvst\dq_\w+\s*\(", live_code(found)):
        return None
    remark = " An intrinsic in a comment does not run." * ("vst1q" in found.source and "vst1q" not in live_code(found))
    return f"the results are right. Now do four at a time, with vld1q_f32 and vst1q_f32.{remark}"


def measure(backend: str, net: Network, rates: dict[str, float]) -> None:
    """Time a network of one layer on the backend of this name. Print the rate, and keep it in `rates`.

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
