"""This module has the layer tests of layers on floats whose weights stay in 8 bits or fewer."""

from collections.abc import Callable

import numpy as np

from armnb import layers
from armnb.graph import Array
from armnb.layers.quantized_weights import InputRounding
from armnb.layertests.cases.define import Data, at, define, grid, plain, quarters

ROWS, WIDTH, BLOCK = 5, 40, 16
X = quarters(3, WIDTH, low=-3, high=4) * [[1], [0.25], [0.5]] + 1 / 64
BIAS = quarters(ROWS, seed=1)
INDICES = [[4, 0], [-2, 1]]


def _stored_weights(bits: int, block: int) -> tuple[list[Data], Array]:
    """Return the weights, scales and zero points, and the real matrix that they stand for."""
    blocks, per_byte = -(-WIDTH // block), 8 // bits
    codes = grid((ROWS, WIDTH), lambda row, column: (37 * row + 11 * column + column**2 // 3) % 2**bits)
    scales = grid((ROWS, blocks), lambda row, number: 2.0 ** (1 - bits - (row + number) % 3))
    zero_points = grid((ROWS, blocks), lambda row, number: 2 ** (bits - 1) + (row + 2 * number) % 3 - 1)
    packed = sum(codes[:, place::per_byte] * 2 ** (bits * place) for place in range(per_byte))
    real = grid(codes.shape, lambda i, k: scales[i, k // block] * (codes[i, k] - zero_points[i, k // block]))
    return [plain(packed, "uint8", True), plain(scales, "float32", True), plain(zero_points, "uint8", True)], real


def in_256_steps(values: Array) -> Array:
    low, high = min(values.min(), 0), max(values.max(), 0)
    step = (high - low) / 255
    zero = round(-low / step)
    return (np.clip(np.rint(values / step) + zero, 0, 255) - zero) * step


def _in_signed_steps(values: Array) -> Array:
    step = abs(values).max() / 127
    return np.rint(values / step) * step


ROUNDED: dict[InputRounding, Callable[[Array], Array]] = {
    "Float": lambda x: x,
    "Tensor": in_256_steps,
    "Row": lambda x: np.array([in_256_steps(row) for row in x]),
    "Block": lambda x: np.array([np.hstack([_in_signed_steps(part) for part in np.split(row, [16, 32])]) for row in x]),
}


def _dense(bits: int, block: int, rounding: InputRounding) -> None:
    constants, real = _stored_weights(bits, block)
    define(
        f"QuantizedFullyConnected{bits}Bits{rounding}Rounding",
        layers.QuantizedFullyConnected(WIDTH, bits, block, rounding),
        [X, *constants, plain(BIAS, "float32", True)],
        lambda x, *others: ROUNDED[rounding](x) @ real.T + BIAS,
        ["float32"],
    )


def _gather(bits: int) -> None:
    (weights, *tables), real = _stored_weights(bits, BLOCK)
    layer, operands = layers.QuantizedGather(WIDTH, bits, BLOCK), [weights, plain(INDICES), *tables]
    define(f"QuantizedGather{bits}Bits", layer, operands, lambda *operands: real[np.array(INDICES)], ["float32"])


def _convolution(name: str, stride: int, padding: int, dilation: int) -> None:
    images = quarters(2, 5, 6, 8, low=-3, high=4) * np.reshape([1, 0.25], (2, 1, 1, 1)) + 1 / 64
    weights = grid((ROWS, 3, 2, 8), lambda out, y, x, c: (37 * out + 59 * y + 23 * x + 11 * c**2) % 255 - 127)
    scales = [2.0 ** (-6 - out % 3) for out in range(ROWS)]

    def formula(x: Array, *others: Array) -> Array:
        rounded = np.array([in_256_steps(image) for image in x])

        def element(n: int, row: int, column: int, out: int) -> float:
            top, left = row * stride - padding, column * stride - padding
            cells = np.ndindex(weights.shape[1:])
            terms = (
                at(rounded, n, top + y * dilation, left + x * dilation, c) * weights[out, y, x, c] for y, x, c in cells
            )
            return sum(terms) * scales[out] + BIAS[out]

        height, width = (
            (size + 2 * padding - (taps - 1) * dilation - 1) // stride + 1 for size, taps in ((5, 3), (6, 2))
        )
        return grid((2, height, width, ROWS), element)

    constants = plain(weights, "int8", True), plain(scales, "float32", True), plain(BIAS, "float32", True)
    layer = layers.QuantizedConvolution2d(stride, padding, dilation)
    define(f"QuantizedConvolution2d{name}", layer, [images, *constants], formula, ["float32"])


_convolution("", stride=1, padding=0, dilation=1)
_convolution("StridedAndPadded", stride=2, padding=1, dilation=1)
_convolution("Dilated", stride=1, padding=2, dilation=2)
_dense(8, BLOCK, "Float")
_dense(8, WIDTH, "Tensor")
_dense(8, WIDTH, "Row")
_dense(4, BLOCK, "Float")
_dense(4, BLOCK, "Row")
_dense(4, BLOCK, "Block")
_dense(2, BLOCK, "Block")
_gather(8)
_gather(4)
_gather(2)
