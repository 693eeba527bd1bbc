"""This module builds the workloads for running sums and for random numbers."""

import math

from armnb.backends.base import Workload
from armnb.backends.native.kernels import TYPES, label
from armnb.backends.native.table import Request, builds
from armnb.backends.steps import Step, Struct
from armnb.graph import Node
from armnb.layers import CumSum, Random

CYCLES_PER_SUM = 3
CYCLES_PER_NUMBER = {"Uniform": 6, "Normal": 100}


def _unsupported_sum(layer: CumSum, node: Node) -> str | None:
    dtype = node.output.dtype
    return None if dtype in ("float32", "int32", "int64") else f"it has no kernel for CumSum in {dtype}"


@builds(CumSum, unless=_unsupported_sum)
def cumulative_sum(layer: CumSum, request: Request) -> Workload:
    """Build one step, with an item for each position along the axes before the summed axis."""
    x, kernel = request.x, request.kernel("cumulative_sum")
    axis = layer.axis % x.rank
    params = {
        "length": x.sizes[axis],
        "inner": math.prod(x.sizes[axis + 1 :]),
        "type": TYPES[x.dtype.name],
        "exclusive": bool(layer.exclusive),
        "reverse": bool(layer.reverse),
    }
    items, cycles = math.prod(x.sizes[:axis]), x.size * CYCLES_PER_SUM
    step = Step(kernel, Struct("armnb_cumulative *", params), (x,), request.output, items, cycles)
    return request.workload(label(kernel, x), step)


@builds(Random, unless=lambda layer, node: None if layer.dtype == "float32" else "its kernel gives only float32")
def random(layer: Random, request: Request) -> Workload:
    """Build one step. Each number follows from its own index, so threads can share the work."""
    key, output, kernel = request.x, request.output, request.kernel("random")
    params = {
        "seed": layer.seed % 2**64,
        "key_count": key.size,
        "key_size": key.dtype.itemsize,
        "is_normal": layer.distribution == "Normal",
    }
    cycles = output.size * CYCLES_PER_NUMBER[layer.distribution]
    step = Step(kernel, Struct("armnb_random *", params), (key,), output, output.size, cycles)
    return request.workload(label(kernel, output), step)
