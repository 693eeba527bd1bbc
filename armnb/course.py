"""Checks the course's exercises. Each check prints its verdict and a hint, and none raises."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from armnb import layertests
from armnb.backends import Backend
from armnb.cells import CellKernel
from armnb.graph import Array, Network
from armnb.profiling import Profile
from armnb.quantizing import quantization_report, quantize
from armnb.runtime import compile

Arguments = ParamSpec("Arguments")


def _check(find_fault: Callable[Arguments, str | None]) -> Callable[Arguments, None]:
    @wraps(find_fault)
    def check(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        try:
            fault = find_fault(*arguments, **options)
        except Exception as error:  # a first attempt may raise anything
            fault = f"{type(error).__name__}: {error}"
        print("✓ Correct." if fault is None else f"✗ Not yet: {fault}")

    return check


@_check
def check_share(profile: Profile, share: float | None) -> str | None:
    """Notebook 1: the convolutions' share of all executions' time."""
    totals = profile.summary("type").set_index("type").total_us
    if share is None or not 0 <= share <= 1:
        return "the answer is a number from 0 to 1."
    is_right = np.isclose(share, totals["Convolution2d"] / totals.sum(), rtol=1e-6)
    return None if is_right else "add up duration_us where the type is Convolution2d, and divide by the sum of all."


@_check
def check_residual_block(net: Network, weights: Array) -> str | None:
    """Notebook 2: relu(x + conv(x)), for 1x1 weights [out, 1, 1, in]."""
    x = np.random.default_rng(0).normal(size=net.inputs[0].sizes).astype(np.float32)
    result, convolved = compile(net)(x), x @ weights[:, 0, 0].T
    attempts = {
        None: np.maximum(x + convolved, 0),
        "that is the convolution alone. Add x to it, with ElementwiseBinary.": convolved,
        "the ReLu is missing.": x + convolved,
        "the ReLu belongs after the Add.": x + np.maximum(convolved, 0),
    }
    matches = (fault for fault, values in attempts.items() if np.allclose(result, values, atol=1e-4))
    return next(matches, "the result is not relu(x + conv(x)).")


@_check
def check_layer_tests(backend: Backend, pattern: str) -> str | None:
    """Notebook 3: the backend passes every layer test that matches."""
    for row in layertests.run(pattern, backend).query("status != 'passed'").itertuples():
        return f"{row.test} {'is unsupported' if row.status == 'unsupported' else 'fails'}: {row.reason}"
    return None


@_check
def check_unfolded(net: Network, layer: str, skip: Iterable[str]) -> str | None:
    """Notebook 4: with one pass turned off, the layer has a workload of its own."""
    skipped = list(skip)
    if layer not in set(compile(net, skip=skipped).workloads.layer):
        return f"{layer!r} is still part of another workload. Which row of the changes names it?"
    return None if len(skipped) == 1 else "that works, but one pass is enough."


@_check
def check_layers_of(profile: Profile, layers_of: Callable[[int], Iterable[str]]) -> str | None:
    """Notebook 5: from an execution's GUID to the names of its layers."""
    for execution in profile.timeline.entities.query("type == 'workload_execution'").itertuples():
        if (found := sorted(layers_of(execution.guid))) != sorted(execution.name.split("+")):
            return f"for the execution {execution.guid}, of {execution.name}, it gives {found}."
    return None


@_check
def check_batch(size: int, intensity: float, batch: int) -> str | None:
    """Notebook 6: the smallest batch at which a float32 dense layer without a bias reaches an intensity."""

    def reached(rows: int) -> float:
        return 2 * rows * size**2 / (4 * (size**2 + 2 * rows * size))

    if reached(batch) < intensity:
        return f"a batch of {batch} does only {reached(batch):.1f} operations for each byte."
    return "that is enough, but so is a smaller one." if reached(batch - 1) >= intensity else None


@_check
def check_kept(net: Network, samples: Array, keep: list[str], most_error: float) -> str | None:
    """Notebook 7: keeping these layers in float brings the error down, and the dense layer is still in int8."""
    report = quantization_report(net, quantize(net, samples, keep), samples, seconds=0)
    if max(report.output_errors.values()) > most_error:
        return f"the error is above {most_error:.0%}. Which layers write and read the tensor with the outlier?"
    return None if report.layers.set_index("layer")["dtype"]["dense"] == "int8" else "dense can stay in int8."


@_check
def check_neon_kernel(kernel: CellKernel) -> str | None:
    """Notebook 8: it passes its layer's tests, and uses NEON."""
    outcomes = {test: outcome for test, outcome in kernel.test().items() if outcome.status != "unsupported"}
    for test, outcome in outcomes.items():
        if outcome.status == "failed":
            return f"{test} fails: {outcome.reason}"
    if not outcomes:
        return "it takes no layer test; keep the signature as it was."
    return None if "vst1q_f32" in kernel.source else "the results are right. Now do four at a time, with NEON."


@_check
def check_cut(net: Network, part: Any) -> str | None:
    """Notebook 9: the part runs, and has all of the network's convolutions."""
    kinds = compile(part).workloads.type.tolist()
    wanted = net.summary().type.tolist().count("Convolution2d")
    return None if kinds.count("Convolution2d") == wanted else f"it runs, but the model has {wanted} convolutions."
