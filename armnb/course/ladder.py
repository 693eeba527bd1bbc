"""The ladder is the chart of the course's project. It has a rung for the speed of each stage that the student passed.

The stages lie in several notebooks, so their rungs are kept in a small file in the notebooks' folder.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from armnb import examples
from armnb.backends import Backend, CpuAcc
from armnb.backends.native.cpu import cpu
from armnb.display.figures import OTHER_COLOUR, PALETTE, axes, finished, name_rows
from armnb.files import replacing
from armnb.graph import Network, Quantization, Tensor
from armnb.layers import Convolution2d
from armnb.layers.weighted import sum_scales
from armnb.profiling import Profile
from armnb.runtime import compile

FILE = Path("ladder.json")
STAGES = {
    "loops": "1. numpy loops",
    "im2col": "2. im2col, with numpy's product",
    "C": "3. plain C",
    "NEON": "4. NEON",
    "blocking": "5. register blocking",
    "int8": "6. int8",
}
IMAGES = 16
MEASURING_US = 300_000
MOST_RUNS = 30


def add_rung(stage: str, backend: Backend | str, is_solution: bool) -> str | None:
    """Time the digit classifier's convolutions on `backend`, and save the rate. Return a hint if the backend fails."""
    net = _int8_classifier() if stage == "int8" else examples.digits()
    images = examples.digit_images()[0][:IMAGES]
    model = compile(net, [backend, "CpuAcc"], threads=1)
    for row in model.workloads.query("type == 'Convolution2d' and backend == 'CpuAcc'").itertuples():
        return f"your backend declines the classifier's layer {row.layer}. {row.reason}"
    if (model(images).argmax(axis=1) != compile(net)(images).argmax(axis=1)).any():
        return "your backend passes the layer tests, but the digit classifier gives other answers than on CpuAcc."
    first = model.profile(images, runs=1, warmup=0)
    runs = min(int(MEASURING_US / first.latency_us), MOST_RUNS)
    profile = model.profile(images, runs, warmup=0) if runs > 1 else first
    rung = {"gops": _rate(profile), "translated": profile.is_translated, "busy": profile.is_busy, "cpu": cpu().name}
    _write(_read() | {_key(stage, is_solution): rung})
    print(f"The classifier's convolutions run at {rung['gops']:.3f} billion operations a second.")
    return None


def remove_rung(stage: str, is_solution: bool) -> None:
    """Forget a stage's rate, so that the chart never shows the speed of code that has since become wrong."""
    rungs = _read()
    if rungs.pop(_key(stage, is_solution), None):
        _write(rungs)


def plot_ladder() -> Figure:
    """Return the chart of the project: the rate of each stage so far, beside CpuAcc and the limit of one core."""
    rungs, rows = _read(), []
    for stage, label in STAGES.items():
        own = rungs.get(_key(stage, is_solution=False))
        rung = own or rungs.get(_key(stage, is_solution=True))
        if rung is None:
            rows.append((label, np.nan, OTHER_COLOUR, ""))
            continue
        notes = {"the solution": not own, "NEON translated": rung["translated"], "busy machine": rung["busy"]}
        remark = ", ".join(note for note, applies in notes.items() if applies)
        rows.append((label, rung["gops"], PALETTE[0] if own else OTHER_COLOUR, remark))

    images = examples.digit_images()[0][:IMAGES]
    for label, net in ("CpuAcc, float32", examples.digits()), ("CpuAcc, int8", _int8_classifier()):
        # Winograd's method would skip some of the operations that every other rung does.
        profile = compile(net, CpuAcc(winograd=False), threads=1).profile(images)
        rows.append((label, _rate(profile), PALETTE[1], "busy machine" * profile.is_busy))
    assert profile.machine
    rows += [(f"this core's limit, {dtype}", profile.machine.gops(dtype), "0.2", "") for dtype in ("float32", "int8")]
    return _draw(rows, any(rung["translated"] for rung in rungs.values()))


def _draw(rows: list[tuple[str, float, str, str]], is_translated: bool) -> Figure:
    labels, rates, colours, _ = zip(*rows, strict=True)
    ax, left = axes(None, 4), min(0.1, np.nanmin(rates) / 2)
    ax.barh(range(len(rows)), rates, color=colours)
    for position, (_, rate, _, remark) in enumerate(rows):
        text = "not yet" if np.isnan(rate) else f"{rate:.3g}" + f"  ({remark})" * bool(remark)
        ax.text(left if np.isnan(rate) else rate, position, f" {text}", va="center", fontsize=9)
    name_rows(ax, range(len(rows)), labels)
    ax.set(xscale="log", xlim=(left, 10 * np.nanmax(rates)), ylim=(len(rows) - 0.4, -0.6))
    note = "\nNEON is translated for this CPU, so those rungs say nothing about Arm" * is_translated
    ax.set_xlabel(f"billions of operations a second, on one core (numpy's product may use more){note}")
    ax.xaxis.set_major_formatter("{x:g}")
    return finished(ax, f"Your backend on the digit classifier's convolutions, for {IMAGES} images")


def _rate(profile: Profile) -> float:
    """Return the convolutions' billions of operations a second."""
    convolutions = profile.workloads.query("type == 'Convolution2d'")
    return float(convolutions.operations.sum() / convolutions.median_us.sum() / 1e3)


def _int8_classifier() -> Network:
    """Return the int8 digit classifier with one scale for all weights of a convolution, as a cell's kernel needs."""
    net, tensors = Network("digits_int8"), dict[Tensor, Tensor]()
    for node in examples.digits("int8").nodes:
        operands = [tensors[tensor] for tensor in node.inputs]
        if isinstance(node.layer, Convolution2d):
            weights, bias = (tensor.dequantize(np.asarray(tensor.value)) for tensor in node.inputs[1:])
            operands[1] = net.constant(weights, None, "int8", Quantization(np.abs(weights).max() / 127))
            operands[2] = net.constant(bias, None, "int32", Quantization(sum_scales(*operands[:2]).item()))
        tensors.update(zip(node.outputs, net.attach_like(node, node.layer, operands).outputs, strict=True))
    return net


def _key(stage: str, is_solution: bool) -> str:
    return f"{stage}, solution" if is_solution else stage


def _read() -> dict[str, dict[str, Any]]:
    """Return the rungs that were measured on this kind of CPU. A missing or damaged file counts as empty."""
    try:
        return {key: rung for key, rung in json.loads(FILE.read_bytes()).items() if rung["cpu"] == cpu().name}
    except (OSError, ValueError, AttributeError, KeyError, TypeError):
        return {}


def _write(rungs: dict[str, dict[str, Any]]) -> None:
    with replacing(FILE) as file:
        file.write(json.dumps(rungs, indent=1).encode())
