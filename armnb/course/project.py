"""This module checks each stage of the course's project, in which a student builds a backend for convolutions."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armnb import layertests
from armnb.backends import Backend
from armnb.cells import CellKernel
from armnb.course import ladder
from armnb.course.im2col import Im2colBackend
from armnb.course.kernels import NO_KERNEL, find_kernel, first_failure
from armnb.course.products import known_mistake, missing_technique
from armnb.course.verdicts import check, hint_for
from armnb.course.waiting import progress
from armnb.graph import Array, Network, Quantization
from armnb.layers import Convolution2d
from armnb.layertests import Case
from armnb.runtime import compile

NUMPY_STAGES = "loops", "im2col"
# Each pair has the shapes of an image and of its weights. These sizes leave a tail in every loop.
SHAPES = [((1, 3, 5, 1), (1, 1, 1, 1)), ((1, 5, 3, 3), (7, 3, 5, 3)), ((2, 3, 3, 7), (19, 3, 3, 7))]


@check
def check_stage(stage: str, backend: Backend | str, is_solution: bool = False) -> str | None:
    """Check a stage of the project. If the backend is right, time it and add its rung to the ladder.

    For the stages "loops" and "im2col", `backend` is a Backend. For "C", "NEON", "blocking" and "int8" it is the name
    of a `%%kernel` cell. The rung of a solution is shown only while the student has none for that stage.
    """
    if stage not in ladder.STAGES:
        return f"there is no stage {stage!r}; the stages are {', '.join(ladder.STAGES)}."
    ladder.remove_rung(stage, is_solution)
    dtype = "int8" if stage == "int8" else "float32"
    if stage in NUMPY_STAGES:
        steps = [partial(_failed_case, backend, dtype)]
    elif (kernel := find_kernel(backend)) is None:
        return NO_KERNEL
    else:
        backend, steps = Im2colBackend(kernel), [partial(_wrong_product, kernel, dtype)]
        if stage != "C":
            steps.append(partial(missing_technique, kernel, dtype, needs_tiles=stage == "blocking"))
    steps.append(partial(ladder.add_rung, stage, backend, is_solution))
    for step in progress(steps, "Checking and timing"):
        if hint := step():
            return hint
    return None


def _wrong_product(kernel: CellKernel, dtype: str) -> str | None:
    """Return a hint if a kernel gives a wrong result, either by itself or inside a convolution."""
    failure = first_failure(kernel) or _failed_case(Im2colBackend(kernel), dtype)
    mistake = known_mistake(kernel, dtype)
    if failure:
        return failure if mistake in failure else f"{failure.rstrip('.')}. {mistake}"
    # The layer tests allow an error of one step, which hides a wrong way of rounding.
    return f"some results are off by one. {mistake}" if mistake else None


def _failed_case(backend: Backend | str, dtype: str) -> str | None:
    """Return a hint about the first test of a convolution that the backend does not pass, or None if it passes all."""
    for case in _cases(is_quantized=dtype == "int8"):
        outcome = layertests.check(case, backend)
        if outcome.status != "passed":
            return f"{case.name} fails: {outcome.reason}. {_convolution_hint(case, outcome.actual)}".strip()
    return None


def _cases(is_quantized: bool) -> Iterator[Case]:
    """Yield the built-in layer test of a convolution, and then cases of awkward sizes that CpuRef computes."""
    yield layertests.case("Convolution2dInt8Test" if is_quantized else "Convolution2dTest")
    rng = np.random.default_rng(0)
    for image, filters in SHAPES:
        net = Network(f"the case with the input {list(image)} and the weights {list(filters)}")
        values, weights, bias = (rng.uniform(-1, 1, shape) for shape in (image, filters, filters[0]))
        if is_quantized:
            x = net.input("x", image, "int8", Quantization(0.008, -5))
            w = net.constant(weights, "w", "int8", Quantization(0.008))
            b = net.constant(bias, "b", "int32", Quantization(0.008**2))
            steps = Quantization(0.02, 9)  # so fine that some results have to be clipped
        else:
            x, w, b, steps = net.input("x", image), net.constant(weights), net.constant(bias), None
        net.output(net.add(Convolution2d(padding="same"), x, w, b, quantization=steps), "output")
        inputs = {"x": x.quantize(values)}
        yield Case(net.name, net, inputs, dict(compile(net, "CpuRef").run(inputs)), x.dtype.name)


def _convolution_hint(case: Case, actual: dict[str, Array]) -> str:
    """Name the mistake that gives a float convolution's wrong result, or return ""."""
    x, weights, bias = case.nodes[0].inputs
    if not actual or x.quantization or weights.value is None or bias.value is None:
        return ""

    def convolved(filters: Array, offsets: Array) -> Array:
        net = Network()
        operands = net.input("x", x.shape), net.constant(filters), net.constant(offsets)
        net.output(net.add(Convolution2d(padding="same"), *operands))
        return compile(net, "CpuRef")(case.inputs[x.name])

    w, b = weights.value, bias.value
    outputs, height, width, channels = w.shape
    channels_first = w.reshape(outputs, channels, height, width).transpose(0, 2, 3, 1)
    wrong_order = "A row has its channels first, but a filter is [height, width, channels]."
    mistakes = {
        "All results are 0, so the sums are still missing.": convolved(0 * w, 0 * b),
        "The results hold only the bias, so the sums are still missing.": convolved(0 * w, b),
        "The bias is missing.": convolved(w, 0 * b),
        "The filters are flipped. A network's convolution does not flip them.": convolved(w[:, ::-1, ::-1], b),
        wrong_order: convolved(channels_first, b),
        f"{wrong_order} That is the first of two mistakes.": convolved(channels_first, 0 * b),
    }
    return hint_for(next(iter(actual.values())), mistakes, "")
