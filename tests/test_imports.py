import ast
import subprocess
import sys

from support import ROOT

ORDER = [
    "errors", "files", "_native", "resources", "graph", "layers", "display", "examples", "backends",
    "optimizer", "formats", "runtime", "profiling", "quantizing",
    "layertests", "editing", "widgets", "cells", "course", "lab", "cli",
]  # fmt: skip


def test_imports_point_one_way():
    """Conveniences that import when called, such as `net.summary`, are the only exceptions."""
    for path in (ROOT / "armnb").glob("*/**/*.py"):
        own = path.relative_to(ROOT).parts[1]
        for statement in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(statement, ast.ImportFrom) and statement.module.startswith("armnb"):
                for package in statement.module.split(".")[1:2] or [name.name for name in statement.names]:
                    assert ORDER.index(package) <= ORDER.index(own), f"{path}: {package}"


def test_running_a_network_loads_only_numpy_and_cffi():
    script = """
import sys, numpy, numpy.random
before = set(sys.modules)
import armnb
armnb.compile(armnb.examples.digits())(numpy.zeros((1, 8, 8, 1)))
print(*sorted({name.split(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names - {"numpy"}))
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split() == [
        "_cffi_backend",
        "armnb",
    ]
