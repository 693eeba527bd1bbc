"""This module checks the exercises in which a student builds, optimizes, quantizes or cuts a network."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from armnb.course.verdicts import check, hint_for, is_same
from armnb.graph import Array, Network
from armnb.layers.checks import items
from armnb.quantizing import quantization_report, quantize
from armnb.runtime import compile


@check
def check_residual_block(net: Network, weights: Array) -> str | None:
    """Check that a network computes relu(x + conv(x)), for 1x1 weights of the shape [out, 1, 1, in]."""
    if len(net.outputs) != 1:
        return f"the block needs one output, and has {len(net.outputs)}."
    x = np.random.default_rng(0).normal(size=net.inputs[0].sizes).astype(np.float32)
    result, convolved = compile(net)(x), x @ weights[:, 0, 0].T
    mistakes = {
        "the output is the convolution alone. Add x to it, and give the last tensor to `output`.": convolved,
        "the ReLu is missing.": x + convolved,
        "the Add is missing.": np.maximum(convolved, 0),
        "the ReLu belongs after the Add.": x + np.maximum(convolved, 0),
        "you have added the convolution to itself. One operand of the Add is x.": np.maximum(2 * convolved, 0),
    }
    if is_same(result, np.maximum(x + convolved, 0)):
        return None
    return hint_for(result, mistakes, "the result is not relu(x + conv(x)).")


@check
def check_unfolded(net: Network, layer: str, skip: Iterable[str]) -> str | None:
    """Check that turning off one pass gives a layer a workload of its own. `skip` is a name or a list of names."""
    # The exercise is about folding. A layer that is not folded could still be fused with an elementwise chain.
    skipped = set(items(skip)) - {"fuse_elementwise"}
    if layer not in set(compile(net, skip=[*skipped, "fuse_elementwise"]).workloads.layer):
        return f"{layer!r} is still part of another workload. Look at the changes above, and see which pass folded it."
    return None if len(skipped) == 1 else "that works, but one pass is enough."


@check
def check_kept(net: Network, samples: Array, keep: list[str], most_error: float) -> str | None:
    """Check that keeping some layers in float brings the error down, while the dense layer stays in int8."""
    with warnings.catch_warnings(action="ignore"):  # the hint below says the same as quantize's warning
        report = quantization_report(net, quantize(net, samples, keep), samples, seconds=0)
    if max(report.output_errors.values()) > most_error:
        return f"the error is above {most_error:.0%}. Keep both the layer that writes the outlier and its reader."
    return None if report.layers.set_index("layer")["dtype"]["dense"] == "int8" else "dense can stay in int8."


@check
def check_cut(net: Network, part: Any) -> str | None:
    """Check that a part of a network runs, and that it has all of the network's convolutions."""
    if not isinstance(part, Network):
        return "the answer is a Network, which `extract` returns."
    if missing := [node.name for node in part.nodes if node.layer.type == "StandIn"]:
        return f"the part still has {missing[0]}, which armnb cannot run. End it one layer earlier."
    found = compile(part).workloads.type.tolist().count("Convolution2d")
    wanted = net.summary().type.tolist().count("Convolution2d")
    return None if found == wanted else f"the part runs, but it has only {found} of the {wanted} convolutions."
