"""This module has convolutions. Inputs have their channels last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from armnb.errors import GraphError
from armnb.graph import TensorInfo, shapes
from armnb.graph.sizes import maximum
from armnb.layers import checks
from armnb.layers.weighted import WeightedLayer
from armnb.layers.window import AXES, Extents, Padding, Sweep, Window, as_padding, halves, image_axes


@dataclass(frozen=True)
class SlidingLayer(WeightedLayer):
    """This is the base class for a weighted layer whose window slides along `dimensions` axes.

    In an image, pairs are (vertical, horizontal).
    """

    dimensions: ClassVar[int] = 2

    stride: Extents = 1
    padding: Padding = "valid"
    dilation: Extents = 1

    def __post_init__(self) -> None:
        self._set(
            stride=checks.extents("stride", self.stride, self.dimensions),
            padding=as_padding(self.padding, self.dimensions),
            dilation=checks.extents("dilation", self.dilation, self.dimensions),
        )

    def window(self, weights: tuple[int, ...]) -> Window:
        """Return the layer's sliding window, for weights of this shape."""
        return Window(weights[1:-1], self.stride, self.dilation, self.padding)

    def _output(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None) -> TensorInfo:
        channels = self._check_operands(x, weights, bias)
        return TensorInfo(self.window(weights.sizes).output_shape(x.shape, channels), x.dtype)


@dataclass(frozen=True)
class GroupedConvolution(SlidingLayer):
    """This is the base of the convolutions that can have groups.

    The input and output channels are each split into `groups` equal parts. Each output part reads only the matching
    input part.
    """

    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(groups=checks.integer("groups", self.groups, 1))

    @property
    def weight_axes(self) -> tuple[str, ...]:
        """Return a name for each axis of the weights."""
        return "out", *AXES[-self.dimensions :], "in"

    @property
    def output_axis(self) -> int:
        return self.weight_axes.index("out")

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        checks.require_rank("the input", x, *image_axes(self.dimensions))
        checks.require_rank("the weights", weights, *self.weight_axes)
        if shapes.conflict(x.shape[-1], expected := weights.sizes[self.weight_axes.index("in")] * self.groups):
            raise GraphError(
                f"the input {x} has {x.shape[-1]} channels, but the weights {weights} take {expected}; an input is "
                f"[{', '.join(image_axes(self.dimensions))}] and weights are [{', '.join(self.weight_axes)}]"
            )
        if (channels := weights.sizes[self.output_axis]) % self.groups:
            raise GraphError(f"{channels} output channels do not divide into {self.groups} groups")
        return self._output(x, weights, bias)


@dataclass(frozen=True)
class Convolution2d(GroupedConvolution):
    """This layer computes the 2-d convolution of an NHWC input with weights [out, height, width, in / groups].

    `padding` is "same", "valid", a number, or ((top, bottom), (left, right)).
    """


@dataclass(frozen=True)
class Convolution1d(GroupedConvolution):
    """This layer computes the convolution of an input [batch, width, channels] with weights [out, width, in / groups].

    `padding` is "same", "valid", a number, or ((left, right),).
    """

    dimensions = 1


@dataclass(frozen=True)
class Convolution3d(GroupedConvolution):
    """This layer computes the convolution of an input [batch, depth, height, width, channels].

    The weights are [depth, height, width, in / groups, out].
    """

    dimensions = 3

    @property
    def weight_axes(self) -> tuple[str, ...]:
        return *AXES, "in", "out"

    def window(self, weights: tuple[int, ...]) -> Window:
        return Window(weights[:3], self.stride, self.dilation, self.padding)


@dataclass(frozen=True)
class DepthwiseConvolution2d(SlidingLayer):
    """This layer filters each channel of an NHWC input by itself, with weights [1, height, width, in * multiplier].

    Output channel c reads input channel c // multiplier.
    """

    @property
    def output_axis(self) -> int:
        return 3

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        checks.require_rank("the input", x, *image_axes(2))
        checks.require_rank("the weights", weights, "1", "height", "width", "channels * multiplier")
        channels = x.shape[3]
        is_uneven = shapes.is_known(channels) and (not channels or shapes.conflict(weights.sizes[3] % channels, 0))
        if weights.shape[0] != 1 or is_uneven:
            raise GraphError(f"the weights must be [1, height, width, a multiple of {channels}], not {weights}")
        return self._output(x, weights, bias)


@dataclass(frozen=True)
class TransposeConvolution2d(GroupedConvolution):
    """This layer adds each input pixel, times the weights [out, height, width, in / groups], to a window of the output.

    The windows lie `stride` apart, and `padding` is cut off the result's edges. With "same", the output's size is the
    input's size times the stride. `output_padding` adds rows at the bottom and columns at the right. `output_size`,
    (height, width), sets the size directly, and "same" then cuts off the excess.
    """

    output_padding: Extents = 0
    output_size: Extents | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            output_padding=checks.pair("output_padding", self.output_padding, 0),
            output_size=None if self.output_size is None else checks.pair("output_size", self.output_size),
        )

    def crop(self, axis: int, size: int, kernel: int) -> tuple[int, int]:
        """Return how many cells are cut off the start of this axis, and the output's size on it."""
        stride, dilation, extra = (checks.items(p)[axis] for p in (self.stride, self.dilation, self.output_padding))
        covered = (size - 1) * stride + (kernel - 1) * dilation + 1 + extra
        given = self.output_size and checks.items(self.output_size)[axis]
        if self.padding in ("same", "same_lower"):
            count = given or size * stride
            before = halves(maximum(0, covered - count), self.padding)[0]
        else:
            before, after = (0, 0) if self.padding == "valid" else checks.items(self.padding)[axis]
            count = given or covered - before - after
        if size < 1 or count < 1:
            raise GraphError(f"an input {AXES[1 + axis]} of {size} leaves no output once the padding is cut off")
        return before, count

    def sweeps(self, image: tuple[int, ...], weights: tuple[int, ...]) -> list[Sweep]:
        """Return a Sweep for each axis of the ordinary convolution that maps this layer's output shape to its
        input's.
        """
        sweeps = []
        for axis, (count, kernel) in enumerate(zip(image[1:3], weights[1:3], strict=True)):
            before, size = self.crop(axis, count, kernel)
            stride, dilation = checks.items(self.stride)[axis], checks.items(self.dilation)[axis]
            sweeps.append(Sweep(size, kernel, stride, dilation, before, 0, count))
        return sweeps

    def _output(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None) -> TensorInfo:
        channels = self._check_operands(x, weights, bias)
        given = checks.items(self.output_size or (None, None))
        sizes = (
            self.crop(axis, size, weights.sizes[1 + axis])[1] if shapes.is_known(size) else given[axis]
            for axis, size in enumerate(x.shape[1:3])
        )
        return TensorInfo((x.shape[0], *sizes, channels), x.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 2 * math.prod(inputs[0].sizes[:3]) * inputs[1].size
