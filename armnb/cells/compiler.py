"""This module compiles a cell's C, and loads it through cffi."""

import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cffi

from armnb.backends.native.cpu import choose_isa
from armnb.cells.signature import COMMENT, Signature
from armnb.cells.sources import Listing
from armnb.errors import Error
from armnb.resources import compiler_flags, shipped

HERE = Path(__file__).parent
COMPILE_SECONDS = 120
ASSEMBLY_NOISE = (
    r"\s+\.|\s*(#|//|;)|\.LF[BE]|\.?L(func_|tmp|loh)|$"  # directives, comments, and labels that no jump uses
)
# These flags make the code run as the student wrote it. The compiler does not vectorize a plain loop, and does not
# remove a store through a null pointer.
FLAGS = (
    "-O2",
    "-fno-tree-vectorize",
    "-fno-delete-null-pointer-checks",
    "-fPIC",
    "-Wall",
    "-Werror=implicit-function-declaration",
)
PRELUDE = "".join(f"#include <{name}.h>\n" for name in ("math", "stdbool", "stddef", "stdint", "string"))
ENTRY = """
#include "armnb.h"
#if defined(SIMDE_ARM_NEON_TYPES_H) && !defined(__ARM_NEON)
int armnb_is_translated = 1;
#else
int armnb_is_translated = 0;
#endif
void armnb_run(armnb_work *armnb_w, size_t armnb_begin, size_t armnb_end) {{
    const double *armnb_numbers = armnb_w->params;
    void *armnb_outputs[] = {{armnb_w->output, armnb_w->more_outputs[0], armnb_w->more_outputs[1]}};
    for (int armnb_i = 0; armnb_i < 3; armnb_i++) {{
        if (armnb_numbers[armnb_i]) memset(armnb_outputs[armnb_i], 0xFF, armnb_numbers[armnb_i]);
    }}
    kernel({arguments});
}}
"""
"""This C function connects armnb's executor to the cell's `kernel`.

Its parameters are an array of doubles. The first three say how many bytes of each output to fill with 0xFF before the
kernel runs. The others are the kernel's number arguments.
"""
NEEDS_SIMDE = (
    "this CPU has no NEON, so its intrinsics need the SIMDe headers, which are missing. Get them with `make lab`, "
    "`conda install -c conda-forge simde`, `sudo apt install libsimde-dev` or `brew install simde`"
)
UNKNOWN_NEON = re.compile(r"(?:function|type name|identifier) .(v\w+_[fsu]?\d+\w*|(?:float|u?int)\d+x\d\w*)")
NOT_IN_OLD_SIMDE = re.compile(r"v(div|sqrt|fms|mmla|usdot|sudot|mulx|rnd[ax]|cvt[amnp]|copy)q?_|v\w+_f16$")

ffi = cffi.FFI()
ffi.cdef("""
    extern int armnb_is_translated;
    void armnb_run(void *work, size_t begin, size_t end);
    int armnb_try(void *run, void *work, unsigned seconds, void *shared);
""")


class CompileError(Error):
    """This error holds the compiler's messages, whose line numbers are the cell's."""


