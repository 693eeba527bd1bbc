"""This module has layers that compute on floats, but store their weights in 8, 4 or 2 bits.

The weights are a matrix of bytes. 4-bit and 2-bit weights are unsigned, and several share a byte, with the first weight
in the lowest bits. Each row is divided into blocks, and each block has a scale and a zero point. The operands `scales`
and `zero_points` are [rows, blocks], and either axis may be 1 to use the same values for all. A weight stands for
`scale * (stored - zero_point)`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Array, Layer, TensorInfo, dtypes, shapes
from armnb.layers import checks
from armnb.layers.window import Extents, Padding, Window, as_padding, image_axes

InputRounding = Literal["Float", "Tensor", "Row", "Block"]


def pack_bits(codes: Array, bits: int) -> Array:
    """Pack rows of unsigned integers, each `bits` bits wide, into rows of bytes."""
    per_byte = 8 // bits
    padded = np.pad(codes.astype(np.uint8, copy=False), [(0, 0), (0, -codes.shape[1] % per_byte)])
    return np.bitwise_or.reduce([padded[:, place::per_byte] << place * bits for place in range(per_byte)])


def unpack_bits(packed: Array, bits: int, width: int) -> Array:
    """Unpack the first `width` integers, each `bits` bits wide, from each row of bytes."""
    if bits == 8:
        return packed[:, :width]
    codes = np.empty((len(packed), packed.shape[1] * 8 // bits), np.uint8)
    for place in range(8 // bits):
        codes[:, place :: 8 // bits] = packed >> place * bits & 2**bits - 1
    return codes[:, :width]


@dataclass(frozen=True)
class QuantizedWeightsLayer(Layer):
    """This is the base of the layers whose weights stay quantized.

    Each row of the weights has `width` values of `bits` bits. A row is divided into blocks of `block_size` values, or
    is a single block if `block_size` is None.
    """

    width: int
    bits: int = 8
    block_size: int | None = None

    def __post_init__(self) -> None:
        block_size = None if self.block_size is None else checks.integer("block_size", self.block_size, 1)
        self._set(
            width=checks.integer("width", self.width, 1), bits=checks.integer("bits", self.bits), block_size=block_size
        )
        if self.bits not in (2, 4, 8):
            raise GraphError(f"bits must be 2, 4 or 8, not {self.bits}")

    @property
    def block_width(self) -> int:
        """Return the number of weights that share a scale. The last block of a row may have fewer."""
        return min(self.block_size or self.width, self.width)

    @property
    def blocks(self) -> int:
        """Return the number of blocks in a row."""
        return -(-self.width // self.block_width)

    def for_each_weight(self, table: Array) -> Array:
        """Expand a table of scales or zero points so that it broadcasts against the unpacked weights."""
        return table if table.shape[1] == 1 else table.repeat(self.block_width, axis=1)[:, : self.width]

    def dequantized(self, weights: Array, scales: Array, zero_points: Array) -> Array:
        """Return the float32 values that the weights stand for."""
        steps = unpack_bits(weights, self.bits, self.width).astype(np.float32) - self.for_each_weight(zero_points)
        return steps * self.for_each_weight(scales)

    def _rows(self, weights: TensorInfo, scales: TensorInfo, zero_points: TensorInfo) -> shapes.Dim:
        """Check the three operands, and return the number of rows."""
        checks.require_shape("the weights", weights, (None, -(-self.width * self.bits // 8)))
        types = ("uint8", "int8") if self.bits == 8 else ("uint8",)
        if (
            weights.dtype not in types
            or zero_points.dtype != weights.dtype
            or weights.quantization
            or zero_points.quantization
        ):
            raise GraphError(
                f"weights and zero points must both be plain {' or '.join(types)}, not {weights} and {zero_points}"
            )
        if scales.dtype != "float32":
            raise GraphError(f"the scales must be float32, not {scales}")
        rows = weights.shape[0]
        for name, table in ("scales", scales), ("zero points", zero_points):
            if table.rank != 2 or table.shape[0] not in (1, rows) or table.shape[1] not in (1, self.blocks):
                raise GraphError(f"the {name} must be [{rows} or 1, {self.blocks} or 1], not {table}")
        return rows


@dataclass(frozen=True)
class QuantizedFullyConnected(QuantizedWeightsLayer):
    """This layer computes x @ weights.T + bias, for a float x [..., width] and quantized weights with a row for each
    output channel.

    `rounding` says whether x is first rounded to 8 bits, so that the product runs on integers:

    - "Float": x is not rounded.
    - "Tensor" or "Row": x is rounded to 256 levels that cover 0 and the values of the whole tensor, or of each row.
    - "Block": each block of a row is rounded to the levels -127 to 127, where 127 is its largest magnitude.

    A NaN or an infinity in x turns all values that share its scale into NaN.
    """

    rounding: InputRounding = "Float"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(rounding=checks.choice("rounding", self.rounding, InputRounding))

    def infer(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        scales: TensorInfo,
        zero_points: TensorInfo,
        bias: TensorInfo | None = None,
    ) -> TensorInfo:
        channels = self._rows(weights, scales, zero_points)
        if not dtypes.is_float(x.dtype) or not x.rank or shapes.conflict(x.shape[-1], self.width):
            raise GraphError(f"the input must be floats in rows of {self.width}, not {x}")
        if bias is not None and (not dtypes.is_float(bias.dtype) or bias.shape != (channels,)):
            raise GraphError(f"the bias must be {channels} floats, one for each output channel, not {bias}")
        return TensorInfo((*x.shape[:-1], channels), x.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 2 * outputs[0].size * self.width


@dataclass(frozen=True)
class QuantizedGather(QuantizedWeightsLayer):
    """This layer gives the float32 rows of a quantized table that `indices` pick, as for an embedding.

    Indices follow Gather's rules.
    """

    def infer(
        self, weights: TensorInfo, indices: TensorInfo, scales: TensorInfo, zero_points: TensorInfo
    ) -> TensorInfo:
        self._rows(weights, scales, zero_points)
        checks.require_indices(indices)
        return TensorInfo((*indices.shape, self.width), np.dtype("float32"))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return outputs[0].size


@dataclass(frozen=True)
class QuantizedConvolution2d(Layer):
    """This layer convolves float NHWC images with int8 weights [out, height, width, in], on integers.

    The weights stand for `scales[out] * weights`. Each image of the batch is first rounded to 256 steps that span 0 and
    the image's values, and an image that holds a NaN or an infinity gives NaN. TFLite calls this dynamic-range
    quantization. The parameters are those of Convolution2d.
    """

    stride: Extents = 1
    padding: Padding = "valid"
    dilation: Extents = 1

    def __post_init__(self) -> None:
        stride, dilation = checks.pair("stride", self.stride), checks.pair("dilation", self.dilation)
        self._set(stride=stride, padding=as_padding(self.padding), dilation=dilation)

    def window(self, weights: tuple[int, ...]) -> Window:
        """Return the layer's window, for weights of this shape."""
        return Window(weights[1:3], self.stride, self.dilation, self.padding)

    def infer(
        self, x: TensorInfo, weights: TensorInfo, scales: TensorInfo, bias: TensorInfo | None = None
    ) -> TensorInfo:
        checks.require_rank("the input", x, *image_axes(2))
        checks.require_rank("the weights", weights, "out", "height", "width", "in")
        channels, *_, depth = weights.sizes
        if weights.dtype != "int8" or weights.quantization or not weights.size:
            raise GraphError(f"the weights must be plain int8, and not empty, but they are {weights}")
        if not dtypes.is_float(x.dtype) or shapes.conflict(x.shape[-1], depth):
            raise GraphError(f"the input must be floats with {depth} channels, not {x}")
        if scales.dtype != "float32" or scales.shape != (channels,):
            raise GraphError(f"the scales must be {channels} float32 values, one for each output channel, not {scales}")
        if bias is not None and (not dtypes.is_float(bias.dtype) or bias.shape != (channels,)):
            raise GraphError(f"the bias must be {channels} floats, one for each output channel, not {bias}")
        return TensorInfo(self.window(weights.sizes).output_shape(x.shape, channels), x.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 2 * outputs[0].size * math.prod(inputs[1].sizes[1:])
