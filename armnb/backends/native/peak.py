"""This module measures one core's highest rates of float arithmetic, 8-bit arithmetic and reading."""

from typing import Any

import numpy as np

from armnb._native import ffi, lib
from armnb.backends.native.cpu import choose_isa
from armnb.backends.native.kernels import Kernel, all_kernels, c_array, kernels_for

# A burst takes about half a millisecond: far longer than a reading of the clock, and shorter than a time slice.
FLOAT_ROUNDS = 200_000
MULTIPLY_ADDS = 16_000_000
BYTES_READ = 16 * 2**20
FLOAT_BURSTS = 8  # in a row, since the CPU turns its wide vector units off again during the other loops
TILE_DEPTHS = (512, 2048)  # a deep tile spends less on its end; a shallow one stays in L1
FOUR_BIT_TILES, FOUR_BIT_PANELS = 8, 64
SUBNORMAL = 1e-40


class Loop:
    """A Loop is a kernel of peak.c with its data.

    A burst is `rounds` rounds, and each round does `each` operations or reads `each` bytes.
    """

    def __init__(self, kernel: Kernel, fields: dict[str, Any], rounds: int, each: int, bursts: int) -> None:
        self._kernel, self._rounds, self._each, self._bursts = kernel, rounds, each, bursts
        self._fields = fields  # the work only points to this memory
        self._work = ffi.new("armnb_work *", fields)

    def rate(self) -> float:
        """Return the operations or bytes a second of one burst."""
        start = lib.armnb_now()
        self._kernel.run(self._work, 0, self._rounds)
        return 1e9 * self._rounds * self._each / max(lib.armnb_now() - start, 1)

    def best_rate(self) -> float:
        """Return the best of several bursts in a row. The first ones fill the caches and wake the vector units."""
        return max(self.rate() for _ in range(self._bursts))


def peak_flops(isa: str | None = None, tries: int = 20) -> float:
    """Return the float32 operations a second, as the median of `tries` bursts. A multiply-add counts as two."""
    loop = float_loop(choose_isa(isa))
    return float(np.median([loop.rate() for _ in range(tries)]))


def float_loop(isa: str, value: float = 0, rounds: int = FLOAT_ROUNDS) -> Loop:
    """Return a loop of float32 multiply-adds, all of whose operands are `value`."""
    (kernel,) = kernels_for(isa)["peak"]
    memory = ffi.new("float[]", [value] * (kernel.rows * kernel.lanes))
    return Loop(kernel, {"output": memory}, rounds, 2 * len(memory), FLOAT_BURSTS)


def subnormal_slowdown(isa: str) -> float:
    """Return how many times as long a multiply-add takes on subnormal numbers as on others."""
    usual, subnormal = (float_loop(isa, value, FLOAT_ROUNDS // 100).best_rate() for value in (0, SUBNORMAL))
    return usual / subnormal


def quantized_loops(isa: str) -> list[Loop]:
    """Return a loop for each 8-bit matrix tile, at each depth."""
    kernel, loops = kernels_for(isa)["peak_quantized"][0], []
    for gemm in all_kernels(isa, "gemm_quantized"):
        for depth in TILE_DEPTHS if gemm.rows > 1 else ():
            zeros, output = (c_array(np.zeros(2 * depth * gemm.columns, np.uint8)) for _ in range(2))
            layer = {"gemm": gemm, "in_channels": depth, "out_channels": gemm.columns, "out_stride": gemm.columns}
            layer |= {"weights": zeros, "bias": zeros, "scales": ffi.cast("float *", zeros)}
            params = ffi.new("armnb_convolution *", layer | {"output": {"type": lib.ARMNB_INT8}})
            work, each = {"params": params, "inputs": [zeros], "output": output}, gemm.rows * gemm.columns * depth
            loops.append(Loop(kernel, work, MULTIPLY_ADDS // each, 2 * each, bursts=2))
    return loops


def four_bit_loop(isa: str) -> Loop:
    """Return a loop that multiplies rows by 4-bit weights that fit in the cache. A round is one panel."""
    (kernel, *_), depth, panels = kernels_for(isa)["scaled_4"], TILE_DEPTHS[0], FOUR_BIT_PANELS
    rows, channels = FOUR_BIT_TILES * kernel.rows, panels * kernel.columns
    zeros, output = (c_array(np.zeros(depth * channels, np.uint8)) for _ in range(2))
    product = {"gemm": kernel, "batch": rows, "block_rows": rows, "in_channels": depth, "out_channels": channels}
    product |= {"in_stride": depth, "out_stride": channels, "split_columns": True, "weights": zeros, "bias": zeros}
    fields = {"product": product, "rounding": lib.ARMNB_BY_BLOCK, "bits": 4, "block_size": 32, "blocks": depth // 32}
    params = ffi.new("armnb_scaled_product *", fields | {"depth": depth, "column_sums": zeros})
    scratch = c_array(np.zeros(kernel.scratch_size(params), np.uint8))
    work = {"params": params, "inputs": [zeros], "output": output, "scratch": scratch}
    return Loop(kernel, work, panels, 2 * rows * depth * kernel.columns, bursts=2)


def reading_loops(isa: str, size: int) -> list[Loop]:
    """Return a loop that reads `size` bytes over and over, for each order of reading them."""
    memory, loops = c_array(np.broadcast_to(np.int32(1), size // 4)), []
    for kernel in kernels_for(isa)["peak_reading"]:
        output = ffi.new("int32_t[]", kernel.rows * kernel.lanes)
        params = ffi.new("armnb_rows *", {"length": size // 4 // len(output) * len(output)})
        work = {"params": params, "inputs": [memory], "output": output}
        bursts = 1 if size > BYTES_READ else 3  # only a size that fits a cache gains from an earlier burst
        loops.append(Loop(kernel, work, max(1, BYTES_READ // size), 4 * params.length, bursts))
    return loops
