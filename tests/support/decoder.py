"""A small decoder with a cache and a mask, and the same in numpy."""

import numpy as np

import armnb
from armnb import layers

WIDTH, BETA = 80, 0.75
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (WIDTH, WIDTH)).astype(np.float32)


def decoder(blocks=1):
    net = armnb.Network("decoder")
    x, cache = net.input("x", ("batch", "sequence", WIDTH)), net.input("cache", ("batch", "past", WIDTH))
    mask = net.add(layers.ExpandDims(1), net.input("mask", ("batch", "total")))
    keys = net.add(layers.Concat(1), cache, x)
    net.output(keys, "present")
    for block in range(blocks):
        queries = net.add(layers.FullyConnected(keep_dims=True), x, net.constant(WEIGHTS), name=f"query_{block}")
        scores = net.add(layers.BatchMatMul(transpose_y=True), queries, keys, name="<scores>" if block == 0 else None)
        # With a beta, the three layers stay apart and do not become one Attention.
        shares = net.add(layers.Softmax(BETA), net.add(layers.ElementwiseBinary("Add"), scores, mask))
        x = net.add(layers.BatchMatMul(), shares, keys)
    net.output(x, "y")
    return net


def decoder_inputs(batch, past, new):
    rng = np.random.default_rng([batch, past, new])
    sizes = {"x": (batch, new, WIDTH), "cache": (batch, past, WIDTH), "mask": (batch, past + new)}
    return {name: rng.normal(size=shape).astype(np.float32) for name, shape in sizes.items()}


def expected_outputs(inputs):
    """For one block."""
    keys = np.concatenate([inputs["cache"], inputs["x"]], axis=1).astype(float)
    shares = np.exp(BETA * (inputs["x"] @ WEIGHTS @ keys.swapaxes(1, 2) + inputs["mask"][:, None]))
    return {"present": keys, "y": shares / shares.sum(axis=2, keepdims=True) @ keys}
