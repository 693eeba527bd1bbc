"""This module builds GatherElements, the scatters and NonZero, for elements of any type."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Workload
from armnb.backends.native.kernels import dense_strides, label
from armnb.backends.native.movement import CYCLES_PER_INDEX, changes_encoding
from armnb.backends.native.table import Request, builds
from armnb.backends.native.views import BYTES_PER_CYCLE, View, copy_step
from armnb.backends.steps import Step, Struct
from armnb.graph import Array, Layer, Node, dtypes
from armnb.graph.limits import require_tensor
from armnb.layers import GatherElements, NonZero, ScatterElements, ScatterNd

CYCLES_PER_ELEMENT = 3


def _element_fields(layer: GatherElements | ScatterElements, node: Node) -> dict[str, Any]:
    x, indices = node.inputs[:2]
    return {
        "rank": x.rank,
        "index_shape": indices.sizes,
        "strides": dense_strides(x.sizes),
        "axis": layer.axis % x.rank,
        "axis_size": x.sizes[layer.axis],
        "count": indices.size,
        "index_size": indices.dtype.itemsize,
        "element_size": x.dtype.itemsize,
    }


@builds(GatherElements, unless=changes_encoding)
def gather_elements(layer: GatherElements, request: Request) -> Workload:
    """Build one step, whose items are the indices."""
    kernel, output = request.kernel("gather_elements"), request.output
    params = Struct("armnb_elements *", _element_fields(layer, request.node))
    step = Step(kernel, params, request.node.inputs, output, output.size, output.size * CYCLES_PER_ELEMENT)
    return request.workload(label(kernel, output), step)


def _unsupported_scatter(layer: ScatterNd | ScatterElements, node: Node) -> str | None:
    x, _, updates = node.inputs
    if not (x.same_encoding(updates) and x.same_encoding(node.output)):
        return "its kernel cannot change the quantization"
    if layer.function != "Update" and not (layer.function == "Add" and x.dtype == "float32"):
        return "its kernel only stores updates, or adds them in float32"
    return None


@builds(ScatterNd, ScatterElements, unless=_unsupported_scatter)
def scatter(layer: ScatterNd | ScatterElements, request: Request) -> Workload:
    """Build two steps: a copy of the operand, and then the updates in their order."""
    (x, indices, updates), output, adds = request.node.inputs, request.output, {"adds": layer.function == "Add"}
    if isinstance(layer, ScatterElements):
        kernel, count = request.kernel("scatter_elements"), indices.size
        params = Struct("armnb_elements *", _element_fields(layer, request.node) | adds)
    else:
        kernel, count, depth = request.kernel("scatter_nd"), math.prod(indices.sizes[:-1]), indices.sizes[-1]
        run = math.prod(x.sizes[depth:]) * x.dtype.itemsize
        fields = {"depth": depth, "shape": x.sizes[:depth], "count": count, "run": run}
        params = Struct("armnb_scatter *", fields | {"index_size": indices.dtype.itemsize} | adds)
    cycles = count * CYCLES_PER_INDEX + updates.nbytes // BYTES_PER_CYCLE
    updating = Step(kernel, params, request.node.inputs, output, 1, cycles)
    return request.workload(label(kernel, output), copy_step(request, View.of(x), View.of(output)), updating)


def _unsupported_search(layer: Layer, node: Node) -> str | None:
    x = node.inputs[0]
    return (
        f"it does not look into quantized or complex tensors, such as {x}"
        if x.quantization or x.dtype.kind == "c"
        else None
    )


@builds(NonZero, unless=_unsupported_search)
def non_zero(layer: NonZero, request: Request) -> Workload:
    """Build a workload that runs the kernel twice: first to count, and then to fill an array of that size."""
    x, kernel = request.x, request.kernel("non_zero")
    fields = {"rank": x.rank, "shape": x.sizes, "count": x.size, "element_size": x.dtype.itemsize}
    params = Struct("armnb_non_zero *", fields | {"is_float": dtypes.is_float(x.dtype)})

    def find(arrays: Sequence[Array]) -> list[Array]:
        found = ffi.new("size_t *")
        work = ffi.new(
            "armnb_work *", {"params": params.data, "inputs": [ffi.from_buffer(arrays[0])], "more_outputs": [found]}
        )
        kernel.run(work, 0, 1)
        require_tensor(sized := request.output.reshaped((found[0], x.rank)))
        coordinates = np.empty(sized.sizes, np.int64)
        work.output = ffi.from_buffer(coordinates)
        kernel.run(work, 0, 1)
        return [coordinates]

    return replace(request.workload(label(kernel, x)), inputs=(x,), function=find)
