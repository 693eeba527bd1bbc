import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import armnb
from support import ROOT
from support.decoder import decoder, decoder_inputs

ORDER = [
    "errors", "files", "quotas", "_native", "resources", "graph", "layers", "display", "examples", "backends",
    "optimizer", "formats", "writers", "runtime", "profiling", "engines", "quantizing",
    "layertests", "editing", "widgets", "report", "cells", "course", "lab", "cli",
]  # fmt: skip


CONVENIENCES = {  # methods that reach up when they are called; none lies on the way from a file to a run
    "graph/network.py": {"extract", "specialized", "summary", "save", "_repr_svg_", "_repr_html_"},
    "runtime/model.py": {"profile", "record", "trace"},
    "profiling/profile.py": {"save"},
    "profiling/comparison.py": {"save"},
}
MODULES = {
    path.relative_to(ROOT / "armnb").as_posix(): ast.parse(path.read_text("utf-8"))
    for path in (ROOT / "armnb").rglob("*.py")
}


def imports(node, function=None):
    """Yield each armnb module that is imported at run time, with the function that imports it, if any."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from ((name.name, function) for name in node.names if name.name.split(".")[0] == "armnb")
    elif isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "armnb":
        for name in (name for name in node.names if name.name != "__version__"):
            is_module = file_of(f"{node.module}.{name.name}") in MODULES
            yield f"{node.module}.{name.name}" if is_module else node.module, function
    for child in ast.iter_child_nodes(node):
        yield from imports(child, node.name if isinstance(node, ast.FunctionDef) else function)


def file_of(module):
    stem = "/".join(module.split(".")[1:])
    return f"{stem}.py" if f"{stem}.py" in MODULES else f"{stem}/__init__.py".lstrip("/")


def test_imports_point_one_way():
    for path, tree in MODULES.items():
        own = path.split("/")[0].removesuffix(".py")
        for module, function in imports(tree) if own not in ("__init__", "__main__", "cli") else ():
            if function not in CONVENIENCES.get(path, ()) and (function, module) != ("compile", "armnb.engines"):
                assert module != "armnb", f"{path} imports the whole package"
                assert ORDER.index(module.split(".")[1]) <= ORDER.index(own), f"{path}: {module}"


def test_no_modules_import_each_other():
    needs = {
        path: {file_of(module) for module, function in imports(tree) if not function} for path, tree in MODULES.items()
    }
    TopologicalSorter(needs).prepare()  # raises an error that shows the cycle


def test_the_way_from_a_file_to_a_run_calls_no_convenience(monkeypatch, tmp_path):
    decoder().save(tmp_path / "decoder.armnb")
    for kind, names in (
        (armnb.Network, CONVENIENCES["graph/network.py"]),
        (armnb.Model, CONVENIENCES["runtime/model.py"]),
    ):
        for name in names:
            monkeypatch.delattr(kind, name)
    model = armnb.compile(armnb.load(tmp_path / "decoder.armnb"))
    assert [model.run(decoder_inputs(batch, 2, 3))["y"].shape[0] for batch in (1, 0)] == [1, 0]


def test_no_module_uses_anothers_underscore_members():
    found = []
    for path, tree in MODULES.items():
        nodes = list(ast.walk(tree))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        of_self = {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls", "super()")}
        own = (
            of_self | {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | {"_tab", "_fields"}
        )  # of libraries
        imported = [name.name for node in nodes if isinstance(node, ast.ImportFrom) for name in node.names]
        used = [*imported, *(node.attr for node in attributes if node.attr not in own)]
        found += [f"{path}: {name}" for name in used if name.startswith("_") and not name.endswith("_")]
    assert found == []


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


def test_a_usual_onnx_file_loads_without_the_slow_imports_of_onnx(tmp_path):
    armnb.examples.digits().save(path := tmp_path / "digits.onnx")
    script = """
import sys, armnb
armnb.compile(armnb.load(sys.argv[1]))
assert not {"onnx", "ml_dtypes"} & sys.modules.keys()
import onnx
from armnb.formats.onnx.messages import protos
assert protos.ModelProto is onnx.ModelProto
armnb.load(onnx.load(sys.argv[1]))
"""
    subprocess.run([sys.executable, "-P", "-c", script, path], check=True)
