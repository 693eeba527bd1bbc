"""Makes a network's fixed input dimensions free."""

from dataclasses import replace

import numpy as np

import armnb
from armnb.layers import Input, Variable


def with_free_dimensions(net, seed):
    """Free a seeded choice of the inputs' dimensions. Equal sizes may get one name. Any that a layer refuses stay."""
    rng = np.random.default_rng(seed)
    for share in 0.8, 0.5, 0.3, 0.3:
        try:
            return _rebuilt(net, rng, share)
        except armnb.GraphError:
            continue
    return net


def _rebuilt(net, rng, share):
    result, tensors = armnb.Network(net.name), {}
    for node in net.nodes:
        layer = node.layer
        if isinstance(layer, Input) and not isinstance(layer, Variable):
            shape = [(f"n{dim}", None)[rng.integers(2)] if rng.random() < share else dim for dim in layer.info.shape]
            layer = replace(layer, info=layer.info.reshaped(tuple(shape)))
        copy = result.attach_like(node, layer, [tensors[tensor] for tensor in node.inputs])
        tensors.update(zip(node.outputs, copy.outputs, strict=True))
    return result
