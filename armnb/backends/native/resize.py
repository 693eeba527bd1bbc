"""Resize."""

from typing import Any

from armnb._native import ffi
from armnb.backends.base import Step, Workload
from armnb.backends.native.kernels import format_of, label, unsupported_encoding
from armnb.backends.native.movement import changes_encoding
from armnb.backends.native.table import Request, builds
from armnb.graph import Node
from armnb.layers import Resize

CYCLES_PER_ELEMENT = 0.5


def _unsupported(layer: Resize, node: Node) -> str | None:
    if layer.method == "Bilinear":
        return unsupported_encoding(*node.inputs, node.output)
    return changes_encoding(layer, node)


@builds(Resize, unless=_unsupported)
def resize(layer: Resize, request: Request) -> Workload:
    x, output, kernel = request.x, request.output, request.kernel(f"resize_{layer.method}")
    (_, height, width, channels), (batch, out_height, out_width, _) = x.sizes, output.sizes

    def samples(axis: int, size: int) -> Any:
        return ffi.new("armnb_sample[]", list(zip(*(part.tolist() for part in layer.samples(axis, size)), strict=True)))

    params = {
        "height": height,
        "width": width,
        "out_height": out_height,
        "out_width": out_width,
        "channels": channels,
        "element_size": x.dtype.itemsize,
        "y": samples(0, height),
        "x": samples(1, width),
    }
    if layer.method == "Bilinear":
        params |= {"input": format_of(x), "output": format_of(output)}
    cycles = output.size * CYCLES_PER_ELEMENT
    step = Step(kernel, ffi.new("armnb_resize *", params), (x,), output, batch * out_height, cycles, keep_alive=params)
    return request.workload(label(kernel, x), step)
