"""Models the NEON inner loops with llvm-mca, and prints a Markdown table. Run it with `make neon-model`.

Emulation cannot time them, so this is static evidence: each kernel is compiled as the build compiles it, and its
loop with the most arithmetic is scheduled on a model of the core, with every load hitting L1. A share is the time
that the arithmetic alone would take, over the time of the whole loop.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from statistics import mode

NATIVE = Path(__file__).resolve().parents[1] / "native"
FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-fno-schedule-insns", "-fno-tree-ter"]
FLAGS_BY_ISA = {isa: flags for isa, *flags in map(str.split, (NATIVE / "isa/flags.txt").read_text().splitlines())}
MULTIPLY_ADD = re.compile(r"\s(fmla|smlal2?|smull2?|sdot|smmla)\s")
FLOAT_ARITHMETIC = re.compile(r"\s(fmla|fmls|fadd|fsub|fmul|fdiv|fmax|fmin)\s+v")
SOURCES = [  # instruction set, file, its functions, and what counts as their arithmetic
    ("neon", "isa/neon/gemm.c", r"gemm_\w+|scaled\d\w+", MULTIPLY_ADD),
    ("neon-dotprod", "isa/neon_dotprod/gemm.c", r"gemm_\w+|scaled\d\w+", MULTIPLY_ADD),
    ("neon-i8mm", "isa/neon_i8mm/gemm.c", r"gemm_\w+|scaled\d\w+", MULTIPLY_ADD),
    ("neon", "ops/depthwise.c", r"depthwise\w*", MULTIPLY_ADD),
    ("neon", "ops/wide_depthwise.c", r"depthwise\w*", MULTIPLY_ADD),
    ("neon", "ops/winograd.c", r"winograd_\w+", FLOAT_ARITHMETIC),
    ("neon", "ops/elementwise.c", r"(?:add|sigmoid|gelu)_chunk|add_on_bytes", FLOAT_ARITHMETIC),
]
CORES = {
    "cortex-a55": ("neon", "neon-dotprod"),
    "neoverse-n1": ("neon", "neon-dotprod"),
    "neoverse-v2": ("neon", "neon-dotprod", "neon-i8mm"),
}
BRANCH = re.compile(r"\t(b|b\.?(?:eq|ne|cs|cc|hs|lo|mi|pl|hi|ls|ge|lt|gt|le)|cbn?z|tbn?z)\t")
LEAST_SHARE = 0.85
ITERATIONS = 200


def functions(compiler: str, source: str, isa: str, names: str) -> Iterator[tuple[str, list[str]]]:
    options = [*FLAGS_BY_ISA.get(isa, []), f"-I{NATIVE}/isa/neon", "-DISA=neon", '-DISA_NAME="neon"', "-S", "-o-"]
    assembly = subprocess.check_output([compiler, *FLAGS, *options, NATIVE / source], text=True)
    for name, body in re.findall(rf"^({names}):\n(.*?)\.cfi_endproc", assembly, re.MULTILINE | re.DOTALL):
        yield (
            name,
            [line for line in body.splitlines() if not line.startswith(("\t.", "#", "//", "\t//")) and line.strip()],
        )


def innermost_loops(lines: list[str]) -> Iterator[list[str]]:
    """Find the innermost loops, which are runs of straight code that end in a branch to their own start."""
    start = None
    for position, line in enumerate(lines):
        if line.endswith(":"):
            start = position
        elif BRANCH.match(line):
            if start is not None and line.endswith(lines[start][:-1]):
                yield lines[start : position + 1]
            start = None


def straight_runs(lines: list[str]) -> Iterator[list[str]]:
    """Yield the code between labels and branches. Winograd's transforms are such runs, in loops with border cases."""
    for is_straight, run in groupby(lines, lambda line: not line.endswith(":") and not BRANCH.match(line)):
        if is_straight:
            yield list(run)


def modelled(mca: str, core: str, lines: list[str], figure: str) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=True).stdout
    return float(re.search(rf"{figure}:\s+([\d.]+)", report)[1])


def share_of_peak(mca: str, core: str, loop: list[str], arithmetic: re.Pattern[str]) -> float:
    alone = modelled(mca, core, list(filter(arithmetic.search, loop)), "Block RThroughput")
    return alone * ITERATIONS / modelled(mca, core, loop, "Total Cycles")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--mca", default="llvm-mca-19", help="older ones model every Neoverse as a Cortex-A57")
    arguments = parser.parse_args()

    print("| Instruction set | Kernel | Arithmetic | Instructions | Stack accesses | A55 | N1 | V2 |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    failed = []
    for isa, source, names, arithmetic in SOURCES:
        for name, lines in sorted(functions(arguments.compiler, source, isa, names)):
            candidates = straight_runs(lines) if name.startswith("winograd") else innermost_loops(lines)
            loop = max(candidates, key=lambda loop: sum(map(bool, map(arithmetic.search, loop))))
            multiplies = [found[1] for found in map(arithmetic.search, loop) if found]
            spills = sum("[sp" in line for line in loop)
            shares = [
                share_of_peak(arguments.mca, core, loop, arithmetic) if isa in has else None
                for core, has in CORES.items()
            ]
            cells = ["" if share is None else f"{share:.0%}" for share in shares]
            row = (
                isa,
                name,
                f"{len(multiplies)}, mostly {mode(multiplies)}",
                sum(not line.endswith(":") for line in loop),
                spills,
                *cells,
            )
            print(f"| {' | '.join(map(str, row))} |")
            # A tile of one row, and a depthwise filter, load an operand for every multiply-add or two.
            is_tile = name.startswith("gemm") and not name.startswith("gemm_1x")
            is_slow = is_tile and min(filter(None, shares[1:])) < LEAST_SHARE  # an A55 cannot hide its loads
            if is_slow or (spills and name.startswith(("gemm", "scaled"))):
                failed.append(name)
    if failed:
        print(f"These spill, or are below {LEAST_SHARE:.0%}: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing: apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross llvm-19")
