"""Pooling: one value from each window of an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from armnb.graph import Layer, TensorInfo
from armnb.layers import checks
from armnb.layers.window import Padding, Pair, Window, as_padding

PoolingAlgorithm = Literal["Max", "Average", "L2"]
Rounding = Literal["Floor", "Ceiling"]
PaddingMethod = Literal["Exclude", "IgnoreValue"]


@dataclass(frozen=True)
class Pooling2d(Layer):
    """Pools an NHWC input in windows of `size`, or as a whole if that is None. `stride` defaults to `size`.

    Padding is never a value. An average divides by the window's real cells ("Exclude"), or counts the padded
    ones too ("IgnoreValue"). A window wholly in the padding gives 0. "Ceiling" keeps a last window that overhangs.
    """

    algorithm: PoolingAlgorithm = "Max"
    size: Pair | None = None
    stride: Pair | None = None
    padding: Padding = "valid"
    rounding: Rounding = "Floor"
    padding_method: PaddingMethod = "Exclude"

    def __post_init__(self) -> None:
        self._set(
            algorithm=checks.choice("the pooling algorithm", self.algorithm, PoolingAlgorithm),
            size=None if self.size is None else checks.pair("size", self.size),
            stride=None if self.stride is None else checks.pair("stride", self.stride),
            padding=as_padding(self.padding),
            rounding=checks.choice("rounding", self.rounding, Rounding),
            padding_method=checks.choice("padding_method", self.padding_method, PaddingMethod),
        )

    @property
    def variant(self) -> str:
        return self.algorithm

    def window(self, image: tuple[int, ...]) -> Window:
        if self.size is None:
            return Window((image[1], image[2]), 1, 1, "valid")
        return Window(self.size, self.stride or self.size, 1, self.padding, self.rounding == "Ceiling")

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_rank("the input", x, "batch", "height", "width", "channels")
        checks.require_real(x)
        batch, height, width, channels = x.shape
        window = self.window(tuple(dim if isinstance(dim, int) else 1 for dim in x.shape))
        if self.size is None:
            height, width = (dim if isinstance(dim, int) else 1 for dim in (height, width))
        return x.reshaped((batch, window.output_size(0, height), window.output_size(1, width), channels))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return outputs[0].size * math.prod(checks.items(self.window(inputs[0].sizes).kernel))