class Compiled:
    """This class holds a compiled and loaded kernel. It stays in memory for as long as a model uses it."""

    def __init__(self, source: str, signature: Signature, flags: Sequence[str]) -> None:
        self.isa, self._source, self._flags = choose_isa(), source, tuple(flags)
        places = {each.name: f"armnb_w->inputs[{at}]" for at, each in enumerate(signature.inputs)}
        places |= {each.name: f"armnb_outputs[{at}]" for at, each in enumerate(signature.outputs)}
        places |= {name: f"armnb_numbers[{3 + at}]" for at, name in enumerate(signature.numbers)}
        entry = ENTRY.format(arguments=", ".join(places[each.name] for each in signature.parameters))
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernel.so")
            self.warnings = self._compile(Path(folder), entry, "-shared", HERE / "trial.c", "-o", library, "-lm")
            try:
                self.library: Any = ffi.dlopen(str(library), ffi.RTLD_NOW)
            except OSError as error:
                raise CompileError(f"the kernel cannot be loaded: {str(error).rpartition('.so: ')[2]}") from None
        self.is_translated = bool(self.library.armnb_is_translated)
        self.address = int(ffi.cast("uintptr_t", self.library.armnb_run))

    def assembly(self, compiler: str | None = None) -> Listing:
        with tempfile.TemporaryDirectory() as folder:
            self._compile(Path(folder), "", "-S", "-fno-asynchronous-unwind-tables", "-o", "out.s", compiler=compiler)
            lines = Path(folder, "out.s").read_text().expandtabs().splitlines()
        return Listing("\n".join(line for line in lines if not re.match(ASSEMBLY_NOISE, line)))

    def _compile(self, folder: Path, entry: str, *arguments: str | Path, compiler: str | None = None) -> str:
        """Run the compiler, and return its messages.

        The cell's source goes into a file of its own, so that the messages can quote it. An empty first line stands
        for the `%%kernel` line, which keeps the line numbers right.
        """
        (folder / "cell").write_text(f"\n{self._source}\n", encoding="utf-8")
        (folder / "main.c").write_text(f'{PRELUDE}#include "cell"\n{entry}')
        command = shlex.split(compiler or os.environ.get("CC") or "cc")
        if compiler is None and platform.system() == "Darwin":
            command += ["-arch", platform.machine()]  # an Intel build of Python runs on Apple silicon too
        probe = _run([*command, "-dM", "-E", "-x", "c", os.devnull], folder)
        if probe.returncode:  # a Mac without a compiler still has a `cc`, which prints an error
            raise _no_compiler(command, probe.stderr.strip())
        macros = probe.stdout
        flags = [*FLAGS, *(() if compiler else compiler_flags(self.isa)), f"-I{shipped('native')}"]
        # clang has a second vectorizer to turn off. gcc's messages would point into SIMDe's macros, not into the cell.
        flags += ["-fno-slp-vectorize" if "__clang__" in macros else "-ftrack-macro-expansion=0"]
        if translates := "__aarch64__" not in macros:
            flags += ["-isystem", str(HERE / "include"), "-idirafter", str(Path(sys.prefix, "include")), "-Wno-psabi"]
        result = _run([*command, *flags, "main.c", *arguments, *self._flags], folder)
        lines = (
            line for line in result.stderr.splitlines() if not re.match(r"(In file included| +) from |cc1: ", line)
        )
        messages = re.sub(r"^cell:(\d+):(\d+):", r"line \1, column \2:", "\n".join(lines), flags=re.MULTILINE)
        if result.returncode and "armnb_needs_simde" in messages:
            raise CompileError(NEEDS_SIMDE)
        if result.returncode:
            advice = _advice(self._source, messages, translates)
            raise CompileError(f"the cell does not compile:\n{messages or result.stderr}{advice}")
        return messages


def _advice(source: str, messages: str, is_translated: bool) -> str:
    """Return a line of advice if the compiler did not know a NEON intrinsic or type, and otherwise ""."""
    unknown = UNKNOWN_NEON.search(messages)
    if unknown is None:
        return ""
    name = unknown[1]
    if not re.search(r"#\s*include\s*[<\"].*neon\.h", COMMENT.sub(" ", source)):
        return f"\nTo use {name}, put `#include <arm_neon.h>` at the top of the cell."
    if is_translated and NOT_IN_OLD_SIMDE.match(name):
        return f"\nSIMDe 0.7 lacks {name}. Version 0.8, which conda-forge has, knows more intrinsics."
    return f"\nCheck the spelling of {name}. NEON's names look like vld1q_f32, vdupq_n_f32 and float32x4_t."


def _run(command: list[Any], folder: Path) -> "subprocess.CompletedProcess[str]":
    try:
        options: dict[str, Any] = {"capture_output": True, "errors": "replace", "stdin": subprocess.DEVNULL}
        return subprocess.run(command, cwd=folder, timeout=COMPILE_SECONDS, **options)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _no_compiler(command, error) from None


def _no_compiler(command: list[Any], cause: object) -> CompileError:
    remedy = "run `xcode-select --install`" if platform.system() == "Darwin" else "install gcc or clang"
    return CompileError(f"the C compiler {command[0]!r} does not run; {remedy}, or set CC ({cause})")
