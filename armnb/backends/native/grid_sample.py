"""This module builds GridSample on images."""

import math

from armnb.backends.base import Workload
from armnb.backends.native.kernels import label
from armnb.backends.native.table import Request, builds
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.layers import GridSample

CYCLES_PER_PLACE = 40
LONGEST_SIDE = 2**24  # the kernel counts cells in float32


def _unsupported(layer: GridSample, node: Node) -> str | None:
    x = node.inputs[0]
    if x.rank != 4 or layer.method == "Cubic" or layer.border == "Reflection":
        return "its kernel lacks volumes, cubic filters and reflection"
    if any(side > LONGEST_SIDE for side in x.sizes[1:3]):
        return f"its kernel takes at most {LONGEST_SIDE} pixels a side"
    return None if all(t.dtype == "float32" for t in node.inputs) else "its kernel computes only in float32"


@builds(GridSample, unless=_unsupported)
def grid_sample(layer: GridSample, request: Request) -> Workload:
    """Build one step, whose items are the output pixels."""
    (batch, height, width, channels), output, kernel = request.x.sizes, request.output, request.kernel("grid_sample")
    places = math.prod(output.sizes[1:3])
    params = {
        "height": height,
        "width": width,
        "channels": channels,
        "places": places,
        "is_nearest": layer.method == "Nearest",
        "repeats_border": layer.border == "Border",
        "aligns_corners": bool(layer.align_corners),
    }
    cycles = batch * places * CYCLES_PER_PLACE + output.size
    step = Step(kernel, Struct("armnb_grid_sample *", params), request.node.inputs, output, batch * places, cycles)
    return request.workload(label(kernel, output), step)
