"""This pass turns a Pad into the padding of the window that reads it."""

import math
from dataclasses import replace
from typing import Any

from armnb.graph import Tensor, shapes
from armnb.layers import Activation, Pad, Transpose, TransposeConvolution2d
from armnb.layers.convolution import SlidingLayer
from armnb.layers.pooling import PoolingLayer
from armnb.optimizer.editor import Editor

Pairs = list[tuple[int, int]]


def fold_padding(graph: Editor) -> None:
    """Make a Pad the padding of the convolution or pooling that reads it, where that gives the same values."""
    for node in graph.walk(SlidingLayer | PoolingLayer):
        layer: Any = node.layer
        x = node.inputs[0]
        turn = graph.layer_of(x, Transpose) if graph.is_private(x) else None  # at the edge of an NCHW model
        padded = graph.source(x) if turn else x
        pad = graph.layer_of(padded, Pad)
        if not pad or pad.mode != "Constant" or isinstance(layer, TransposeConvolution2d):
            continue
        source, own = graph.source(padded), _own_padding(layer, node.inputs)
        batch, *added, channels = [pad.pairs[axis] for axis in turn.permutation] if turn else pad.pairs
        if own is None or (batch, channels) != ((0, 0), (0, 0)) or 0 in source.shape or not source.same_encoding(x):
            continue
        total = [(a + c, b + d) for (a, b), (c, d) in zip(own, added, strict=True)]
        if isinstance(layer, PoolingLayer):
            if not _pools_alike(graph, layer, pad, source, own, total):
                continue
            layer = replace(layer, padding_method="IgnoreValue")
        elif pad.value != 0:
            continue
        graph.record([graph.producer(padded), node], "the Pad became the window's own padding")
        chain = [graph.producer(padded), node] if graph.is_private(padded) else [node]
        source = graph.add(turn, [source], graph.producer(x).name) if turn else source
        graph.merge(chain, node, replace(layer, padding=tuple(total)), [source, *node.inputs[1:]])


def _own_padding(layer: Any, operands: tuple[Tensor, ...]) -> Pairs | None:
    if not isinstance(layer.padding, str):
        return list(layer.padding)
    if layer.padding == "valid":
        return [(0, 0)] * layer.dimensions
    if not shapes.is_fixed(operands[0].shape):
        return None
    window = layer.window(operands[isinstance(layer, SlidingLayer)].sizes)
    return [(sweep.before, sweep.after) for sweep in window.sweeps(operands[0].sizes)]


def _pools_alike(graph: Editor, layer: Any, pad: Pad, source: Tensor, own: Pairs, total: Pairs) -> bool:
    """Return whether the Pad can become the pooling's padding.

    Pooling ignores its own padding, so the Pad's value must not be able to change the result.
    """
    if layer.size is None or layer.rounding == "Ceiling" or max(layer.dilation) > 1:
        return False
    if layer.algorithm != "Max":
        return pad.value == 0 and (layer.padding_method == "IgnoreValue" or not any(map(any, own)))
    clamp = graph.layer_of(source, Activation)
    least = clamp.bounds[0] if clamp and clamp.bounds else -math.inf
    return pad.value <= least and all(max(pair) < size for pair, size in zip(total, layer.size, strict=True))
