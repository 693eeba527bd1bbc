"""This module has the layer that resizes an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Array, Layer, TensorInfo
from armnb.layers import checks
from armnb.layers.window import Pair

ResizeMethod = Literal["Bilinear", "NearestNeighbor"]


@dataclass(frozen=True)
class Resize(Layer):
    """This layer resizes an NHWC input to `size`, (height, width)."""

    size: Pair
    method: ResizeMethod = "Bilinear"
    align_corners: bool = False
    half_pixel_centers: bool = False

    def __post_init__(self) -> None:
        self._set(size=checks.pair("size", self.size), method=checks.choice("method", self.method, ResizeMethod))
        if self.align_corners and self.half_pixel_centers and self.method == "Bilinear":
            raise GraphError("a bilinear Resize takes align_corners or half_pixel_centers, not both")

    @property
    def variant(self) -> str:
        return self.method

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_rank("the input", x, "batch", "height", "width", "channels")
        if self.method == "Bilinear":
            checks.require_real(x)
        if 0 in x.shape[1:3]:
            raise GraphError(f"cannot resize the empty image {x}")
        return x.reshaped((x.shape[0], *checks.items(self.size), x.shape[3]))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 9 * outputs[0].size if self.method == "Bilinear" else 0  # three interpolations

    def samples(self, axis: int, size: int) -> tuple[Array, Array, Array]:
        """Return the two input indices that each output row (`axis` 0) or column (`axis` 1) reads.

        A third array holds the weight of the second index.
        """
        count = checks.items(self.size)[axis]
        corners = self.align_corners and count > 1
        half = np.float32(0.5 if self.half_pixel_centers else 0)
        position = (np.arange(count, dtype=np.float32) + half) * (np.float32(size - corners) / (count - corners))
        if self.method == "Bilinear":
            position = np.clip(position - half, 0, size - 1)
        else:
            position = np.minimum(np.floor(position + (0.5 if self.align_corners else 0)), size - 1)
        first = np.floor(position)
        # In float32, the last index of a very long axis can round up.
        low, high = (np.minimum(cells.astype(np.int64), size - 1) for cells in (first, np.ceil(position)))
        return low, high, position - first
