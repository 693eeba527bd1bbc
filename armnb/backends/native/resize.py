"""This module builds Resize, and each Interpolate that reads at most two cells along one or two neighbouring axes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.kernels import c_array, c_table, format_of, label, unsupported_real
from armnb.backends.native.movement import changes_encoding
from armnb.backends.native.parts import Parts, lowers
from armnb.backends.native.table import Request, builds
from armnb.backends.steps import Step, Struct
from armnb.graph import Array, Node, Tensor
from armnb.layers import Interpolate, Reshape, Resize

ELEMENTS_PER_CYCLE = 2

SAMPLE = np.dtype([("first", np.uintp), ("second", np.uintp), ("share", np.float32)], align=True)
SAMPLES = "armnb_sample[]"


@dataclass(frozen=True)
class Axis:
    """This class describes an axis that is resampled, with an `armnb_sample` for each index of its new size."""

    size: int
    new_size: int
    samples: Any


def _is_nearest(layer: Resize | Interpolate) -> bool:
    return layer.method.startswith("Nearest")


def _unsupported(layer: Resize | Interpolate, node: Node) -> str | None:
    if isinstance(layer, Interpolate):
        axes = layer.changed_axes(node.inputs[0].sizes)
        if layer.method == "Cubic" or layer.antialias or not axes or max(axes) - min(axes) > 1:
            return "it interpolates linearly, without antialiasing, along one axis or two neighbouring ones"
    return changes_encoding(layer, node) if _is_nearest(layer) else unsupported_real(*node.inputs, node.output)


@lowers(Interpolate)
def without_change(layer: Interpolate, parts: Parts, x: Tensor) -> None:
    """Make a view of an Interpolate that changes no size."""
    if not layer.changed_axes(x.sizes):
        parts.add(Reshape(x.sizes), x, like=parts.node.output)


@builds(Resize, unless=_unsupported)
def resize(layer: Resize, request: Request) -> Workload:
    """Build one step, with tables of the input rows and columns that each output row and column reads."""
    (_, *image, channels), (_, *resized, _) = request.x.sizes, request.output.sizes
    down, across = (
        Axis(image[axis], resized[axis], c_table(SAMPLES, _resize_samples, layer, axis, image[axis])) for axis in (0, 1)
    )
    return _resample(layer, request, down, across, channels)


@builds(Interpolate, unless=_unsupported)
def interpolate(layer: Interpolate, request: Request) -> Workload:
    """Build the same step as for a Resize, from the axes that change."""
    sizes, axes = request.x.sizes, layer.changed_axes(request.x.sizes)

    def along(axis: int) -> Axis:
        samples = c_table(SAMPLES, _interpolation_samples, layer, axes[axis], sizes[axis])
        return Axis(sizes[axis], request.output.sizes[axis], samples)

    last = max(axes)
    down = along(last - 1) if len(axes) == 2 else Axis(1, 1, c_array(np.zeros(1, SAMPLE), SAMPLES))
    return _resample(layer, request, down, along(last), math.prod(sizes[last + 1 :]))


def _as_samples(first: Array, second: Array, share: Array) -> Array:
    samples = np.zeros(len(first), SAMPLE)
    samples["first"], samples["second"], samples["share"] = first, second, share
    return samples


def _resize_samples(layer: Resize, axis: int, size: int) -> Array:
    return _as_samples(*layer.samples(axis, size))


def _interpolation_samples(layer: Interpolate, position: int, size: int) -> Array:
    if not layer.changes(position, size):  # with symbolic sizes, an axis can turn out to keep its size
        return _as_samples(np.arange(size), np.arange(size), np.zeros(size))
    cells, weights = layer.taps(position, size)
    return _as_samples(cells[:, 0], cells[:, -1], weights[:, -1])


def _resample(layer: Resize | Interpolate, request: Request, down: Axis, across: Axis, channels: int) -> Workload:
    x, output = request.x, request.output
    kernel = request.kernel("resize_NearestNeighbor" if _is_nearest(layer) else "resize_Bilinear")
    params = {
        "height": down.size,
        "width": across.size,
        "channels": channels,
        "out_height": down.new_size,
        "out_width": across.new_size,
        "element_size": x.dtype.itemsize,
        "y": down.samples,
        "x": across.samples,
    }
    if not _is_nearest(layer):
        params |= {"input": format_of(x), "output": format_of(output)}
    rows, cycles = output.size // across.new_size // channels, output.size // ELEMENTS_PER_CYCLE
    step = Step(kernel, Struct("armnb_resize *", params), (x,), output, rows, cycles)
    return request.workload(label(kernel, x), step)
