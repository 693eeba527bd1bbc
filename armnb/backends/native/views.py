"""Strided views of tensors, and the step that copies one to another."""

import math
from dataclasses import dataclass, replace

import numpy as np

from armnb._native import ffi
from armnb.backends.native.kernels import c_array, dense_strides, merge_axes
from armnb.backends.native.table import Request
from armnb.backends.reference.table import recode
from armnb.backends.steps import Step, Struct
from armnb.graph import Array, Tensor, shapes
from armnb.graph.sizes import divide_up
from armnb.layers import Transpose
from armnb.layers.shuffling import inverse

BYTES_PER_CYCLE = 8
CYCLES_PER_RUN = 3
LOOKUPS_PER_CYCLE = 2


@dataclass(frozen=True)
class View:
    """Some of a tensor's elements, as a numpy view would see them. Strides and offset are in bytes."""

    tensor: Tensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, tensor: Tensor, shape: tuple[int, ...] | None = None) -> "View":
        """Return the view of a whole tensor, in its own shape or in another."""
        shape = tensor.sizes if shape is None else shape
        return cls(tensor, shape, dense_strides(shape, tensor.dtype.itemsize))

    def cut(self, axis: int, part: slice) -> "View":
        """Return the view with one axis sliced."""
        start, count = shapes.slice_range(self.shape[axis], part)
        step = 1 if part.step is None or count in (0, 1) else part.step
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return View(self.tensor, tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def block(self, axis: int, start: int, count: int) -> "View":
        """Return the view of `count` indices from `start` on, which are known to lie inside the axis."""
        shape = list(self.shape)
        shape[axis] = count
        return View(self.tensor, tuple(shape), self.strides, self.offset + start * self.strides[axis])

    def repeated(self, shape: tuple[int, ...]) -> "View":
        """Return the view broadcast to `shape`."""
        own = [(1, 0)] * (len(shape) - len(self.shape)) + list(zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=tuple(0 if size == 1 else stride for size, stride in own))

    def transposed(self, axes: tuple[int, ...]) -> "View":
        """Return the view with its axes in this order."""
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))


def _fused_transposes(request: Request) -> dict[Tensor, tuple[Tensor, tuple[int, ...]]]:
    """Return the operand and the permutation of each Transpose in the workload, by its output."""
    return {
        node.output: (node.inputs[0], node.layer.order(node.output.rank))
        for node in request.nodes
        if isinstance(node.layer, Transpose)
    }


def operand_views(request: Request) -> list[View]:
    """Return the main layer's operands. One that a fused Transpose would write is read through its strides."""
    transposes = _fused_transposes(request)
    sources = (transposes.get(tensor, (tensor, tuple(range(tensor.rank)))) for tensor in request.node.inputs)
    return [View.of(source).transposed(order) for source, order in sources]


def output_view(request: Request) -> View:
    """Return the workload's output with the axes of the main layer's, which a fused Transpose may have reordered."""
    view, transposes = View.of(request.output), _fused_transposes(request)
    return view.transposed(inverse(transposes[request.output][1])) if request.output in transposes else view


def all_bytes(tensor: Tensor) -> Array:
    """Return every value of an 8-bit tensor, in the order of a lookup table."""
    return np.arange(256, dtype=np.uint8).view(tensor.dtype)


def copy_step(request: Request, source: View, target: View, table: Array | None = None) -> Step:
    """Copy between views of one shape, through `table` or else whichever keeps the real values."""
    if table is None and not source.tensor.same_encoding(target.tensor):
        table = recode(all_bytes(source.tensor), source.tensor, target.tensor).view(np.uint8)
    shape, (from_strides, to_strides) = merge_axes(source.shape, source.strides, target.strides)
    run = source.tensor.dtype.itemsize
    if from_strides[-1] == to_strides[-1] == run:
        run *= shape.pop()
    shape = shape or [1]
    kernel, items = request.kernel("copy"), math.prod(shape)
    is_element = run == source.tensor.dtype.itemsize == to_strides[-1] and len(shape) == len(to_strides)
    if table is None and is_element and run in (1, 2, 4) and run in from_strides[:-1]:
        kernel, contiguous = request.kernel("transpose"), from_strides.index(run)
        for values in shape, from_strides, to_strides:
            values.insert(-1, values.pop(contiguous))
        items = math.prod(shape[:-2]) * divide_up(shape[-2], kernel.rows) * divide_up(shape[-1], kernel.columns)
    entries = ffi.NULL if table is None else c_array(table, "uint8_t[]")
    params = {
        "rank": len(shape),
        "shape": shape,
        "run": run,
        "from_offset": source.offset,
        "from_strides": from_strides,
        "to_offset": target.offset,
        "to_strides": to_strides,
        "table": entries,
    }
    runs = math.prod(shape)
    cycles = runs * CYCLES_PER_RUN + runs * run // (BYTES_PER_CYCLE if table is None else LOOKUPS_PER_CYCLE)
    return Step(kernel, Struct("armnb_copy *", params), (source.tensor,), target.tensor, items, cycles)
