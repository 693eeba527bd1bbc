"""This module builds convolutions and FullyConnected, and has the table of the methods that can compute them."""

import math

from armnb.backends.base import Workload
from armnb.backends.native import byte_winograd, depthwise, direct, gemm, wide_depthwise, winograd
from armnb.backends.native.kernels import ONE_CELL
from armnb.backends.native.methods import Problem, build_best
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import is_depthwise, unsupported_weights
from armnb.graph import Node
from armnb.layers import Convolution1d, Convolution2d, DepthwiseConvolution2d, FullyConnected
from armnb.layers.convolution import SlidingLayer
from armnb.layers.weighted import WeightedLayer

METHODS = (
    wide_depthwise.METHOD,
    depthwise.METHOD,
    winograd.method(4),
    winograd.method(2),
    byte_winograd.METHOD,
    direct.METHOD,
    gemm.METHOD,
)
"""The methods for a convolution, in order. The first that both can and should compute it is chosen."""


def _unsupported(layer: WeightedLayer, node: Node) -> str | None:
    if is_depthwise(layer, node):
        return depthwise.unsupported(layer, node)
    return unsupported_weights(layer, node, 2**31)


@builds(Convolution1d, Convolution2d, DepthwiseConvolution2d, unless=_unsupported)
def convolution(layer: SlidingLayer, request: Request) -> Workload:
    """Build a convolution with the first method of the table that suits it."""
    return build_best(METHODS, Problem.of(layer, request))


@builds(FullyConnected, unless=_unsupported)
def fully_connected(layer: FullyConnected, request: Request) -> Workload:
    """Build a dense layer as a convolution whose window is one cell."""
    rows = math.prod(request.output.sizes[:-1])
    return build_best([gemm.METHOD], Problem(layer, request, rows, ONE_CELL, ONE_CELL))
