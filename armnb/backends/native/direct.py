"""Float convolutions that read their windows in place. native/ops/direct.c explains it."""

from dataclasses import replace
from typing import Any

import numpy as np

from armnb._native import ffi
from armnb.backends.base import Step
from armnb.backends.native.kernels import c_array
from armnb.backends.native.table import Request
from armnb.layers.window import Sweep

MOST_CHANNELS = 64
LEAST_ROWS = 4  # threads divide rows, and a band of few rows stages mostly its neighbours'
LARGEST_BAND = 192 * 1024
OUTPUT_BYTES = 32 * 1024  # of a band, which each panel of channels then finds in cache
LEAST_PIXELS = 48


def suits(request: Request, down: Sweep, across: Sweep, groups: int) -> bool:
    x = request.x
    has_window = down.kernel * across.kernel > 1 and down.count >= LEAST_ROWS
    is_narrow = request.output.sizes[-1] // groups <= MOST_CHANNELS
    return (
        x.dtype == "float32"
        and has_window
        and is_narrow
        and down.span * _row_bytes(across, x.sizes[-1] // groups) <= LARGEST_BAND
    )


def _width(across: Sweep) -> int:
    return max(across.reach, across.before + across.size)


def _row_bytes(across: Sweep, channels: int) -> int:
    return _width(across) * channels * 4


def in_place(step: Step, image: dict[str, Any], request: Request, down: Sweep, across: Sweep) -> Step:
    """The step that does without packing what `step`, with the parameters `image`, does with it."""
    channels, row = image["in_channels"], _row_bytes(across, image["in_channels"])
    wanted = max(OUTPUT_BYTES // (across.count * image["out_channels"] * 4), -(-LEAST_PIXELS // across.count), 2)
    rows = max(1, min(wanted, down.count, (LARGEST_BAND // row - down.span) // down.stride + 1))
    taps = across.kernel if across.dilation == 1 else 1  # in one span

    def offsets(count_down: int, step_down: int, count_across: int, step_across: int) -> Any:
        table = np.add.outer(
            np.arange(count_down) * step_down * row, np.arange(count_across) * step_across * channels * 4
        )
        return c_array(table.astype(np.uint32), "uint32_t[]")

    windows = {
        "starts": offsets(rows, down.stride, across.count, across.stride),
        "spans": offsets(down.kernel, down.dilation, across.kernel // taps, across.dilation),
        "span_count": down.kernel * across.kernel // taps,
    }
    params = {
        "image": image | {"block_rows": rows},
        "windows": windows,
        "span": taps * channels,
        "width": _width(across),
    }
    return replace(
        step,
        kernel=request.kernel("direct"),
        params=ffi.new("armnb_direct *", params),
        items=image["batch"] * down.count,
        pieces_per_thread=2,
        keep_alive=params,
    )
