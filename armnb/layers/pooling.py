"""This module has the pooling layers, which compute one value from each window of an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks
from armnb.layers.window import Extents, Padding, Window, as_padding, image_axes

PoolingAlgorithm = Literal["Max", "Average", "L2"]
Rounding = Literal["Floor", "Ceiling"]
PaddingMethod = Literal["Exclude", "IgnoreValue"]


@dataclass(frozen=True)
class PoolingLayer(Layer):
    dimensions: ClassVar[int]

    algorithm: PoolingAlgorithm = "Max"
    size: Extents | None = None
    stride: Extents | None = None
    padding: Padding = "valid"
    rounding: Rounding = "Floor"
    padding_method: PaddingMethod = "Exclude"
    dilation: Extents = 1

    def __post_init__(self) -> None:
        self._set(
            algorithm=checks.choice("the pooling algorithm", self.algorithm, PoolingAlgorithm),
            size=None if self.size is None else checks.extents("size", self.size, self.dimensions),
            stride=None if self.stride is None else checks.extents("stride", self.stride, self.dimensions),
            padding=as_padding(self.padding, self.dimensions),
            rounding=checks.choice("rounding", self.rounding, Rounding),
            padding_method=checks.choice("padding_method", self.padding_method, PaddingMethod),
            dilation=checks.extents("dilation", self.dilation, self.dimensions),
        )

    @property
    def variant(self) -> str:
        return self.algorithm

    def window(self, image: tuple[int, ...]) -> Window:
        """Return the layer's sliding window, for an input of this shape."""
        if self.size is None:
            return Window(image[1:-1], 1, 1, "valid")
        size = checks.items(self.size)
        return Window(size, self.stride or size, self.dilation, self.padding, self.rounding == "Ceiling")

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_rank("the input", x, *image_axes(self.dimensions))
        checks.require_real(x)
        sizes = tuple(dim if shapes.is_known(dim) else 1 for dim in x.shape)
        image = (x.shape[0], *sizes[1:]) if self.size is None else x.shape
        return x.reshaped(self.window(sizes).output_shape(image, x.shape[-1]))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return outputs[0].size * math.prod(self.window(inputs[0].sizes).kernel)


@dataclass(frozen=True)
class Pooling2d(PoolingLayer):
    """This layer pools an NHWC input in windows of `size`, or over the whole image if `size` is None.

    `stride` defaults to `size`. Padded cells add no values to a window. An average divides by the number of cells
    inside the image ("Exclude"), or by that number plus the padded cells ("IgnoreValue"). A window that lies wholly in
    the padding gives 0. The rounding "Ceiling" keeps a last window that reaches past the edge.
    """

    dimensions = 2


@dataclass(frozen=True)
class Pooling1d(PoolingLayer):
    """This layer pools as Pooling2d does, for an input [batch, width, channels]."""

    dimensions = 1


@dataclass(frozen=True)
class Pooling3d(PoolingLayer):
    """This layer pools as Pooling2d does, for an input [batch, depth, height, width, channels]."""

    dimensions = 3
