"""This module lowers normalizations in the way that exporters do, so that each runtime can fuse them again."""

import numpy as np

from armnb import layers
from armnb.formats.composed import along
from armnb.graph import Tensor
from armnb.layers.window import halves
from armnb.writers.base import Writer
from armnb.writers.rules import Results, Step, lowers


def _standardized(out: Writer, step: Step, axes: tuple[int, ...], center: bool) -> Tensor:
    x, mean = step.x, layers.Mean(axes, keep_dims=True)
    x = out.binary("Sub", x, out.add(mean, x)) if center else x
    variance = out.add(mean, out.binary("Mul", x, x))
    y = out.binary("Mul", x, out.unary("Rsqrt", out.binary("Add", variance, step.layer.epsilon)))
    for operation, parameter in zip(("Mul", "Add"), step.inputs[1:], strict=False):
        y = out.binary(operation, y, out.cast(parameter, y.dtype))
    return y


@lowers(layers.LayerNormalization)
def layer_normalization(out: Writer, step: Step) -> Results:
    rank = step.x.rank
    return _standardized(out, step, tuple(range(step.layer.axis % rank, rank)), step.layer.center)


@lowers(layers.InstanceNormalization)
def instance_normalization(out: Writer, step: Step) -> Results:
    return _standardized(out, step, tuple(range(1, step.x.rank - 1)), center=True)


@lowers(layers.BatchNormalization)
def batch_normalization(out: Writer, step: Step) -> Results:
    x, layer = step.x, step.layer
    mean, variance, beta, gamma = (out.cast(tensor, x.dtype) for tensor in step.inputs[1:])
    scale = out.binary("Div", gamma, out.unary("Sqrt", out.binary("Add", variance, layer.epsilon)))
    shift = out.binary("Sub", beta, out.binary("Mul", mean, scale))
    scaled = out.binary("Mul", x, along(out, scale, layer.axis, x.rank))
    return out.binary("Add", scaled, along(out, shift, layer.axis, x.rank))


@lowers(layers.L2Normalization)
def l2_normalization(out: Writer, step: Step) -> Results:
    x = step.x
    total = out.add(layers.Reduce("Sum", step.layer.axis, keep_dims=True), out.binary("Mul", x, x))
    least = max(step.layer.epsilon, float(np.finfo(x.dtype).tiny))
    return out.binary("Mul", x, out.unary("Rsqrt", out.binary("Maximum", total, least)))


@lowers(layers.Normalization)
def local_response(out: Writer, step: Step) -> Results:
    layer, x = step.layer, step.x
    sums = out.binary("Mul", x, x)
    for axis in (3,) if layer.channel == "Across" else (1, 2):
        padded = out.padded(sums, [halves(layer.size - 1, "same") if each == axis else (0, 0) for each in range(4)])
        sums, *others = (out.sliced(padded, axis, tap, tap + 1 - layer.size or None) for tap in range(layer.size))
        for other in others:
            sums = out.binary("Add", sums, other)
    return out.binary("Mul", x, out.binary("Power", out.scaled(sums, layer.alpha, layer.k), -layer.beta))
