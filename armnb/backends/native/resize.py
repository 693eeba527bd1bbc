"""Resize, and Interpolate where it reads at most two neighbours on each of two neighbouring axes."""

import math
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import c_array, format_of, label, unsupported_real
from armnb.backends.native.movement import changes_encoding
from armnb.backends.native.parts import Parts, lowers
from armnb.backends.native.table import Request, builds
from armnb.graph import Array, Node, Tensor
from armnb.layers import Interpolate, Reshape, Resize

CYCLES_PER_ELEMENT = 0.5

SAMPLE = np.dtype([("first", np.uintp), ("second", np.uintp), ("share", np.float32)], align=True)
Samples = tuple[Array, Array, Array]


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
    if not layer.changed_axes(x.sizes):
        parts.add(Reshape(x.sizes), x, like=parts.node.output)


@builds(Resize, unless=_unsupported)
def resize(layer: Resize, request: Request) -> Workload:
    _, height, width, channels = request.x.sizes
    return _resample(layer, request, (height, width, channels), layer.samples(0, height), layer.samples(1, width))


@builds(Interpolate, unless=_unsupported)
def interpolate(layer: Interpolate, request: Request) -> Workload:
    sizes, axes = request.x.sizes, layer.changed_axes(request.x.sizes)

    def samples(axis: int) -> Samples:
        cells, weights = layer.taps(axes[axis], sizes[axis])
        return cells[:, 0], cells[:, -1], weights[:, -1]

    last, one_row = max(axes), (np.zeros(1, int),) * 3
    image = sizes[last - 1] if len(axes) == 2 else 1, sizes[last], math.prod(sizes[last + 1 :])
    return _resample(layer, request, image, samples(last - 1) if len(axes) == 2 else one_row, samples(last))


def _resample(
    layer: Resize | Interpolate, request: Request, image: tuple[int, int, int], down: Samples, across: Samples
) -> Workload:
    x, output = request.x, request.output
    kernel = request.kernel("resize_NearestNeighbor" if _is_nearest(layer) else "resize_Bilinear")

    def table(samples: Samples) -> Any:
        return c_array(np.rec.fromarrays(list(samples), SAMPLE).view(np.ndarray), "armnb_sample[]")

    params = {
        "height": image[0],
        "width": image[1],
        "channels": image[2],
        "out_height": len(down[0]),
        "out_width": len(across[0]),
        "element_size": x.dtype.itemsize,
        "y": table(down),
        "x": table(across),
    }
    if not _is_nearest(layer):
        params |= {"input": format_of(x), "output": format_of(output)}
    rows, cycles = output.size // len(across[0]) // image[2], output.size * CYCLES_PER_ELEMENT
    step = Step(kernel, ffi.new("armnb_resize *", params), (x,), output, rows, cycles, keep_alive=params)
    return request.workload(label(kernel, x), step)
