"""This module finds the kernels that the C code offers, and fills in the structs that many kernels share."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count, takewhile
from typing import Any

import numpy as np

from armnb._native import ffi, lib
from armnb.backends.native.cpu import available_isas
from armnb.backends.native.pages import from_slab
from armnb.backends.steps import Table
from armnb.graph import Array, TensorInfo, dtypes
from armnb.graph.limits import spend
from armnb.graph.substitution import sizes_in
from armnb.layers.window import Sweep

Kernel = Any
"""A pointer to a C `armnb_kernel`."""
Bounds = tuple[float, float]

TYPES = {name: getattr(lib, f"ARMNB_{name.upper()}") for name in dtypes.NAMES if hasattr(lib, f"ARMNB_{name.upper()}")}
MAIN_TYPES = {np.dtype("float32"), np.dtype("int8"), np.dtype("uint8")}
ONE_CELL = Sweep(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, count=1)
UNBOUNDED = (-math.inf, math.inf)


@cache
def kernels_for(isa: str) -> dict[str, list[Kernel]]:
    """Return, for each operation, the kernels of `isa`, or else those of the nearest instruction set below it."""
    levels = available_isas()[: available_isas().index(isa) + 1]
    return {operation: kernels for level in levels for operation, kernels in _kernels_by_isa()[level].items()}


@cache
def _kernels_by_isa() -> dict[str, dict[str, list[Kernel]]]:
    by_isa: dict[str, dict[str, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for kernel in takewhile(bool, map(lib.armnb_kernel_at, count())):
        by_isa[ffi.string(kernel.isa).decode()][ffi.string(kernel.operation).decode()].append(kernel)
    return by_isa


@cache
def all_kernels(isa: str, operation: str) -> list[Kernel]:
    """Return an operation's kernels of every instruction set up to `isa`, the slowest first.

    Portable C counts only if there is no other.
    """
    levels = available_isas()[: available_isas().index(isa) + 1]
    levels = levels[1:] or levels
    return list(dict.fromkeys(kernel for level in levels for kernel in kernels_for(level)[operation]))


def label(kernel: Kernel, tensor: TensorInfo, name: str | None = None) -> str:
    """Return what a profile calls the kernel, such as "int8_gemm_6x16c2_avx2"."""
    isa = ffi.string(kernel.isa).decode()
    return f"{dtypes.name_of(tensor.dtype)}_{name or ffi.string(kernel.name).decode()}_{isa}"


def unsupported_encoding(*tensors: TensorInfo) -> str | None:
    """Return why the arithmetic kernels cannot read or write one of these tensors, or None if they can."""
    if others := [tensor.dtype for tensor in tensors if tensor.dtype not in MAIN_TYPES]:
        return f"its kernel computes in float32, int8 and uint8, not {others[0]}"
    return unsupported_real(*tensors)


def unsupported_real(*tensors: TensorInfo) -> str | None:
    """Return why a kernel that decodes its operands to float32 cannot take one of these tensors, or None."""
    for tensor in tensors:
        if tensor.dtype.itemsize > 2 and tensor.dtype != "float32":
            return f"its kernel does not compute in {tensor.dtype}"
        if not dtypes.is_float(tensor.dtype) and tensor.quantization is None:
            return f"it computes in {tensor.dtype} only if that is quantized"
        if tensor.quantization and tensor.quantization.axis is not None:
            return "it takes scales per channel only for weights"
    return None


def format_of(tensor: TensorInfo, bounds: Bounds = UNBOUNDED) -> dict[str, Any]:
    """Return the fields of an `armnb_format`. `bounds` are the real values that an output is clamped to."""
    quantization, kind = tensor.quantization, TYPES[dtypes.name_of(tensor.dtype)]
    scale, zero_point = (quantization.scale, quantization.zero_point) if quantization else (1, 0)
    low, high = _in_steps(bounds, tensor.dtype, scale, zero_point) if quantization else bounds
    return {"type": kind, "scale": scale, "zero_point": zero_point, "low": low, "high": high}


def _in_steps(bounds: Bounds, dtype: dtypes.DType, scale: Any, zero_point: Any) -> list[int]:
    """Return real bounds as whole steps from the zero point, rounded and saturated as `Tensor.quantize` does."""
    lowest, highest = dtypes.integer_range(dtype)
    if bounds != UNBOUNDED:
        with np.errstate(over="ignore"):
            bounds = (np.array(bounds, np.float32) / np.float32(scale)).tolist()
    return [round(min(max(steps, lowest - zero_point), highest - zero_point)) for steps in bounds]


def down_and_across(sweeps: Sequence[Sweep]) -> tuple[Sweep, Sweep]:
    """Return the vertical and the horizontal sweep. To the kernels, a sequence is an image of one row."""
    return sweeps[0] if len(sweeps) == 2 else ONE_CELL, sweeps[-1]


def sweep_of(sweep: Sweep) -> dict[str, int]:
    """Return the fields of an `armnb_sweep`."""
    return vars(sweep)


def packing_room(size: int) -> Array:
    """Return aligned bytes for packed weights, and count them against the memory limit."""
    spend(size, "packing it for CpuAcc")
    return from_slab(size)


def c_array(values: Array, c_type: str = "char[]") -> Any:
    """Return an aligned copy that C can point to. It lives as long as the returned object."""
    copy = packing_room(values.nbytes)
    copy.view(values.dtype).reshape(values.shape)[...] = values
    return ffi.from_buffer(c_type, copy)


def c_table(c_type: str, make: Callable[..., Array], *arguments: Any) -> Any:
    """Return `make(*arguments)` for C to point to: made now, or by each plan if an argument has a symbolic size."""
    return Table(make, arguments) if next(sizes_in(arguments), None) is not None else c_array(make(*arguments), c_type)


def merge_axes(shape: tuple[int, ...], *strides: tuple[int, ...]) -> tuple[list[int], list[list[int]]]:
    """Merge the neighbouring axes that are contiguous in every array, and return the new shape and strides.

    They visit the elements in the same order as before, with as few axes as possible, but at least one.
    """
    sizes: list[int] = []
    steps: list[tuple[int, ...]] = []
    for size, *step in zip(shape, *strides, strict=True):
        if sizes and steps[-1] == tuple(size * stride for stride in step):
            sizes[-1] *= size
            steps[-1] = tuple(step)
        elif size != 1:
            sizes.append(size)
            steps.append(tuple(step))
    return sizes or [1], [[step[i] for step in steps] or [0] for i in range(len(strides))]


def dense_strides(shape: tuple[int, ...], item: int = 1) -> tuple[int, ...]:
    """Return the strides of a contiguous array whose elements have `item` bytes."""
    return tuple(item * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
