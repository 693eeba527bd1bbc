"""This module has the layer tests of pooling and resampling."""

import math
from itertools import product
from statistics import fmean
from typing import Any

from armnb import layers
from armnb.layertests.cases.define import ANY, define, grid, moves, plain, quarters

IMAGE = quarters(2, 5, 6, 3)
POOLS: dict[Any, Any] = {"Max": max, "Average": fmean, "L2": lambda cells: math.sqrt(fmean(c * c for c in cells))}


def _cells(x: Any, n: int, c: int, *spans: range) -> list[float]:
    """Return the values of the window's cells that lie inside the image."""
    inside = ([i for i in span if 0 <= i < size] for span, size in zip(spans, x.shape[1:], strict=False))
    return [x[n, *index, c] for index in product(*inside)]


def _pool(name: str, layer: Any, x: Any, shape: tuple[int, ...], pool: Any, spans: Any) -> None:
    define(
        name,
        layer,
        [x],
        lambda x: grid(shape, lambda n, *i: pool(_cells(x, n, i[-1], *spans(*i[:-1])))),
        rescales=False,
    )


for name, pool in POOLS.items():
    layer = layers.Pooling2d(name, 3, 2, "same")
    _pool(
        f"{name}Pooling2d",
        layer,
        IMAGE,
        (2, 3, 3, 3),
        pool,
        lambda y, x: (range(2 * y - 1, 2 * y + 2), range(2 * x, 2 * x + 3)),
    )
    _pool(
        f"{name}Pooling2dGlobal", layers.Pooling2d(name), IMAGE, (2, 1, 1, 3), pool, lambda y, x: (range(5), range(6))
    )
    _pool(
        f"{name}Pooling1d",
        layers.Pooling1d(name, 4, rounding="Ceiling"),
        IMAGE[0],
        (5, 2, 3),
        pool,
        lambda x: [range(4 * x, 4 * x + 4)],
    )
    _pool(
        f"{name}Pooling3d",
        layers.Pooling3d(name, (2, 2, 3), 2, (0, 1, 0)),
        quarters(1, 4, 3, 5, 2),
        (1, 2, 2, 2, 2),
        pool,
        lambda d, y, x: (range(2 * d, 2 * d + 2), range(2 * y - 1, 2 * y + 1), range(2 * x, 2 * x + 3)),
    )
_pool(
    "AveragePooling2dIgnoreValue",
    layers.Pooling2d("Average", 3, 1, 1, padding_method="IgnoreValue"),
    IMAGE,
    IMAGE.shape,
    lambda cells: sum(cells) / 9,
    lambda y, x: (range(y - 1, y + 2), range(x - 1, x + 2)),
)
_pool(
    "MaxPooling2dDilated",
    layers.Pooling2d("Max", 2, 1, dilation=3),
    IMAGE,
    (2, 2, 3, 3),
    max,
    lambda y, x: (range(y, y + 4, 3), range(x, x + 4, 3)),
)


def _bilinear(x: Any, n: int, row: float, column: float, c: int, clamped: bool = True) -> float:
    """Interpolate bilinearly: each cell's weight depends on how near it is on both axes."""
    if clamped:
        row, column = min(max(row, 0), x.shape[1] - 1), min(max(column, 0), x.shape[2] - 1)
    cells = product(range(x.shape[1]), range(x.shape[2]))
    return sum(x[n, i, j, c] * max(0, 1 - abs(row - i)) * max(0, 1 - abs(column - j)) for i, j in cells)


PLACES: dict[str, tuple[dict[str, Any], Any, Any]] = {  # from 5 by 6 to 8 by 4
    "": ({}, "asymmetric", lambda y, x: (y * 5 / 8, x * 1.5)),
    "AlignCorners": ({"align_corners": True}, "align_corners", lambda y, x: (y * 4 / 7, x * 5 / 3)),
    "HalfPixel": ({"half_pixel_centers": True}, "half_pixel", lambda y, x: ((y + 0.5) * 5 / 8 - 0.5, x * 1.5 + 0.25)),
}
for name, (flags, coordinates, place) in PLACES.items():

    def blended(x: Any, place: Any = place) -> Any:
        return grid((2, 8, 4, 3), lambda n, y, z, c: _bilinear(x, n, place(y, z)[0], place(y, z)[1], c))

    def nearest(x: Any, place: Any = place, half: float = 0.5 * bool(flags)) -> Any:
        return grid((2, 8, 4, 3), lambda n, y, z, c: x[n, *(math.floor(p + half) for p in place(y, z)), c])

    define(f"ResizeBilinear{name}", layers.Resize((8, 4), **flags), [IMAGE], blended)
    moves(f"ResizeNearest{name}", layers.Resize((8, 4), "NearestNeighbor", **flags), [IMAGE], nearest, ANY)
    define(
        f"InterpolateLinear{name}", layers.Interpolate((1, 2), (8, 4), None, "Linear", coordinates), [IMAGE], blended
    )
moves(
    "InterpolateNearestByScale",
    layers.Interpolate((2,), scales=(1.75,), coordinates="asymmetric", nearest_mode="floor"),
    [IMAGE],
    lambda x: grid((2, 5, 10, 3), lambda n, y, z, c: x[n, y, 4 * z // 7, c]),
)
define(
    "InterpolateCubic",  # halfway between two cells, Catmull-Rom's weights are (-1, 9, 9, -1) / 16
    layers.Interpolate((1,), (3,), method="Cubic", cubic_a=-0.5),
    [quarters(2, 6)],
    lambda x: grid(
        (2, 3),
        lambda n, z: (9 * (x[n, 2 * z] + x[n, 2 * z + 1]) - x[n, max(2 * z - 1, 0)] - x[n, min(2 * z + 2, 5)]) / 16,
    ),
)

GRID = plain(quarters(2, 3, 4, 2, low=-1.25, high=1.25), "float32")
border: Any
for border in "Zeros", "Border":
    define(
        f"GridSample{border}",
        layers.GridSample(border=border),
        [IMAGE, GRID],
        lambda x, g, clamped=border == "Border": grid(
            (2, 3, 4, 3),
            lambda n, y, z, c: _bilinear(x, n, 2.5 * g[n, y, z, 1] + 2, 3 * g[n, y, z, 0] + 2.5, c, clamped),
        ),
    )
