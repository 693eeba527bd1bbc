"""This module has layers that resample a tensor with all of ONNX's options. The Resize layer is the common case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Array, Layer, TensorInfo, shapes
from armnb.graph.limits import require_memory
from armnb.graph.sizes import Size
from armnb.layers import checks
from armnb.layers.window import image_axes

Method = Literal["Nearest", "Linear", "Cubic"]
Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"
]
NearestMode = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "ceil_if_shrinking"]
Border = Literal["Zeros", "Border", "Reflection"]

RADIUS = {"Linear": 1, "Cubic": 2}
LARGEST_EXACT_NUMERATOR = 256
TAP_BYTES = 64  # the temporary memory for computing one tap's index and weight


def filter_weight(method: str, distance: Array, a: float = -0.75) -> Array:
    """Return the weight of an input cell at this distance from the sampled position. Cubic is Keys's filter."""
    d = np.abs(distance)
    if method == "Linear":
        return np.maximum(1 - d, 0)
    return np.select([d <= 1, d < 2], [((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)])


@dataclass(frozen=True)
class Interpolate(Layer):
    """This layer resamples `axes` to `sizes`, or else by `scales`. The other parameters are those of ONNX's Resize.

    The `nearest_mode` "ceil_if_shrinking" is the rule of opset 10: round up if an axis shrinks, and otherwise down.
    """

    axes: tuple[int, ...]
    sizes: tuple[int, ...] | None = None
    scales: tuple[float, ...] | None = None
    method: Method = "Nearest"
    coordinates: Coordinates = "half_pixel"
    nearest_mode: NearestMode = "round_prefer_floor"
    cubic_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False

    def __post_init__(self) -> None:
        self._set(
            axes=checks.integers("an axis", self.axes),
            sizes=None if self.sizes is None else checks.integers("a size", self.sizes, 0),
            scales=None
            if self.scales is None
            else tuple(checks.number("a scale", s) for s in checks.items(self.scales)),
            method=checks.choice("method", self.method, Method),
            coordinates=checks.choice("coordinates", self.coordinates, Coordinates),
            nearest_mode=checks.choice("nearest_mode", self.nearest_mode, NearestMode),
            cubic_a=checks.number("cubic_a", self.cubic_a),
        )
        given = [values for values in (self.sizes, self.scales) if values is not None]
        is_in_range = all(0 < scale < 2**31 for scale in self.scales or ()) and all(
            size <= 2**31 - 1 for size in self.sizes or ()
        )
        if not given or not is_in_range or any(len(values) != len(self.axes) for values in given):
            raise GraphError("Interpolate needs a positive size or scale for each of its axes")

    @property
    def variant(self) -> str:
        return self.method

    def count(self, position: int, size: int) -> int:
        """Return the output's size on `axes[position]`."""
        if self.sizes is not None:
            return self.sizes[position]
        assert self.scales is not None
        if isinstance(size, Size):
            times, over = float(np.float32(self.scales[position])).as_integer_ratio()
            if times <= LARGEST_EXACT_NUMERATOR and size * times <= 2**24:  # then float32 multiplies exactly
                return size * times // over
        return math.floor(np.float32(size) * np.float32(self.scales[position]))

    def changed_axes(self, shape: tuple[int, ...]) -> dict[int, int]:
        """Return a dict that maps each axis that is really resampled to its position in `axes`."""
        axes = enumerate(checks.distinct_axes(self.axes, len(shape)))
        return {axis: position for position, axis in axes if self.changes(position, shape[axis])}

    def changes(self, position: int, size: int) -> bool:
        """Return whether the layer changes the axis `axes[position]`, if that axis has this size."""
        keeps_scale = self.scales is None or self.scales[position] == 1
        return not keeps_scale or self.count(position, size) != size

    def infer(self, x: TensorInfo) -> TensorInfo:
        if self.method != "Nearest":
            checks.require_real(x)
        shape = list(x.shape)
        for position, axis in enumerate(checks.distinct_axes(self.axes, x.rank)):
            if (size := shape[axis]) == 0 and self.count(position, 0):
                raise GraphError(f"cannot resample the empty axis {axis} of {x}")
            if shapes.is_known(size):
                shape[axis] = self.count(position, size)
            else:
                shape[axis] = self.sizes[position] if self.sizes else None
        return x.reshaped(tuple(shape))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 4 * RADIUS.get(self.method, 0) * len(self.axes) * outputs[0].size

    def taps(self, position: int, size: int) -> tuple[Array, Array]:
        """Return, for each output index on `axes[position]`, the input indices that it reads, and their weights."""
        count = self.count(position, size)
        scale = count / size if self.scales is None else self.scales[position]
        stretch = min(scale, 1) if self.antialias else 1
        reach = math.ceil(RADIUS.get(self.method, 0) / max(stretch, 2**-62))
        require_memory(TAP_BYTES * max(count, 1) * max(2 * reach, 1), "its table of taps")
        places = self._places(size, count, scale)[:, None]
        if self.method == "Nearest":
            # so that float error cannot push a whole or half position across a rounding boundary
            places = places.round(6)
            rounded = {
                "floor": np.floor(places),
                "ceil": np.ceil(places),
                "ceil_if_shrinking": np.ceil(places) if scale < 1 else np.floor(places),
                "round_prefer_floor": np.ceil(places - 0.5),
                "round_prefer_ceil": np.floor(places + 0.5),
            }[self.nearest_mode]
            return rounded.clip(0, size - 1).astype(np.int64), np.ones(places.shape, np.float32)
        cells = np.floor(places).astype(np.int64) + np.arange(1 - reach, 1 + reach)
        weights = filter_weight(self.method, (cells - places) * stretch, self.cubic_a)
        if self.exclude_outside:
            weights *= (cells >= 0) & (cells < size)
        return cells.clip(0, size - 1), (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def _places(self, size: int, count: int, scale: float) -> Array:
        """Return the position in the input that each output index samples."""
        index = np.arange(count, dtype=np.float64)
        match self.coordinates:
            case "asymmetric":
                return index / scale
            case "align_corners":
                return index * (size - 1) / max(count - 1, 1)
            case "tf_half_pixel_for_nn":
                return (index + 0.5) / scale
            case "pytorch_half_pixel" if count == 1:
                return index
            case "half_pixel_symmetric":
                return (index + 0.5 - count / 2) / scale + (size - 1) / 2
        return (index + 0.5) / scale - 0.5


@dataclass(frozen=True)
class GridSample(Layer):
    """This layer samples an NHWC input at the positions in a grid [batch, height, width, 2].

    Each position is an (x, y) pair from -1 to 1.

    A volume has a grid [batch, depth, height, width, 3] of (x, y, z).
    `border` says what lies outside the image: "Zeros", its nearest edge ("Border"), or its "Reflection".
    """

    method: Method = "Linear"
    border: Border = "Zeros"
    align_corners: bool = False

    def __post_init__(self) -> None:
        self._set(
            method=checks.choice("method", self.method, Method), border=checks.choice("border", self.border, Border)
        )

    @property
    def variant(self) -> str:
        return self.method

    def infer(self, x: TensorInfo, grid: TensorInfo) -> TensorInfo:
        dimensions = 3 if x.rank == 5 else 2
        checks.require_rank("the input", x, *image_axes(dimensions))
        checks.require_shape("the grid", grid, (x.shape[0], *[None] * dimensions, dimensions))
        checks.require_real(x)
        checks.require_real(grid)
        if 0 in x.shape[1:-1]:
            raise GraphError(f"cannot sample the empty image {x}")
        return x.reshaped((shapes.common(x.shape[0], grid.shape[0]), *grid.shape[1:-1], x.shape[-1]))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        taps = (2 * RADIUS.get(self.method, 0)) ** (outputs[0].rank - 2)
        return 2 * taps * outputs[0].size
