"""This module checks the exercises in which a student writes a small function.

Each check calls the student's function. It compares the result with the right result, and with the results of common
mistakes.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from armnb.course.verdicts import check, hint_for, is_same

Function = Callable[..., Any]


def _judge(result: Any, right: Any, mistakes: Mapping[str, Any], tolerance: float = 1e-4) -> str | None:
    """Return None for the right result. Otherwise name the mistake, or else show the first wrong element."""
    if result is None:
        return "your function returns None. Make it return its result."
    if is_same(result, right, tolerance):
        return None
    if np.shape(result) != np.shape(right):
        difference = f"the result has the shape {np.shape(result)}, but should have {np.shape(right)}."
    elif np.ndim(right) == 0:
        difference = f"for the check's example your function gives {result}, but should give {right}."
    else:
        at = tuple(np.argwhere(~np.isclose(result, right, tolerance, tolerance))[0].tolist())
        difference = f"the result at {list(at)} is {np.asarray(result)[at]:.4g}, but should be {right[at]:.4g}."
    return hint_for(result, mistakes, difference, tolerance)


def _slowest(function: Function) -> str | None:
    times = {"disturbed": [1, 1, 1, 2, 90], "steady": [5, 5, 6, 6, 6], "quick": [1, 1, 1, 1, 1]}
    rows = [(run, name, float(times[name][run])) for run in range(5) for name in times]
    result = function(pd.DataFrame(rows, columns=["inference", "workload", "duration_us"]))
    mistakes = {
        "one disturbed run has misled you, as it misleads a mean, a sum and a maximum. Use the median.": "disturbed",
        "that is the fastest workload.": "quick",
        "that is the time. Return the workload's name, which idxmax gives.": 6,
    }
    return _judge(result, "steady", mistakes)


def _fold(function: Function) -> str | None:
    rng = np.random.default_rng(0)
    weights, (bias, mean, sigma, gamma, beta) = rng.normal(size=(3, 2, 2, 3)), rng.uniform(0.5, 2, (5, 3))
    result = function(*(array.copy() for array in (weights, bias, mean, sigma, gamma, beta)))
    if not isinstance(result, tuple | list) or len(result) != 2:
        return "return two arrays: the new weights and the new bias."
    factor = gamma / sigma
    in_weights = {
        "the weights are unchanged. Multiply each filter by its gamma / sigma.": weights,
        "the factor runs along the input channels. Use factor[:, None, None, None] for the outputs.": weights * factor,
    }
    in_bias = {
        "the weights are right, but the bias is unchanged.": bias,
        "the new bias lacks beta.": factor * (bias - mean),
        "the new bias lacks the convolution's own bias.": beta - factor * mean,
        "the old bias and the mean must be multiplied by gamma / sigma too.": bias - mean + beta,
    }
    hint = _judge(result[0], weights * factor[:, None, None, None], in_weights)
    return hint or _judge(result[1], factor * (bias - mean) + beta, in_bias)


def _amdahl(function: Function) -> str | None:
    mistakes = {
        "that is the new time. The speed-up is the old time divided by the new one.": 0.4,
        "that is the speed-up if all of the work is shared.": 4,
        "`serial` is the share that stays on one thread. You have divided that share among the threads.": 1 / 0.85,
    }
    return _judge(function(0.2, 4), 2.5, mistakes) or _judge(function(0.5, 2), 4 / 3, {})


def _quantize(function: Function) -> str | None:
    x, scale, zero_point = np.array([-9, -1.04, -0.04, 0, 0.29, 1.03, 9]), 0.05, -20
    result, steps = function(x.copy(), scale, zero_point), np.rint(x / scale)
    unclipped = steps + zero_point
    mistakes = {
        "values outside the range have wrapped around. Clip before converting to int8.": (unclipped + 128) % 256 - 128,
        "values outside the range must be clipped, to -128 and 127.": unclipped,
        "converting to int8 cuts the fraction off. Round first.": np.trunc(x / scale + zero_point).clip(-128, 127),
        "the zero point is missing.": steps.clip(-128, 127),
        "add the zero point; you have subtracted it.": (steps - zero_point).clip(-128, 127),
        "clip after adding the zero point, not before.": (steps.clip(-128, 127) + zero_point + 128) % 256 - 128,
    }
    hint = _judge(result, unclipped.clip(-128, 127), mistakes)
    return hint or (None if np.asarray(result).dtype == np.int8 else "the values are right. Return them as int8.")


def _prepare(function: Function) -> str | None:
    photo = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    result, planes = function(photo.copy()), photo.transpose(2, 0, 1)[None].astype(np.float32)
    mistakes = {
        "reshape only relabels the memory, which scrambles the pixels. Use transpose.": photo.reshape(planes.shape)
        / 255,
        "the layout is right, but the values still run to 255.": planes,
        "the height and the width are swapped. The order of the axes is (2, 0, 1).": planes.swapaxes(2, 3) / 255,
        "the batch axis is missing. Add it with [None].": planes[0] / 255,
        "the channels are still last.": photo[None] / 255,
    }
    return _judge(result, planes / 255, mistakes)


def _pack(function: Function) -> str | None:
    matrix = np.arange(1.0, 31).reshape(6, 5)
    filled = np.pad(matrix, [(0, 2), (0, 0)])
    right = filled.reshape(2, 4, 5).transpose(0, 2, 1)
    mistakes = {
        "each panel is still [columns, depth]. Swap the last two axes.": filled.reshape(2, 4, 5),
        "reshape alone moves no value. Reshape to [panels, columns, depth], and transpose.": filled.reshape(2, 5, 4),
        "the last filters are lost. Add filters of zeros until they fill a whole panel.": right[:1],
    }
    hint = _judge(function(matrix.copy(), 4), right, mistakes)
    exact = matrix.reshape(2, 3, 5).transpose(0, 2, 1)
    spare = {"the filters already fill their panels, so add no zeros.": np.pad(exact, [(0, 1), (0, 0), (0, 0)])}
    return hint or _judge(function(matrix.copy(), 3), exact, spare)


def _token_limit(function: Function) -> str | None:
    mistakes = {
        "you have divided by the number of weights. Divide by their bytes.": 20,
        "you have divided by the bits of the weights. A byte has 8 bits.": 5,
        "that is the time for one token, in seconds. Return tokens for each second.": 0.025,
        "a gigabyte is 1e9 bytes.": 40e-9,
    }
    return _judge(function(1e9, 4, 20), 40, mistakes, 1e-9) or _judge(function(5e8, 32, 10), 5, {})


def _agreement(function: Function) -> str | None:
    a = np.array([[0.9, 0.1, 0], [0.2, 0.7, 0.1], [0.1, 0.1, 0.8], [0.5, 0.4, 0.1], [0.1, 0.6, 0.3]])
    b = np.array([[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.4, 0.5, 0.1], [0.2, 0.5, 0.3]])
    mistakes = {
        "that compares the probabilities, which rounding always changes. Compare the likeliest digits.": (
            a == b
        ).mean(),
        "that is the number of images. Return their share, from 0 to 1.": 4,
        "take the argmax of each row, with axis=1.": 1,
        "that is the share on which they disagree.": 0.2,
    }
    return _judge(function(a, b), 0.8, mistakes)


EXERCISES = {
    "slowest": _slowest,
    "fold": _fold,
    "amdahl": _amdahl,
    "quantize": _quantize,
    "prepare": _prepare,
    "pack": _pack,
    "token limit": _token_limit,
    "agreement": _agreement,
}


@check
def check_function(exercise: str, function: Function) -> str | None:
    """Check a function that a student wrote. `exercise` is the name that the notebook gives."""
    return EXERCISES[exercise](function)
