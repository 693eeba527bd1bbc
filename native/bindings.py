"""Writes the C source of the extension module `armnb._native`. CMake runs this with the output's path."""

import sys
from pathlib import Path

from cffi import FFI

header = Path(__file__).with_name("armnb.h").read_text(encoding="utf-8")
ffi = FFI()
ffi.cdef("\n".join(line for line in header.splitlines() if not line.startswith("#")))
ffi.set_source("armnb._native", '#include "armnb.h"')
ffi.emit_c_code(sys.argv[1])
