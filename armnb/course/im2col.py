"""This module has a backend that computes convolutions with the matrix product that a student wrote in C."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnb.backends import Backend, Workload
from armnb.backends.store import WeightStore
from armnb.graph import Array, Network, Node
from armnb.layers import Convolution2d, FullyConnected
from armnb.runtime import compile


class Im2colBackend(Backend):
    """This backend runs a convolution as im2col in numpy, followed by a matrix product on another backend.

    `product` is a backend for `FullyConnected(transpose_weights=True)`, usually made by a `%%kernel` cell. The
    convolution must have a stride of 1, "same" padding, windows of odd sizes, and constant weights and bias.
    """

    def __init__(self, product: Backend) -> None:
        self.product = product

    @property
    def name(self) -> str:
        return self.product.name

    def declines(self, node: Node) -> str | None:
        if node.layer != Convolution2d(padding="same") or len(node.inputs) != 3:
            return "it has only Convolution2d(padding='same') with a bias"
        _, weights, bias = node.inputs
        if weights.value is None or bias.value is None or not all(size % 2 for size in weights.sizes[1:3]):
            return "it needs constant weights and bias, and a window of odd height and width"
        return self.product.declines(_as_product(node).nodes[-2])

    def workload(self, nodes: Sequence[Node], cache: WeightStore) -> Workload:
        (node,) = nodes
        model = compile(_as_product(node), self.product, threads=1)
        (x, weights, _), shape = node.inputs, node.output.sizes
        zero = x.quantize(0.0)  # in a quantized tensor, zero is stored as the zero point

        def convolve(operands: Sequence[Array]) -> list[Array]:
            return [model(_im2col(operands[0], weights.sizes[1], weights.sizes[2], zero)).reshape(shape)]

        return Workload((node,), model.workloads.kernel[0], node.inputs, function=convolve)


def _im2col(x: Array, height: int, width: int, zero: Array) -> Array:
    """Return a matrix with a row for each pixel, which holds the pixel's window."""
    batch, rows, columns, channels = x.shape
    padded = np.full((batch, rows + height - 1, columns + width - 1, channels), zero, x.dtype)
    padded[:, height // 2 : height // 2 + rows, width // 2 : width // 2 + columns] = x
    windows = sliding_window_view(padded, (height, width), axis=(1, 2))
    return windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, height * width * channels)


def _as_product(node: Node) -> Network:
    """Return a network of one dense layer, which computes a convolution from the rows that im2col makes."""
    (x, weights, bias), net = node.inputs, Network(node.name)
    assert weights.value is not None
    assert bias.value is not None
    matrix = weights.value.reshape(len(weights.value), -1)
    operands = (
        net.input("windows", (x.size // x.sizes[3], matrix.shape[1]), x.dtype, x.quantization),
        net.constant(matrix, "weights", weights.dtype, weights.quantization),
        net.constant(bias.value, "bias", bias.dtype, bias.quantization),
    )
    net.output(net.add(FullyConnected(transpose_weights=True), *operands, quantization=node.output.quantization))
    return net
