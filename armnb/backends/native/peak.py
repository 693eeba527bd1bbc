"""Measures the most that one core of this CPU can do: float arithmetic, 8-bit arithmetic, and reading."""

from typing import Any

import numpy as np

from armnb._native import ffi, lib
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.kernels import Kernel, all_kernels, c_array, kernels_for

ROUNDS = 200_000  # about half a millisecond
TILE_DEPTHS = (512, 2048)  # a deep tile spends less on its end; a shallow one stays in L1
MULTIPLY_ADDS = 4_000_000
BYTES_READ = 4 * 2**20


def peak_flops(isa: str | None = None, tries: int = 20) -> float:
    """float32 operations a second, a multiply-add counting as two: the median of `tries` short bursts."""
    return float(np.median(float_rates(choose_isa(isa), tries)))


def float_rates(isa: str, tries: int, rounds: int = ROUNDS) -> list[float]:
    (kernel,) = kernels_for(isa)["peak"]
    memory = ffi.new("float[]", kernel.rows * kernel.lanes)
    return _rates(kernel, {"output": memory}, rounds, 2 * len(memory), tries)


def quantized_rates(isa: str, tries: int) -> list[float]:
    """8-bit operations a second, in bursts of each matrix tile."""
    kernel, rates = kernels_for(isa)["peak_quantized"][0], []
    for gemm in all_kernels(isa, "gemm_quantized"):
        for depth in TILE_DEPTHS if gemm.rows > 1 else ():
            zeros, output = (c_array(np.zeros(2 * depth * gemm.columns, np.uint8)) for _ in range(2))
            layer = {"gemm": gemm, "in_channels": depth, "out_channels": gemm.columns, "out_stride": gemm.columns}
            layer |= {"weights": zeros, "bias": zeros, "scales": ffi.cast("float *", zeros)}
            params = ffi.new("armnb_convolution *", layer | {"output": {"type": lib.ARMNB_INT8}})
            work, each = {"params": params, "inputs": [zeros], "output": output}, gemm.rows * gemm.columns * depth
            rates += _rates(kernel, work, MULTIPLY_ADDS // each, 2 * each, tries)
    return rates


def reading_rates(isa: str, size: int, tries: int) -> list[float]:
    """Bytes a second, in reading `size` bytes over and over."""
    (kernel,) = kernels_for(isa)["peak_reading"]
    memory, output = c_array(np.broadcast_to(np.int32(1), size // 4)), ffi.new("int32_t[]", kernel.rows * kernel.lanes)
    params = ffi.new("armnb_rows *", {"length": size // 4 // len(output) * len(output)})
    work = {"params": params, "inputs": [memory], "output": output}
    return _rates(kernel, work, max(1, BYTES_READ // size), 4 * params.length, tries)


def _rates(kernel: Kernel, fields: dict[str, Any], rounds: int, each: int, tries: int) -> list[float]:
    work, rates = ffi.new("armnb_work *", fields), []
    for _ in range(tries):
        start = lib.armnb_now()
        kernel.run(work, 0, rounds)
        rates.append(1e9 * rounds * each / (lib.armnb_now() - start))
    return rates
