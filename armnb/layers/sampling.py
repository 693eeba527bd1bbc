"""This module has layers that sample an image between its pixels, at positions given by another operand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks
from armnb.layers.window import Padding, Pair, Window, as_padding, image_axes

RoiPooling = Literal["Average", "Max"]


@dataclass(frozen=True)
class RoiAlign(Layer):
    """This layer cuts regions out of NHWC images, and pools each to `size` (height, width).

    Operands: the images, the regions [count, 4] as (left, top, right, bottom), and the index of each region's image.
    `scale` converts the regions' units to pixels, and `half_pixel` puts a pixel's centre at 0.5. Each output cell pools
    `samples` by `samples` bilinear samples. If `samples` is 0, about one sample is taken for each pixel. As in ONNX,
    "Max" is the largest of the weighted pixels that the samples read.
    """

    size: Pair = 7
    scale: float = 1.0
    samples: int = 0
    pooling: RoiPooling = "Average"
    half_pixel: bool = True

    def __post_init__(self) -> None:
        self._set(
            size=checks.pair("size", self.size),
            scale=checks.number("scale", self.scale),
            samples=checks.integer("samples", self.samples, 0),
            pooling=checks.choice("pooling", self.pooling, RoiPooling),
        )

    @property
    def variant(self) -> str:
        return self.pooling

    def infer(self, x: TensorInfo, regions: TensorInfo, images: TensorInfo) -> TensorInfo:
        checks.require_rank("the input", x, *image_axes(2))
        checks.require_real(x)
        checks.require_real(regions)
        checks.require_indices(images)
        checks.require_shape("the regions", regions, (None, 4))
        checks.require_shape("the numbers of the images", images, regions.shape[:1])
        if 0 in x.shape[1:3]:
            raise GraphError(f"cannot sample the empty image {x}")
        return x.reshaped((shapes.common(regions.shape[0], images.shape[0]), *checks.items(self.size), x.shape[3]))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 8 * max(self.samples, 1) ** 2 * outputs[0].size


@dataclass(frozen=True)
class DeformableConvolution2d(Layer):
    """This layer is a float convolution in which each tap is moved by an offset of its own, and read bilinearly.

    Operands: an NHWC input, weights [outputs, height, width, inputs / groups], offsets, and optionally a mask. The
    offsets and the mask have the output's batch, height and width. The input channels are split into `offset_groups`
    groups. For each group and each tap, the offsets hold a (down, across) shift in pixels, and the mask holds a factor.
    Values outside the image are 0.
    """

    stride: Pair = 1
    padding: Padding = "valid"
    dilation: Pair = 1
    groups: int = 1
    offset_groups: int = 1

    def __post_init__(self) -> None:
        self._set(
            stride=checks.pair("stride", self.stride),
            padding=as_padding(self.padding),
            dilation=checks.pair("dilation", self.dilation),
            groups=checks.integer("groups", self.groups, 1),
            offset_groups=checks.integer("offset_groups", self.offset_groups, 1),
        )

    def window(self, kernel: tuple[int, ...]) -> Window:
        """Return the sliding window that gives the taps' positions before the offsets are added."""
        return Window(kernel, self.stride, self.dilation, self.padding)

    def infer(
        self, x: TensorInfo, weights: TensorInfo, offsets: TensorInfo, mask: TensorInfo | None = None
    ) -> TensorInfo:
        checks.require_rank("the weights", weights, "outputs", "height", "width", "inputs / groups")
        checks.require_alike(x, weights, offsets, *([mask] if mask else []))
        checks.require_real(x)
        if x.quantization:
            raise GraphError("takes only floats; Dequantize its operands first")
        outputs, height, width, per_group = weights.sizes
        checks.require_shape("the input", x, (None, None, None, per_group * self.groups))
        if outputs % self.groups or per_group * self.groups % self.offset_groups:
            raise GraphError(f"the weights {weights} do not divide into its groups and its offset_groups")
        shape, taps = self.window((height, width)).output_shape(x.shape, outputs), self.offset_groups * height * width
        checks.require_shape("the offsets", offsets, (*shape[:3], 2 * taps))
        if mask:
            checks.require_shape("the mask", mask, (*shape[:3], taps))
        return x.reshaped(shape)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 2 * outputs[0].size * math.prod(inputs[1].sizes[1:])
