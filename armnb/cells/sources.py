"""This module finds the source code of the kernels that a profile names."""

import inspect
import re
from pathlib import Path
from typing import Any

from armnb import backends
from armnb.backends.base import TRANSLATED
from armnb.backends.reference.table import FUNCTIONS
from armnb.editing.forms import kinds, palette
from armnb.errors import Error
from armnb.resources import shipped

LABEL = re.compile(rf"([a-z]+\d*)_(\w+)_(?:{TRANSLATED}-)?(generic|avx2|avx512|neon(?:-\w+)?)")
TILE_USERS = {
    "gemm": ["gemm.h", "convolution.c", "packing.h", "matmul.c"],
    "direct": ["gemm.h", "direct.c", "packing.h"],
    "dequantized": ["gemm.h", "dequantized.c"],
    "scaled": ["scaled.h", "scaled_rows.h", "rounding.h"],
}
"""For each method that computes in tiles, these are the files that call the tile's innermost loop."""
WITHOUT_CODE = "// Nothing runs: the result is empty, or is the operand's own memory under another shape."


class Listing(str):
    """A Listing is text that a notebook shows as it is, without quotes."""

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))


def kernel_source(kernel: str) -> Listing:
    """Return the C source of a kernel, given its name from a profile's `kernel` column.

    The profile may come from another CPU. The file with the innermost loop comes first. For a type of layer, such as
    "Softmax", the result is the numpy function that CpuRef runs.
    """
    if kind := kinds().get(kernel):
        function = next((FUNCTIONS[base] for base in kind.__mro__ if base in FUNCTIONS), None)
        if function is not None:
            return Listing(inspect.getsource(function))
    if kernel in ("view", "none"):
        return Listing(WITHOUT_CODE)
    parts = [LABEL.fullmatch(label) for label in str(kernel).split("+")]
    if parts[0] and (source := getattr(backends.registered(parts[0][2]), "source", None)):
        return Listing(source)
    files = [_files(*part.groups()) if part else [] for part in parts]
    if not all(files):
        raise Error(f"there is no kernel {kernel!r}; give a name from model.workloads.kernel, or a type of layer")
    home, paths = shipped("native").parent, dict.fromkeys(path for each in files for path in each)
    return Listing("\n".join(f"// ==== {path.relative_to(home)} ====\n{path.read_text('utf-8')}" for path in paths))


def _files(dtype: str, name: str, isa: str) -> list[Path]:
    """Return the source files of a kernel, given the three parts of its name. The list is empty if there are none."""
    native = shipped("native")
    ops, (method, _, tile) = native / "ops", name.partition("_")
    if tile[:1].isdigit() and (users := TILE_USERS.get(method.rstrip("0123456789"))):
        definition = rf"SCALED\({name}," if method.startswith("scaled") else rf"GEMM\(gemm_{tile},"
        files = sorted(native.glob(f"isa/{isa.replace('-', '_')}*/gemm.c"))
        loops = [path for path in files if _has(path, definition)]
        return [loops[0], *(ops / user for user in users)] if loops else []
    name = "copy" if name == "lookup" else name  # a copy through a table of 256 entries
    if named := [path for path in sorted(ops.glob("*.c")) if _has(path, rf'KERNEL\("\w+", "{name}"|_KERNEL\({name}\)')]:
        return named
    if any(name == (variant or kind).lower() for kind, variant, _ in palette()):
        reals = [ops / "elementwise.c", ops / "functions.h"]
        return [ops / "integers.c", *reals] if dtype in ("int32", "int64", "bool") else reals
    return []


def _has(path: Path, pattern: str) -> bool:
    return bool(re.search(pattern, path.read_text("utf-8")))
