"""`quantize`."""

import warnings
from collections.abc import Iterable
from numbers import Real

from armnb.backends import CpuAcc
from armnb.errors import Error, did_you_mean
from armnb.graph import Network
from armnb.layers.checks import items
from armnb.optimizer import optimize
from armnb.quantizing.calibration import Samples, calibrate, read_samples
from armnb.quantizing.rewrite import Rewrite


def quantize(net: Network, samples: Samples, keep: str | Iterable[str] = (), percentile: float = 100) -> Network:
    """An int8 Network with the same float inputs and outputs. `samples` is a list of real inputs.

    Batch normalization and its kin are folded first. `keep` names layers, or types of layer, that stay in float.
    A `percentile` such as 99.99 clips each tensor's rarest values, to give the others finer steps. It warns if a
    few outliers leave the other values almost no steps.
    """
    if not isinstance(net, Network) or not net.outputs:
        raise Error("quantize takes a Network with an output, from armnb.load or built by hand")
    if not isinstance(percentile, Real) or not 50 < percentile <= 100:
        raise Error(f"percentile is above 50 and at most 100, not {percentile!r}")
    folded, arrays = optimize(net).after, read_samples(net, samples)
    kept, found = _kept(net, folded, items(keep)), calibrate(folded, arrays, percentile)
    shapes = {tensor.name: array.shape for tensor, array in zip(folded.inputs, arrays[0], strict=True)}
    native = CpuAcc()
    while True:
        rewrite = Rewrite(folded, found.ranges, kept)
        # A layer that would fall back to numpy in int8 is better off in float.
        sized = rewrite.network.specialized(shapes).nodes
        if not (slow := {node.name for node in sized if node.name in rewrite.quantized and native.declines(node)}):
            break
        kept |= slow
    if not rewrite.quantized and not keep:
        raise Error(f"{net.name} has no float32 layer that can run in int8; is it quantized already?")
    in_int8 = [node for node in folded.nodes if node.name in rewrite.quantized]
    if warning := found.outlier({tensor.name for node in in_int8 for tensor in (*node.inputs, *node.outputs)}):
        warnings.warn(warning, stacklevel=2)
    return rewrite.network


def _kept(net: Network, folded: Network, wishes: tuple[str, ...]) -> set[str]:
    known = {name for node in (*net.nodes, *folded.nodes) for name in (node.name, node.layer.type)}
    for wish in wishes:
        if not isinstance(wish, str) or wish not in known:
            hint = did_you_mean(wish, known, "net.summary() lists them")
            raise Error(f"there is no layer or type {wish!r} to keep in float; {hint}")
    return {node.name for node in folded.nodes if {node.name, node.layer.type, *node.members} & set(wishes)}
