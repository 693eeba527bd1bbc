"""This module judges the matrix product that a student writes in C for the course's project.

It recognizes common mistakes by their results, and finds out whether the kernel really uses NEON and register blocking.
"""

import re

import numpy as np

from armnb.cells import CellKernel
from armnb.course.verdicts import hint_for
from armnb.course.watching import LOADS, PRODUCTS, Usage, watch, why_unused
from armnb.errors import Error
from armnb.graph import Array, Network, Quantization
from armnb.layers import FullyConnected
from armnb.runtime import compile

X_STEPS, W_STEPS, Y_STEPS = Quantization(0.01, -5), Quantization(0.01), Quantization(0.0173, 9)
BIAS_STEPS = Quantization(0.01 * 0.01)
MULTIPLIER = 0.01 * 0.01 / 0.0173

# All the usual tiles and vectors divide these sizes, so a right kernel has no tails here.
ROWS, DEPTH, COLUMNS = 24, 512, 48
MOST_PRODUCTS_IN_A_CALL = {"float32": 4, "int8": 32}
MOST_USES_OF_A_LOAD = 4
VECTOR_MULTIPLY = re.compile(r"mulps|fmadd\d+ps|pmul|pmadd|\b[fs]?(?:mul|mla)l?2?(?:\s+v\d|\.\d)")  # x86 and Arm
LEAST_TILE = 4
# Equal results that are at most this many calls apart belong to one pass. A pass has at least DEPTH / 4 calls.
SAME_PASS = 64


def known_mistake(kernel: CellKernel, dtype: str) -> str:
    """Name the mistake that gives the kernel's results on a small product, or return "" if none is recognized."""
    rng = np.random.default_rng(0)
    x, w, bias = (rng.uniform(-1, 1, shape) for shape in [(5, 23), (7, 23), (7,)])
    net, inputs = _product(x, w, bias, dtype)
    try:
        result = compile(net, kernel, threads=1)(inputs["x"])
    except Error:
        return ""  # the layer tests report a crash, or a layer that the kernel declines
    if dtype == "int8":
        stored = (np.asarray(tensor.value) for tensor in net.nodes[-2].inputs[1:])
        return hint_for(result, _int8_mistakes(inputs["x"], *stored), "")
    return hint_for(result, _float_mistakes(x, w, bias), "")


def _float_mistakes(x: Array, w: Array, bias: Array) -> dict[str, Array]:
    """Return a hint for each common mistake in a float product, with the result that the mistake gives."""
    depth = x.shape[1]
    whole = depth - depth % 4
    tail = x[:, whole:] @ w[:, whole:].T
    right = x @ w.T + bias
    return {
        "The results hold only the bias, so the sums are still missing.": 0 * right + bias,
        "The bias is missing.": right - bias,
        "The bias is added in each of the four lanes. Add it only once.": right + 3 * bias,
        "Here w is [columns, depth], so a weight is w[c * depth + k].": x @ w.reshape(depth, -1) + bias,
        "Each product replaces the sum. Add it to the sum instead.": np.outer(x[:, -1], w[:, -1]),
        "The tail of the depth is missing. Add a plain loop for the last values of k.": right - tail,
        "Only the first lane reaches the result. Add up all four lanes with vaddvq_f32.": (
            x[:, :whole:4] @ w[:, :whole:4].T + tail + bias
        ),
    }


def _int8_mistakes(x: Array, w: Array, bias: Array) -> dict[str, Array]:
    """Return a hint for each common mistake in an int8 product, with the result that the mistake gives."""
    x, w, zero_point = x.astype(int), w.astype(int), Y_STEPS.zero_point
    whole = x.shape[1] - x.shape[1] % 8
    steps = ((x - X_STEPS.zero_point) @ w.T + bias) * MULTIPLIER
    tail = x[:, whole:] @ w[:, whole:].T * MULTIPLIER
    cut_off = "Converting to an integer cuts the fraction off. Round with lrintf"
    clipped = {
        "The output's zero point is missing.": np.rint(steps),
        f"{cut_off}, before you add the zero point.": np.trunc(steps + zero_point),
        f"{cut_off}.": np.trunc(steps) + zero_point,
        "The tail of the depth is missing. Add a plain loop for the last values of k.": (
            np.rint(steps - tail) + zero_point
        ),
    }
    wrapped = {
        "Large results wrap around. Clip them to the range from -128 to 127.": np.rint(steps) + zero_point,
        "The result still has to be rounded, moved by the zero point, and clipped.": np.trunc(steps),
    }
    mistakes = {hint: values.clip(-128, 127) for hint, values in clipped.items()}
    return mistakes | {hint: (values + 128) % 256 - 128 for hint, values in wrapped.items()}


def missing_technique(kernel: CellKernel, dtype: str, needs_tiles: bool) -> str | None:
    """Return a hint unless NEON does most of the kernel's multiplications, in tiles if `needs_tiles` is true."""
    # All rows are equal, and so are all filters. `_results_in_a_pass` relies on that.
    row, weights = np.random.default_rng(0).uniform(-0.3, 0.3, (2, DEPTH))
    net, inputs = _product(np.tile(row, (ROWS, 1)), np.tile(weights, (COLUMNS, 1)), np.zeros(COLUMNS), dtype)
    advice = "the results are right. Now multiply whole vectors, with NEON."
    calls_needed = ROWS * DEPTH * COLUMNS / MOST_PRODUCTS_IN_A_CALL[dtype]
    usage = watch(kernel, PRODUCTS, net, inputs)
    reason = why_unused(kernel, PRODUCTS, usage)
    if len(usage.results) == 0 and VECTOR_MULTIPLY.search(kernel.assembly()):
        # The kernel multiplies vectors with C's operator *, which cannot be watched. The loads of its operands can.
        usage = watch(kernel, LOADS, net, inputs)
        calls_needed /= MOST_USES_OF_A_LOAD
    if len(usage.results) < calls_needed / 2 or usage.reach < 0.5:
        return f"{advice} {reason}".strip()
    if needs_tiles and (size := _results_in_a_pass(usage)) < LEAST_TILE:
        return (
            f"the results are right, but each loop over the depth computes only {size} of them. Compute at least "
            f"{LEAST_TILE} results in the same loop, so that each vector that you load is used several times."
        )
    return None


def _results_in_a_pass(usage: Usage) -> int:
    """Return how many elements of the output the kernel computes in one pass along the depth.

    With equal rows and equal filters, every pass repeats the same intermediate results. So the number of passes is the
    number of separate times that an intermediate result appears.
    """
    passes = []
    for value in np.unique(usage.results)[:DEPTH]:
        gaps = np.diff(np.flatnonzero(usage.results == value))
        passes.append(1 + np.count_nonzero(gaps > SAME_PASS))
    return round(ROWS * COLUMNS / float(np.median(passes)))


def _product(x: Array, w: Array, bias: Array, dtype: str) -> tuple[Network, dict[str, Array]]:
    """Return a network that computes x @ w.T + bias in float32 or int8, and its input."""
    net = Network("product")
    if dtype == "int8":
        rows, steps = net.input("x", x.shape, "int8", X_STEPS), Y_STEPS
        constants = net.constant(w, "w", "int8", W_STEPS), net.constant(bias, "bias", "int32", BIAS_STEPS)
    else:
        rows, steps = net.input("x", x.shape), None
        constants = net.constant(w), net.constant(bias)
    net.output(net.add(FullyConnected(transpose_weights=True), rows, *constants, quantization=steps))
    return net, {"x": rows.quantize(x)}
