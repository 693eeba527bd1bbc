"""This module has `quantize`, which makes the quantized form of a float network."""

import warnings
from collections.abc import Iterable
from fnmatch import fnmatchcase
from numbers import Real

from armnb.backends import CpuAcc
from armnb.errors import Error, InputError, did_you_mean
from armnb.graph import Array, Network, Node
from armnb.layers import FullyConnected
from armnb.layers.checks import items
from armnb.optimizer import optimize
from armnb.quantizing.calibration import Samples, calibrate, read_samples
from armnb.quantizing.rewrite import Rewrite
from armnb.quantizing.weights import with_quantized_weights

MODES = "static", "dynamic", "int4"


def quantize(
    net: Network,
    samples: Samples | None = None,
    keep: str | Iterable[str] = (),
    percentile: float = 100,
    mode: str = "static",
) -> Network:
    """Return a quantized Network with the same float inputs and outputs.

    Batch normalization and similar layers are first folded into the weights. There are three modes:

    - "static" runs everything that it can in int8, and learns each tensor's range from `samples`, a list of real
      inputs. It suits convolutional networks. A `percentile` such as 99.99 clips each tensor's rarest values, to give
      the others finer steps. It warns if a few outliers leave the other values almost no steps.
    - "dynamic" keeps the dense layers' weights in int8, and rounds their inputs during each run. It suits transformers.
    - "int4" does the same with 4-bit weights in blocks of 32. It suits language models, which are bound by memory.

    `keep` lists the layers that stay in float, by name, by type, or by a pattern such as "*attention*".
    """
    if not isinstance(net, Network) or not net.outputs:
        raise Error("quantize takes a Network with an output, from armnb.load or built by hand")
    if mode not in MODES:
        raise Error(f"mode must be one of {', '.join(map(repr, MODES))}, not {mode!r}")
    if not isinstance(percentile, Real) or not 50 < percentile <= 100:
        raise Error(f"percentile must be above 50 and at most 100, not {percentile!r}")
    folded = optimize(net).after
    kept = _kept(net, folded, items(keep))
    if mode != "static":
        quantized, count = with_quantized_weights(folded, mode, kept)
        if not count and not keep:
            raise Error(f"{net.name} has no float32 dense layer or embedding to quantize; try mode='static'")
        return quantized
    if samples is None:
        raise InputError("mode='static' needs samples, a list of real inputs; mode='dynamic' and 'int4' need none")
    return _in_int8(net, folded, read_samples(net, samples), kept, percentile)


def _in_int8(net: Network, folded: Network, arrays: list[list[Array]], wished: set[str], percentile: float) -> Network:
    found, kept = calibrate(folded, arrays, percentile), set(wished)
    shapes = {tensor.name: array.shape for tensor, array in zip(folded.inputs, arrays[0], strict=True)}
    native = CpuAcc()
    while True:
        rewrite = Rewrite(folded, found.ranges, kept)
        # A layer that would fall back to numpy in int8 is faster in float.
        sized = rewrite.network.specialized(shapes).nodes
        if not (slow := {node.name for node in sized if node.name in rewrite.quantized and native.declines(node)}):
            break
        kept |= slow
    if not rewrite.quantized and not wished:
        raise Error(f"{net.name} has no float32 layer that can run in int8; is it quantized already?")
    in_int8 = [node for node in folded.nodes if node.name in rewrite.quantized]
    outlier = found.outlier({tensor.name for node in in_int8 for tensor in (*node.inputs, *node.outputs)})
    dense = [node for node in in_int8 if isinstance(node.layer, FullyConnected)]
    around_dense = {tensor.name for node in dense for tensor in (node.inputs[0], node.output)}
    if warning := outlier or found.coarseness(around_dense):
        warnings.warn(warning, stacklevel=3)
    return rewrite.network


def _kept(net: Network, folded: Network, wishes: tuple[str, ...]) -> set[str]:
    known = {name for node in (*net.nodes, *folded.nodes) for name in _names_of(node)}
    chosen: set[str] = set()
    for wish in wishes:
        matching = {name for name in known if isinstance(wish, str) and (name == wish or fnmatchcase(name, wish))}
        if not matching:
            hint = did_you_mean(wish, known, "net.summary() lists them")
            raise Error(f"there is no layer or type {wish!r} to keep in float; {hint}")
        chosen |= matching
    return {node.name for node in folded.nodes if not chosen.isdisjoint(_names_of(node))}


def _names_of(node: Node) -> set[str]:
    """Return every name by which `keep` can refer to a layer."""
    return {
        node.name,
        node.layer.type,
        *node.members,
        *([node.origin.module] if node.origin and node.origin.module else []),
    }
