"""Writes the files by which tests/promises holds later versions to this one. Run it once, on a release's commit.

It needs the development tools and Chromium, and makes the folder tests/promises/VERSION.
"""

import io
import json
import re
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
from playwright.sync_api import expect

import armnb
from armnb import layers

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from support import surface  # noqa: E402
from support.browser import jupyterlab  # noqa: E402
from support.onnx_files import OnnxFile  # noqa: E402
from support.peer import onnxruntime  # noqa: E402

FRAMES = ["executions", "warmup", "threads", "kernels", "inferences", "workloads", "tensors"]
NOTEBOOK = [
    "import armnb\nfrom armnb.widgets import GraphBuilder, LayerTests, Timeline\nnet = armnb.examples.digits()",
    "GraphBuilder(net)",
    "LayerTests('AbsTest').run()",
    "Timeline(armnb.compile(net).profile(runs=3))",
]


def write_json(path, sections):
    """Write a JSON file with one line for each entry of a section, so that the file can be read and searched."""
    parts = []
    for title, entries in sections.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        parts.append(f"{json.dumps(title)}: {{\n{lines}\n}}")
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n")


def record_surface(folder):
    names, examples = surface.public_names((ROOT / "docs/api.md").read_text("utf-8")), surface.examples()
    sections = {
        "names": {name: surface.parameters(surface.find(name)) for name in names},
        "bases": {name: bases for name in names if (bases := surface.public_bases(surface.find(name)))},
        "attributes": {label: found for label, each in examples.items() if (found := surface.attributes(each))},
        "frames": surface.frames(examples),
        "flags": surface.flags(),
    }
    write_json(folder / "surface.json", sections)


def record_programs(folder):
    """Save the manual's examples, which are programs that were written against this release."""
    (folder / "programs").mkdir()
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        if blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            (folder / "programs" / f"{page.stem}.txt").write_text("\n".join(blocks), "utf-8")


def running_total():
    net = armnb.Network("running total")
    total = net.variable([10.0])
    new = net.add(layers.ElementwiseBinary("Add"), total, net.input("x", (1,)))
    net.assign(total, new)
    net.output(new, "total")
    return net, [({"x": np.float32([2])}, {"total": np.float32([value])}) for value in (12, 14, 16)]


def quantized_dense():
    net = armnb.Network("quantized dense")
    x = net.input("x", ("batch", 2), "int8", quantization=(0.1, 0))
    weights = net.constant([[1.0, 0.0], [1.0, 2.0]], quantization=armnb.Quantization([0.01, 0.02], axis=1))
    net.output(net.add(layers.FullyConnected(), x, weights, quantization=(0.25, -10)), "y")
    # [1.5, 2] times the weights is [3.5, 4], which is 14 and 16 steps above the zero point.
    return net, [({"x": np.int8([[15, 20]] * rows)}, {"y": np.int8([[4, 6]] * rows)}) for rows in (1, 3)]


def imported_with_free_sizes(scratch):
    """Make a network imported from ONNX, whose Reshape depends on the input's shape. ONNX Runtime gives the results."""
    file = OnnxFile(scratch)
    y = file.Relu(file.Conv(file.input("batch", 2, "height", "width"), file.weights(3, 2, 3, 3), file.weights(3)))
    path = file.save(file.Reshape(y, file.Concat(file.Slice(file.Shape(y), [0], [2]), [-1], axis=0)))
    peer = onnxruntime(path, plain=True)[1]
    feeds = [{"x": np.float32(file.weights(*shape))} for shape in ((1, 2, 4, 5), (2, 2, 6, 3))]
    return armnb.load(path), [(feed, peer(feed)) for feed in feeds]


def one_case_of_each_layer():
    """Pick the first layer test of each layer in float32, in int8, and in any other type. Formulas give the results."""
    chosen = {}
    for name, layer, dtype in armnb.layertests.catalog.listing():
        if dtype not in ("float16", "bfloat16"):  # numpy's files cannot hold bfloat16, and both round coarsely
            chosen.setdefault((layer, dtype if dtype in ("float32", "int8") else "other"), name)
    for case in map(armnb.layertests.case, chosen.values()):
        if all(array.dtype.kind != "V" for array in (*case.inputs.values(), *case.expected.values())):
            yield case.name, (case.network, [(case.inputs, case.expected)])


def record_networks(folder, scratch):
    """Save each network as NAME.armnb, and its inputs and results as NAME.npz.

    The arrays are named "CALL/inputs/TENSOR" and "CALL/expected/TENSOR".
    """
    networks = {"state": running_total(), "quantized": quantized_dense(), "free": imported_with_free_sizes(scratch)}
    with zipfile.ZipFile(folder / "networks.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (net, calls) in (networks | dict(one_case_of_each_layer())).items():
            net.save(scratch / "net.armnb")
            archive.write(scratch / "net.armnb", f"{name}.armnb")
            arrays = {
                f"{number}/{side}/{tensor}": array
                for number, call in enumerate(calls)
                for side, by_name in zip(("inputs", "expected"), call, strict=True)
                for tensor, array in by_name.items()
            }
            np.savez(packed := io.BytesIO(), **arrays)
            archive.writestr(f"{name}.npz", packed.getvalue())


def record_profile(folder):
    """Save a profile and its frames. The profile has shared work, phases, a fused layer and a fallback."""
    net = armnb.Network("recorded")
    x = net.add(layers.FullyConnected(), net.input("x", (256, 64)), net.constant(np.ones((64, 64))), name="dense")
    x = net.add(layers.Activation("ReLu"), x, name="relu")
    net.output(net.add(layers.CumSum(), net.add(layers.Concat(0), x, x, name="both"), name="sums"), "y")
    trace = armnb.compile(net, threads=2).profile(runs=2, warmup=1)._trace
    profile = armnb.Profile(replace(trace, machine=replace(trace.machine, host="example", system="Linux")))
    profile.save(folder / "profile.json")
    frames = {name: getattr(profile, name) for name in FRAMES} | vars(profile.timeline)
    columns = {name: json.loads(frame.to_json(double_precision=15)) for name, frame in frames.items()}
    write_json(
        folder / "profile-frames.json",
        {name: {key: list(rows.values()) for key, rows in frame.items()} for name, frame in columns.items()},
    )


def record_notebook(folder, scratch):
    with jupyterlab(scratch) as lab:
        name = lab.new(*NOTEBOOK)
        expect(lab.page.locator(".jp-NotebookPanel:visible .lanes")).to_be_visible()
        lab.command("docmanager:save")
        nbformat.write(nbformat.read(lab.folder / name, 4), folder / "widgets.ipynb")


if __name__ == "__main__":
    release = ROOT / "tests/promises" / armnb.__version__
    release.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        record_surface(release)
        record_programs(release)
        record_networks(release, Path(temporary))
        record_profile(release)
        record_notebook(release, Path(temporary))
