"""This module lets a notebook look inside armnb: at a few lines of its source, and at a layer's packed weights."""

from pathlib import Path
from textwrap import dedent

import numpy as np

from armnb._native import ffi
from armnb.cells.sources import Listing
from armnb.errors import Error
from armnb.graph import Array
from armnb.resources import shipped
from armnb.runtime import Model


def excerpt(path: str, start: str) -> Listing:
    """Return a function, loop or macro from one of armnb's source files. Its first line contains the text `start`.

    `path` begins with "armnb/" or "native/", as in the repository.
    """
    home = shipped("native").parent if path.startswith("native/") else Path(__file__).parents[2]
    if not (home / path).is_file():
        raise Error(f"armnb has no source file {path!r}; give a path such as 'native/ops/gemm.h'")
    lines = (home / path).read_text("utf-8").splitlines()
    first = next((number for number, line in enumerate(lines) if start in line), None)
    if first is None:
        raise Error(f"no line of {path} contains {start!r}")
    shown = dedent("\n".join(_block(lines[first:])))
    return Listing(f"Source: {path}, line {first + 1}\n\n{shown.rstrip()}")


def _block(lines: list[str]) -> list[str]:
    """Return the first line and the lines that belong to it, going by their indentation."""
    margin = _indentation(lines[0])
    for number, line in enumerate(lines[1:], 1):
        if line.strip() == "}" and _indentation(line) == margin:
            return lines[: number + 1]
        if line and not lines[number - 1] and _indentation(line) <= margin:
            return lines[:number]
    return lines


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def packed_weights(model: Model, layer: str) -> Array:
    """Return a copy of a layer's packed weights, with the shape [panels, depth, columns].

    The layer must run on a float `gemm` kernel.
    """
    for workload in model.program.schedule.workloads:
        if workload.main.name == layer and workload.kernel.startswith("float32_gemm"):
            fields = workload.steps[0].params.fields
            assert isinstance(fields, dict)
            columns = fields["gemm"].columns
            panels = -(-fields["out_channels"] // columns)
            return np.frombuffer(ffi.buffer(fields["weights"]), np.float32).reshape(panels, -1, columns).copy()
    raise Error(f"no layer {layer!r} runs on a float gemm kernel; compile with kernels={{{layer!r}: 'gemm'}}")
